"""A week's backfill, started in a browser against `cobra up`.

If COBRA_ONLINE_RETAIL names a directory with `days` and `products.csv`, the backfill runs on that
data, and otherwise on a synthetic log. COBRA_SCREENSHOTS names a directory for the docs' images.
"""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from playwright.sync_api import Expect

from infra.processes import get_listening_addresses, run_process
from support.commands import build_command, find_free_port
from support.synthetic_data import write_project

pytestmark = pytest.mark.slow

DAY_COUNT = 7
BACKFILL_TIMEOUT_SECONDS = 3600
PAGE_TIMEOUT_MS = 60_000
BANNER_LINE_COUNT = 3
BANNER_PATTERN = (
    r"Airflow: (?P<airflow_url>\S+).*password (?P<password>\w+)\)\nMLflow: +(?P<mlflow_url>\S+)"
)
ONLINE_RETAIL_CONFIG = """
name: shop
events:
  path: {directory}/days
  user: CustomerID
  item: StockCode
  time: InvoiceDate
  where: Quantity > 0
  closed: [saturday]
items: {{path: {directory}/products.csv, id: StockCode, text: [Description], exclude: [POST, M]}}
"""


expect = Expect()  # A private instance, because its options are mutable.
expect.set_options(timeout=PAGE_TIMEOUT_MS)


class Backfill(NamedTuple):
    config_path: Path
    first_day: str
    last_day: str
    open_day_count: int


class Services(NamedTuple):
    airflow_url: str
    password: str
    mlflow_url: str


@pytest.fixture
def backfill(tmp_path):
    if directory := os.environ.get("COBRA_ONLINE_RETAIL"):
        config_path = tmp_path / "cobra.yaml"
        config_path.write_text(ONLINE_RETAIL_CONFIG.format(directory=Path(directory).absolute()))
        return Backfill(config_path, "2011-11-14", "2011-11-20", open_day_count=6)
    config_path = write_project(tmp_path, day_count=14)
    return Backfill(config_path, "2024-03-08", "2024-03-14", open_day_count=7)


@pytest.fixture
def services(backfill):
    """Runs `cobra up`, which must listen on loopback only and leave no process behind."""
    ports = ["--port", find_free_port(), "--mlflow-port", find_free_port()]
    command = build_command("up", backfill.config_path, *ports)
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            banner = "".join(process.stdout.readline() for _ in range(BANNER_LINE_COUNT))
            children = process.children(recursive=True)
            assert get_listening_addresses(process) == {"127.0.0.1"}
            yield Services(**re.search(BANNER_PATTERN, banner).groupdict())
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    _, surviving_children = psutil.wait_procs(children, timeout=5)
    assert surviving_children == []


def save_screenshot(page, name):
    if directory := os.environ.get("COBRA_SCREENSHOTS"):
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(directory, f"{name}.png"))


def log_in(page, services):
    page.goto(services.airflow_url)
    page.locator("[name=username]").fill("admin")
    page.locator("[name=password]").fill(services.password)
    page.get_by_role("button", name="Sign in").click()


def submit_backfill_form(page, backfill):
    page.get_by_role("link", name="Dags").first.click()
    page.get_by_role("link", name="cobra_shop", exact=True).click()
    expect(page.get_by_role("link", name="Backfills")).to_be_visible()
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_text("Backfill", exact=True).click()
    for day in (backfill.first_day, backfill.last_day):
        page.get_by_text("Select date and time").first.click()
        page.locator("[placeholder='YYYY/MM/DD']:visible").fill(day.replace("-", "/"))
        page.locator("[placeholder='HH:mm']:visible").fill("00:00")
        page.get_by_text("Date Range").click()
        expect(page.locator("[placeholder='HH:mm']:visible")).to_have_count(0)
    expect(page.get_by_text(f"{DAY_COUNT} runs will be triggered")).to_be_visible()
    save_screenshot(page, "backfill-form")
    page.get_by_role("button", name="Run Backfill").click()


def wait_for_successful_runs(page, runs_url):
    deadline = time.monotonic() + BACKFILL_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        page.wait_for_timeout(10_000)  # Unlike `time.sleep`, this handles the page's events.
        runs = page.request.get(f"{runs_url}?run_type=backfill").json()["dag_runs"]
        states = [run["state"] for run in runs]
        assert "failed" not in states
        if states == ["success"] * DAY_COUNT:
            return runs
    raise TimeoutError(f"The backfill did not finish in {BACKFILL_TIMEOUT_SECONDS} s.")


def test_backfill_from_the_ui_succeeds_and_links_to_mlflow(backfill, services, page):
    page.set_default_timeout(PAGE_TIMEOUT_MS)
    log_in(page, services)
    submit_backfill_form(page, backfill)

    runs_url = f"{services.airflow_url}/api/v2/dags/cobra_shop/dagRuns"
    runs = wait_for_successful_runs(page, runs_url)
    page.goto(f"{services.airflow_url}/dags/cobra_shop/runs")
    save_screenshot(page, "backfill-done")
    status = json.loads(run_process(*build_command("status", backfill.config_path, "--json")))
    assert len(status["runs"]) == backfill.open_day_count

    last_run = max(runs, key=lambda run: run["logical_date"])
    links_url = f"{runs_url}/{last_run['dag_run_id']}/taskInstances/promote/links"
    page.goto(page.request.get(links_url).json()["extra_links"]["MLflow run"])
    expect(page.get_by_text("recall_at_10").first).to_be_attached()
    page.goto(f"{services.mlflow_url}/#/experiments/1/runs")
    for day in (backfill.first_day, backfill.last_day):
        expect(page.get_by_text(day).first).to_be_visible()
    save_screenshot(page, "backfill-mlflow")
