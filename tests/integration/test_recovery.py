"""Runs that are killed, raced or cut off from MLflow end as an undisturbed one does."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pandas as pd
import pytest

from cobra_jobs.pipeline.stages import STAGE_NAMES
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import TrainOutput
from support.commands import build_command, find_free_port
from support.project import Project
from support.synthetic_data import format_day


def start_run(project, *arguments):
    return subprocess.Popen(
        build_command("run", project.config, "--json", *arguments),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for_summary(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(output)


def wait_for_line(process, text):
    while text not in process.stderr.readline():
        assert process.poll() is None


def kill_run(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def assert_same_predictions(summary, expected_summary):
    assert summary["metrics"] == expected_summary["metrics"]
    expected = pd.read_parquet(expected_summary["predictions"])
    pd.testing.assert_frame_equal(pd.read_parquet(summary["predictions"]), expected)


def test_killed_training_resumes_from_its_checkpoint_to_the_same_model(project):
    ledger = Workspace(str(project.workspace)).ledger
    ledger.remove_results([ledger.find_latest(TrainOutput).key])
    process = start_run(project)
    wait_for_line(process, "100 of 200")
    kill_run(process)
    summary = project.run_json("evaluate")
    assert 80 <= summary["training"]["resumed_from"] < 200
    assert_same_predictions(summary, project.read_summary("first"))
    assert not list(project.workspace.glob("leases/*"))


@pytest.mark.slow
def test_a_kill_in_every_stage_changes_nothing(prebuilt_one_day, tmp_path):
    project = Project.create(tmp_path, day_count=8)
    undisturbed = prebuilt_one_day.read_summary("first")
    rng = random.Random(0)
    for previous_stage, stage in zip([None, *STAGE_NAMES], STAGE_NAMES, strict=False):
        process = start_run(project)
        if previous_stage:
            wait_for_line(process, f"✓ {previous_stage}")
        if stage == "train":
            wait_for_line(process, "100 of 200")
        else:
            # A new process also has to import its libraries and start Spark.
            start_up_seconds = 3 * rng.random()
            time.sleep(
                rng.uniform(0.3, 1) * undisturbed["stages"][stage]["seconds"] + start_up_seconds
            )
        kill_run(process)
    assert_same_predictions(wait_for_summary(start_run(project)), undisturbed)
    expected = prebuilt_one_day.read_recommendations()
    pd.testing.assert_frame_equal(project.read_recommendations(), expected)
    assert len(project.connect_mlflow().search_model_versions()) == 1


@pytest.mark.slow
def test_concurrent_runs_corrupt_nothing(prebuilt_one_day, tmp_path):
    project = Project.create(tmp_path, day_count=8)
    processes = [start_run(project, f"--date={format_day(day)}") for day in (7, 7, 6)]
    first, duplicate, earlier = [wait_for_summary(process) for process in processes]
    assert first["model_version"] == duplicate["model_version"] != earlier["model_version"]
    assert first["metrics"] == duplicate["metrics"]
    assert first["counts"] == prebuilt_one_day.read_summary("first")["counts"]
    client = project.connect_mlflow()
    assert len(client.search_model_versions()) == 2
    assert client.get_model_version_by_alias("shop", "champion").tags["date"] == format_day(7)
    assert len(project.read_recommendations(7)) == 300 * 50


@pytest.mark.slow
def test_an_unreachable_mlflow_is_named_and_the_champion_still_publishes(project):
    project.use_own_sources()
    project.deliver_day(8)
    uri = f"http://user:hunter2@127.0.0.1:{find_free_port()}"
    process = start_run(project, f"--set=mlflow.tracking_uri={uri}")
    _, errors = process.communicate()
    assert process.returncode == 1
    assert "Error: Cannot use MLflow" in errors
    assert "Traceback" not in errors
    assert "hunter2" not in errors
    response = project.run_json("recommend", "--user=u0")
    assert (response["model_version"], response["date"]) == (1, format_day(8))
