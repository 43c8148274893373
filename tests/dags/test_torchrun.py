"""The `train` task under `torchrun`, which exits with 1 for every kind of failure."""

import json

import pytest

from dags.project_files import update_config
from infra.processes import run_process
from support.commands import build_command, find_free_port
from support.synthetic_data import format_day

pytestmark = pytest.mark.slow


def enable_torchrun(config_path, *extra_options):
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    update_config(config_path, torchrun=[*options, *extra_options])


@pytest.mark.usefixtures("champion_workspace")
def test_two_processes_train_a_model(airflow, config_path):
    enable_torchrun(config_path)
    result = airflow.run_dag(day=format_day(7))
    assert result.states["train"] == "success"
    status = json.loads(run_process(*build_command("status", config_path, "--json")))
    assert status["runs"][-1]["version"] == 2


@pytest.mark.parametrize(
    "extra_options",
    [
        pytest.param([], id="plain"),
        pytest.param(["--tee=3"], id="tee"),
        # With a second process, torchrun may terminate the first before it exits with its status.
        pytest.param(["--redirects=3", "--nproc-per-node=1"], id="redirects"),
    ],
)
def test_bad_input_is_not_retried(airflow, config_path, alerts, tmp_path, extra_options):
    enable_torchrun(config_path, f"--log-dir={tmp_path / 'torchrun'}", *extra_options)
    # `ingest` has not run, so the plan that `train` names does not exist.
    result = airflow.run_dag(only_task_id="train", day=format_day(7))
    assert result.states["train"] == "failed"
    assert result.attempt_counts["train"] == 1
    assert len(alerts) == 1
    assert "AirflowFailException" in airflow.read_exceptions()


def test_storage_failure_is_retried(airflow, config_path, alerts):
    enable_torchrun(config_path)
    workspace = config_path.with_name("workspace")
    workspace.symlink_to(workspace)  # Every access fails with ELOOP.
    result = airflow.run_dag(only_task_id="train", day=format_day(7))
    assert result.states["train"] == "failed"
    assert result.attempt_counts["train"] == 3
    assert len(alerts) == 1
