"""The DAG that changes the champion."""

import json

import pytest

from dags.project_files import write_executable
from infra.processes import run_process
from support.commands import build_command

pytestmark = pytest.mark.slow

RECORD_ARGUMENTS = """
import json, pathlib, sys
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(sys.argv[3:]))
"""


@pytest.mark.usefixtures("champion_workspace")
def test_reason_is_recorded_verbatim(airflow, config_path):
    reason = "$(false) {{ 1 + 1 }} --to 9"
    result = airflow.run_dag("cobra_shop_champion", action="pin", why=reason)
    assert result.states == {"change": "success"}
    status = json.loads(run_process(*build_command("status", config_path, "--json")))
    assert status["changes"][-1]["why"] == reason


@pytest.mark.parametrize(
    ("action", "expected_flags"),
    [("rollback", ["--to=3"]), ("approve", ["--version=3"]), ("unpin", [])],
)
def test_version_becomes_the_flag_of_the_action(
    airflow, config_path, tmp_path, action, expected_flags
):
    interpreter = write_executable(tmp_path / "interpreter", RECORD_ARGUMENTS)
    airflow.environment["TEST_PYTHON"] = str(interpreter)
    airflow.run_dag("cobra_shop_champion", action=action, version=3, why="test")
    arguments = json.loads(interpreter.with_suffix(".json").read_text())
    assert arguments == [action, str(config_path), *expected_flags, "--why=test"]
