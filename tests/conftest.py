"""Fixtures for every test package. Run as a script, it downloads Spark's jars."""

import shutil

import pytest
from hypothesis import settings

from feature_store.settings import SparkSettings
from feature_store.storage.session import get_spark_session

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark():
    # For a few rows, compiling a query costs more than running it.
    small_data_conf = {
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
    }
    return get_spark_session(SparkSettings(conf=small_data_conf), "UTC")


@pytest.fixture
def page():
    """A Chromium page. The test fails if one of its scripts throws."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        browser_page = browser.new_page(viewport={"width": 1280, "height": 800}, locale="en-GB")
        browser_page.on("pageerror", lambda error: errors.append(error))
        yield browser_page
    assert not errors


if __name__ == "__main__":
    get_spark_session(SparkSettings(), "UTC")
