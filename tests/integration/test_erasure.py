"""Erasure is verified by searching every file of the workspace."""

import datetime as dt
import json

import pytest

from cobra_jobs.errors import JobError
from cobra_jobs.registry.experiments import Exposure, log_exposures
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.leases import hold_lease
from cobra_jobs.workspace.outputs import CheckOutput
from feature_store.errors import SetupError
from support.commands import wait_until
from support.project import EMAIL_USER, post_recommend
from support.synthetic_data import format_day


def test_an_erased_user_is_gone_and_does_not_come_back(project):
    workspace = Workspace(str(project.workspace))
    log_exposures(workspace, {Exposure("test", EMAIL_USER, "control"): dt.datetime.now(dt.UTC)})
    assert len(project.find_files_containing(EMAIL_USER)) > 20
    with hold_lease(workspace), pytest.raises(SetupError, match="Another job"):
        project.run_cli("erase", "--user", EMAIL_USER)
    with project.start_server() as client:
        project.run_cli("erase", "--user", EMAIL_USER)
        wait_until(lambda: post_recommend(client, user_id=EMAIL_USER)["trending"])
    assert project.find_files_containing(EMAIL_USER) == []
    assert "Erased" in project.run_cli("erase", "--user", EMAIL_USER)

    project.use_own_sources()
    project.get_log(0).unlink()
    with project.deliver_day(8).open("a") as log:
        log.write(f"\n,refund for {EMAIL_USER},,one column too many")
    (project.logs / f"{format_day(2)} extra.csv").write_text(f"{EMAIL_USER},00001,yesterday\n")
    summary = project.run_json("run")
    assert list(summary["refused_days"]) == [format_day(2)]
    assert (summary["counts"]["test_users"], summary["training"]["parent"]) == (299, None)
    assert project.find_files_containing(EMAIL_USER) == []


def test_messages_that_quote_the_user_are_erased(project):
    """Format version 1 stored a headerless file's first row in its refusal."""
    user_id = "carol@shop.example"
    message = f"readable: log.csv has no column 'user'. Its columns are: {user_id}, 00001"
    workspace = Workspace(str(project.workspace))
    check = workspace.ledger.find_latest(CheckOutput)
    refused_check = check.output.model_copy(update={"refused_days": {format_day(9): [message]}})
    workspace.ledger.commit_result("refused", refused_check, check.relative_path)
    [data_versions] = project.workspace.glob("mlflow/**/data.json")
    data_versions.write_text(json.dumps({"refused": {format_day(9): [message]}}))
    for report in project.workspace.glob("**/report.html"):
        report.write_text(f'<li class="warn">{format_day(9)} is left out. {message}</li>')
    task_log = project.workspace / "airflow/logs/dag_id=cobra_shop/attempt=1.log"
    task_log.parent.mkdir(parents=True)
    task_log.write_text(f"Sample rows:\n  '{user_id} | 00001'\nDone\n")
    project.run_cli("pin", "--why", f"{user_id} complained")
    assert user_id in project.run_cli("status")

    project.run_cli("erase", "--user", user_id)
    assert project.find_files_containing(user_id) == []
    assert task_log.read_text() == "Sample rows:\nDone\n"
    status = project.run_json("status")
    assert status["refused_days"] == {format_day(9): ["readable: [erased]"]}
    assert status["champion"]["version"] == 1


def test_an_id_that_matches_nothing_is_reported_every_time(project):
    for _ in range(2):
        with pytest.raises(JobError, match="nothing in the workspace matches 'U1'\\."):
            project.run_cli("erase", "--user=U1", "--user=u2")
    assert "u2" not in set(project.read_recommendations().user_id)
