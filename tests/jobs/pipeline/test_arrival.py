import datetime as dt

import pytest
from typer.testing import CliRunner

from cobra_jobs.cli import app
from cobra_jobs.config import load_config
from cobra_jobs.errors import EXIT_NOT_READY, EXIT_SKIPPED, JobError
from cobra_jobs.pipeline.plan import Plan


def test_a_day_is_finished_by_the_delay_or_by_its_marker(config_path):
    config = load_config(config_path, ["events.delay_hours=48", "events.marker='{day}.done'"])
    next_day = Plan.from_sources(config).last_finished_day + dt.timedelta(1)
    with pytest.raises(JobError, match="not finished"):
        Plan.from_sources(config, next_day)
    (config_path.parent / f"{next_day}.done").touch()
    assert Plan.from_sources(config, next_day).date == next_day


def test_a_day_is_ready_when_its_file_has_arrived_or_is_overdue(config_path):
    yesterday = Plan.from_sources(load_config(config_path)).last_finished_day
    logs = config_path.parent / "logs"
    logs.mkdir()
    (logs / "2020-01-01.csv").touch()

    def get_exit_status(*settings):
        overrides = [
            f"--set=events.{value}" for value in ("path=logs", "deadline_hours=25", *settings)
        ]
        arguments = ["ready", str(config_path), f"--date={yesterday}", *overrides]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code

    assert get_exit_status() == EXIT_NOT_READY
    assert get_exit_status("deadline_hours=0") == 0
    assert get_exit_status(f"closed={yesterday:%A}") == EXIT_SKIPPED
    assert get_exit_status(f"closed={yesterday}") == EXIT_SKIPPED
    (logs / f"{yesterday}.csv").touch()
    assert get_exit_status() == 0
    assert get_exit_status("delay_hours=25") == EXIT_NOT_READY
    assert get_exit_status("marker=done") == EXIT_NOT_READY
    with pytest.raises(JobError, match="did not come by its deadline"):
        get_exit_status("marker=done", "deadline_hours=0")
