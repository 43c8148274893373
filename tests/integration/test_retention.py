import pytest

from cobra_jobs.errors import JobError
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.leases import hold_lease
from support.synthetic_data import format_day

NO_RETENTION = "--set=retention={days: 0, champions: 1}"


def test_an_old_table_and_an_old_champion_are_reported(project):
    with pytest.raises(JobError, match=r"The champion.*open days ago.*The published table"):
        project.run_cli("freshness")
    project.run_cli("freshness", "--set=alerts={champion_days: 99999, published_days: 99999}")


def test_tidy_keeps_the_champion_its_rollback_target_and_what_a_job_uses(two_day_project):
    project = two_day_project
    project.run_cli("run", "--set=model={reranker: false, training: {steps: 10}}")
    client = project.connect_mlflow()
    # MLflow lists the newest first, so ours are beyond the first page. These have no run.
    experiment_id = client.get_experiment_by_name("shop").experiment_id
    for _ in range(101):
        client.create_logged_model(experiment_id)

    directories = sorted(project.workspace.glob("stages/*/*"))
    with hold_lease(Workspace(str(project.workspace))):
        project.run_cli("tidy", NO_RETENTION)
    assert sorted(project.workspace.glob("stages/*/*")) == directories

    project.run_cli("tidy", NO_RETENTION)
    assert len(list(project.workspace.glob("stages/train/*"))) == 2
    assert not list(project.workspace.glob("checkpoints/*"))
    registered = client.search_model_versions("name = 'shop'")
    assert sorted(int(version.version) for version in registered) == [1, 2]
    assert len(list(project.workspace.glob("mlflow/**/weights.safetensors"))) == 2
    assert len(client.search_logged_models([experiment_id], max_results=200)) == 103
    assert project.read_published_versions() == {format_day(8): 2}
    with pytest.raises(JobError, match="past its retention"):
        project.run_cli("rollback", "--to", 3)
    project.run_cli("rollback")
    assert project.run_json("recommend", "--user", "u0")["model_version"] == 1
