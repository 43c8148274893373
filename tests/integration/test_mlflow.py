"""MLflow only mirrors the workspace, so either can be moved or replaced."""

import shutil

import mlflow
import pytest

import cobra_jobs
from support.commands import get_executed_stages
from support.project import U0_ITEMS, Project

WORSE_MODEL = "--set=model={reranker: false, training: {steps: 10}}"


def load_scores(model):
    return cobra_jobs.load(model).recommend([U0_ITEMS[:3]]).to_pylist()


def load_version_scores(project, version):
    index_directory = project.read_promotion_log().versions[version].index_directory
    return load_scores(project.workspace / index_directory / "serve")


def test_a_new_store_gets_every_version_and_the_same_champion(two_day_project, tmp_path):
    project = two_day_project
    uri = f"sqlite:///{tmp_path}/other.db"
    project.update_config("mlflow", tracking_uri=uri)
    refused = project.run_json("run", WORSE_MODEL)
    assert (refused["model_version"], refused["promoted"]) == (3, False)
    assert project.run_json("status")["champion"]["version"] == 2

    project.connect_mlflow(uri)
    assert load_scores("models:/shop@champion") == load_version_scores(project, 2)
    for version in (1, 2, 3):
        assert load_scores(f"models:/shop@version-{version}") == load_version_scores(
            project, version
        )


def test_a_moved_workspace_loads_its_champion_and_writes_only_to_its_new_path(project, tmp_path):
    project.run_cli("status")  # which points the copy's MLflow database at the copy
    moved = Project(project.directory.rename(tmp_path / "restored"))
    moved.connect_mlflow()
    assert load_scores("models:/shop@champion") == load_version_scores(moved, 1)

    moved.run_cli("run", WORSE_MODEL)
    assert not project.directory.exists()
    assert len(list(moved.workspace.glob("mlflow/**/MLmodel"))) == 2
    assert mlflow.pyfunc.load_model("models:/shop/1").unwrap_python_model().recommender


def test_a_moved_workspace_with_a_database_of_its_own_is_relocated(project, tmp_path):
    project.run_cli("status")
    shutil.move(project.workspace / "mlflow/mlflow.db", tmp_path / "shared.db")
    project.update_config("mlflow", tracking_uri=f"sqlite:///{tmp_path}/shared.db")
    moved = Project(project.directory.rename(tmp_path / "restored"))
    assert get_executed_stages(moved.run_json("run")) == []
    assert load_scores("models:/shop@champion") == load_version_scores(moved, 1)


@pytest.mark.parametrize("until", ["evaluate", "promote"])
def test_a_deleted_run_is_logged_again(project, until):
    run_id = project.run_json(until, WORSE_MODEL)["mlflow_run_id"]
    client = project.connect_mlflow()
    client.delete_run(run_id)
    summary = project.run_json("promote", WORSE_MODEL)
    assert summary["model_version"] == 2
    assert client.get_run(summary["mlflow_run_id"]).info.lifecycle_stage == "active"
    assert load_scores("models:/shop@version-2") == load_version_scores(project, 2)
