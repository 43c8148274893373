"""Projects that are built once for all pytest workers. Each test gets its own copy."""

import os

import pytest
from filelock import FileLock

from support.project import Project


@pytest.fixture(scope="session")
def build_once(tmp_path_factory, spark):
    shared_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared_directory = shared_directory.parent

    def build_once(name, build):
        directory = shared_directory / name
        with FileLock(f"{directory}.lock"):
            if not directory.exists():
                build(directory)
        return Project(directory)

    return build_once


@pytest.fixture(scope="session")
def prebuilt_one_day(build_once):
    """Days 0 to 7, with version 1 as the champion of day 7."""

    def build(directory):
        project = Project.create(directory, day_count=8)
        project.deliver_day(8).rename(project.logs / "2024-03-09.tsv")  # outside `logs/*.csv`
        project.save_summary("first", project.run_json("run"))

    return build_once("one day", build)


@pytest.fixture(scope="session")
def prebuilt_two_days(build_once, prebuilt_one_day):
    """The same after day 8, with version 2 as the champion."""

    def build(directory):
        project = prebuilt_one_day.copy_to(directory)
        project.deliver_day(8)
        # The shared directory has one more file than the first project read.
        project.update_config("events", path=str(prebuilt_one_day.logs))
        project.save_summary("second", project.run_json("run"))

    return build_once("two days", build)


@pytest.fixture
def project(prebuilt_one_day, tmp_path):
    return prebuilt_one_day.copy_to(tmp_path / "my shop")


@pytest.fixture
def two_day_project(prebuilt_two_days, tmp_path):
    return prebuilt_two_days.copy_to(tmp_path / "my shop")
