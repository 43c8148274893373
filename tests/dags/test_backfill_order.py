"""Backfills that are started through the REST API run one day at a time."""

import json

import pytest

from cobra_jobs.pipeline.stages import STAGE_NAMES
from dags.project_files import update_config, write_executable
from infra.processes import run_process
from support.commands import build_command, wait_until
from support.synthetic_data import format_day

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 2400
CLOSED_DAY = "2024-03-09"
MISSING_DAY = "2024-03-10"
# Stands in for the interpreter. It records each command, and blocks `train` on a lock file.
RECORD_COMMANDS = f"""
import pathlib, sys, time

directory = pathlib.Path(__file__).parent
command = sys.argv[3]
day = sys.argv[5].removeprefix("--date=")
with (directory / "commands.txt").open("a") as file:
    print(day, command, file=file)
while command == "train" and (directory / f"{{day}}.lock").exists():
    time.sleep(1)
if command == "ready" and day == "{CLOSED_DAY}":
    sys.exit(99)
if command == "check" and day == "{MISSING_DAY}":
    sys.exit(65)
"""
SUCCESSFUL_DAY_COMMANDS = ["ready", *STAGE_NAMES]


@pytest.fixture
def stub_directory(airflow, tmp_path):
    interpreter = write_executable(tmp_path / "stub" / "python", RECORD_COMMANDS)
    interpreter.with_name("commands.txt").touch()
    airflow.environment["TEST_PYTHON"] = str(interpreter)
    return interpreter.parent


def read_backfill_commands(stub_directory):
    """Return `(day, command)` pairs in order of execution, without those of the daily run."""
    lines = (stub_directory / "commands.txt").read_text().splitlines()
    return [tuple(line.split()) for line in lines if line.startswith("2024-")]


def test_days_run_in_order_while_the_daily_run_proceeds(airflow, config_path, stub_directory):
    # Clocks in New York change on 2024-03-10.
    update_config(config_path, time_zone="America/New_York")
    lock_path = stub_directory / "2024-03-08.lock"
    lock_path.touch()
    with airflow.start_services(worker_count=2) as api:
        api.fail_run(api.unpause_dag())
        backfill = api.create_backfill("2024-03-08T00:00:00-05:00", "2024-03-11T00:00:00-04:00")
        assert backfill["max_active_runs"] == 10
        wait_until(
            lambda: ("2024-03-08", "train") in read_backfill_commands(stub_directory),
            TIMEOUT_SECONDS,
            interval=1,
        )

        # The first day holds one of the two workers. The three waiting days must hold none.
        api.clear_run(api.get_runs("scheduled")[0]["dag_run_id"])
        [daily_run] = api.wait_for_runs("scheduled", TIMEOUT_SECONDS)
        assert daily_run["state"] == "success"
        assert [run["state"] for run in api.get_runs("backfill")] == ["running"] * 4

        lock_path.unlink()
        runs = api.wait_for_runs("backfill", TIMEOUT_SECONDS)

    assert [run["state"] for run in runs] == ["success", "success", "failed", "success"]
    assert read_backfill_commands(stub_directory) == [
        *[("2024-03-08", command) for command in SUCCESSFUL_DAY_COMMANDS],
        (CLOSED_DAY, "ready"),
        *[(MISSING_DAY, command) for command in ("ready", "ingest", "check", "republish")],
        *[("2024-03-11", command) for command in SUCCESSFUL_DAY_COMMANDS],
    ]


def test_reverse_backfill_with_queued_days_finishes(airflow, stub_directory):
    with airflow.start_services(worker_count=2) as api:
        api.fail_run(api.unpause_dag())
        api.create_backfill(
            "2024-03-08T00:00:00Z", "2024-03-11T00:00:00Z", run_backwards=True, max_active_runs=2
        )
        runs = api.wait_for_runs("backfill", TIMEOUT_SECONDS)
    assert [run["state"] for run in runs] == ["success", "success", "failed", "success"]
    commands = read_backfill_commands(stub_directory)
    # The two newest days start first, and the older of them is the first to run.
    assert commands[0] == (MISSING_DAY, "ready")
    assert {day for day, command in commands if command == "publish"} == {
        "2024-03-08",
        "2024-03-11",
    }


def test_each_day_warm_starts_from_the_previous_day(airflow, config_path):
    days = [format_day(6), format_day(7)]
    with airflow.start_services(worker_count=4) as api:
        api.fail_run(api.unpause_dag())
        api.create_backfill(f"{days[0]}T00:00:00Z", f"{days[1]}T00:00:00Z")
        runs = api.wait_for_runs("backfill", TIMEOUT_SECONDS)
    assert [run["state"] for run in runs] == ["success", "success"]
    command = build_command("run", config_path, "--date", days[1], "--json")
    summary = json.loads(run_process(*command))
    assert summary["stages"]["train"]["reused"]
    assert summary["model_version"] == 2
    assert summary["training"]["parent"] == 1
