"""A project's first run, and reruns of the same day."""

import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import cobra_jobs
from cobra_jobs.errors import EXIT_BAD_INPUT, EXIT_STATUS_PREFIX
from cobra_jobs.pipeline.stages import STAGE_NAMES
from cobra_model.errors import ModelError
from support.commands import build_command, find_free_port, get_executed_stages
from support.project import EMAIL_USER, U0_ITEMS, Project, get_item_ids
from support.synthetic_data import SECONDS_PER_DAY, format_day, generate_sequences

TEST_DAY = format_day(7)


@pytest.fixture
def summary(project):
    return project.read_summary("first")


def run_under_torchrun(*arguments):
    python, *module_arguments = build_command(*arguments)
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    return subprocess.run(
        [python, "-m", "torch.distributed.run", *options, *module_arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )


def test_the_pipeline_recovers_the_synthetic_pattern(summary):
    assert summary["date"] == TEST_DAY
    assert summary["counts"] == {"users": 300, "items": 120, "events": 2100, "test_users": 300}
    assert summary["metrics"]["recall_at_10"] > 0.9
    assert summary["baselines"]["popular"]["recall_at_10"] < 0.3
    assert (summary["model_version"], summary["promoted"]) == (1, True)
    assert get_executed_stages(summary) == list(STAGE_NAMES)


def test_the_stored_predictions_give_the_reported_recall(summary):
    top = pd.read_parquet(summary["predictions"]).query("rank <= 10").replace(EMAIL_USER, "u7")
    targets = {(f"u{user}", items[-1]) for user, items in enumerate(generate_sequences(300, 8))}
    hits = targets & set(zip(top.user_id, top.item_id, strict=True))
    assert len(hits) / 300 == pytest.approx(summary["metrics"]["recall_at_10"])


def test_a_second_run_reuses_every_stage(project, summary):
    rerun = project.run_json("run")
    assert get_executed_stages(rerun) == []
    assert rerun | {"stages": None} == summary | {"stages": None}


def test_a_rerun_starts_no_jvm_and_imports_no_torch(project):
    code = """
import psutil, sys
from cobra_jobs.cli import app
app(["--help"], standalone_mode=False)
app(["run", sys.argv[1]], standalone_mode=False)
assert "torch" not in sys.modules and not psutil.Process().children()
"""
    assert subprocess.call([sys.executable, "-c", code, project.config]) == 0


def test_mlflow_has_the_run_and_a_champion_that_answers(prebuilt_one_day, summary):
    prebuilt_one_day.connect_mlflow()
    [run] = mlflow.search_runs(experiment_names=["shop"], output_format="list")
    assert run.data.metrics["recall_at_10"] == summary["metrics"]["recall_at_10"]
    assert {"loss.id", "ids.code_usage.0", "ids.largest_shard"} <= set(run.data.metrics)
    assert (run.data.params["date"], run.data.tags["decision"]) == (TEST_DAY, "promote")
    champion = mlflow.pyfunc.load_model("models:/shop@champion")
    recommendations = champion.predict(pd.DataFrame({"history": [U0_ITEMS[:3]]}), {"k": 5})
    assert recommendations["rank"].tolist() == [1, 2, 3, 4, 5]
    assert U0_ITEMS[3] in recommendations.item_id.tolist()


def test_the_library_gives_the_evaluations_recommendations(project, summary):
    [directory] = project.workspace.glob("stages/index/*/test")
    recommender = cobra_jobs.load(directory)
    times = [SECONDS_PER_DAY * (19_783 + day) + 36_000 for day in range(7)]
    actual = recommender.recommend(recommender.as_table([U0_ITEMS[:7]], [times]), 20)
    stored = pd.read_parquet(summary["predictions"]).query("user_id == 'u0' and rank <= 20")
    assert actual["item_id"].to_pylist() == stored.item_id.tolist()


def test_the_published_table_and_the_command_agree(project):
    table = project.read_recommendations()
    assert len(table) == 300 * 50
    assert project.read_published_versions() == {TEST_DAY: 1}
    item_ids = get_item_ids(project.run_json("recommend", "--user", "u0", "-k", "5"))
    assert item_ids == table.query("user_id == 'u0'").item_id[:5].tolist()
    assert U0_ITEMS[8] in item_ids  # the history includes the test day
    assert project.run_json("recommend", "--user", "stranger")["trending"]
    assert project.run_json("recommend", "--history", "00001,what")["unknown_items"] == ["what"]


def test_a_worse_model_is_registered_refused_and_comparable(project):
    worse = project.run_json("run", "--set=model.training.steps=10", "--set=model.reranker=false")
    assert get_executed_stages(worse) == ["train", "index", "evaluate", "promote"]
    assert (worse["model_version"], worse["promoted"]) == (2, False)
    assert "beyond the margin" in worse["reason"]
    assert project.run_json("status")["champion"] == {"version": 1, "date": TEST_DAY}
    registered = project.connect_mlflow().get_model_version_by_alias("shop", "version-2")
    assert registered.tags["decision"] == "refuse"

    comparison = project.run_json("compare", 2, 1)
    assert comparison["differences"]["model.training.steps"] == [10, 200]
    assert comparison["paired"]["users"] == 300
    assert comparison["paired"]["interval"][0] > 0
    assert "same 300 users" in project.run_cli("compare", 1, 2)


@pytest.mark.slow
def test_two_processes_under_torchrun_train_as_well_as_one(project, summary):
    override = "--set=model.training.steps=199"
    process = run_under_torchrun("train", project.config, override)
    assert process.returncode == 0, process.stderr
    distributed = project.run_json("evaluate", override)
    assert get_executed_stages(distributed) == ["index", "evaluate"]
    assert distributed["metrics"]["recall_at_10"] > 0.95 * summary["metrics"]["recall_at_10"]
    assert "No decision yet" in Path(distributed["report"]).read_text()


def test_bad_input_under_torchrun_reports_its_own_exit_status(project):
    process = run_under_torchrun("train", project.config, "--set=model.training.learning_rate=1e30")
    assert f"\n{EXIT_STATUS_PREFIX}{EXIT_BAD_INPUT}\n" in process.stderr


def test_a_nan_loss_fails_the_stage_and_commits_nothing(project):
    for _ in range(2):
        with pytest.raises(ModelError, match="The loss is nan"):
            project.run_cli("train", "--set", "model.training.learning_rate=1e30")


def test_the_test_days_items_do_not_affect_the_predictions(summary, tmp_path):
    """In a new workspace, so that everything is computed again."""
    changed = Project.create(tmp_path / "changed", day_count=8)
    rows = pd.read_csv(changed.get_log(7), dtype=str)
    rows["item"] = ["never seen before"] * 10 + ["00001"] * 290
    rows.to_csv(changed.get_log(7), index=False)
    evaluation = changed.run_json("evaluate")
    assert evaluation["metrics"]["recall_at_10"] < 0.3
    expected = pd.read_parquet(summary["predictions"])
    pd.testing.assert_frame_equal(pd.read_parquet(evaluation["predictions"]), expected)


def test_leave_one_out_runs_to_the_end_on_the_users_own_embeddings(tmp_path, spark):
    project = Project.create(tmp_path, day_count=8)
    items = pd.read_csv(project.items, dtype=str)
    items["vector"] = np.random.default_rng(0).random((len(items), 16)).tolist()
    items.to_parquet(tmp_path / "items.parquet")
    project.update_config("items", path="items.parquet", embedding="vector", text=[])
    summary = project.run_json(
        "run", "--set=split.kind=leave_one_out", "--set=model.training.steps=60"
    )
    assert summary["counts"] == {"users": 300, "items": 120, "events": 2400, "test_users": 300}
    assert summary["date"] is None
    assert summary["metrics"]["recall_at_10"] > 0.9
    assert summary["published"]["model_version"] == 1
