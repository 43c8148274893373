"""Rollback, pins and approval, with a server following them."""

import datetime as dt
import getpass
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cobra_jobs
from cobra_jobs.errors import JobError
from cobra_jobs.registry.promotion_log import PromotionEvent, append_event
from cobra_jobs.workspace.layout import Workspace
from cobra_model.errors import ModelError
from support.commands import wait_until
from support.project import get_item_ids, post_recommend
from support.synthetic_data import format_day


def test_a_rollback_drops_no_request_is_explained_and_survives_a_rerun(two_day_project):
    project = two_day_project
    responses = []
    stopped = threading.Event()
    before_rollback = dt.datetime.now(dt.UTC)
    with project.start_server() as client, ThreadPoolExecutor(4) as pool:

        def send_requests():
            while not stopped.is_set():
                responses.append(post_recommend(client, user_id="u0"))
                time.sleep(0.05)

        senders = [pool.submit(send_requests) for _ in range(4)]
        try:
            project.run_cli("rollback", "--why", "complaints")
            wait_until(lambda: responses[-1]["model_version"] == 1)
        finally:
            stopped.set()
    assert [sender.exception() for sender in senders] == [None] * 4
    lists = {(response["model_version"], *get_item_ids(response)) for response in responses}
    assert sorted(version for version, *_ in lists) == [1, 2]  # one list for each version

    earlier = project.run_json("status", "--at", before_rollback.isoformat())
    assert earlier["champion"] == {"version": 2, "date": format_day(8)}
    assert earlier["provenance"]["parent"] == 1
    assert "champion" in earlier["provenance"]["gate"]
    change = project.run_json("status")["changes"][-1]
    assert (change["action"], change["who"]) == ("rollback", getpass.getuser())
    assert "complaints" in project.run_cli("status")

    project.run_cli("run")
    assert project.read_published_versions() == {format_day(7): 1, format_day(8): 1}
    assert project.get_champion_alias() == 1


@pytest.mark.parametrize("hold", ["pin", "manual approval"])
def test_a_held_model_is_not_live_until_it_is_approved(project, hold):
    if hold == "pin":
        project.run_cli("pin")
    else:
        project.update_config("promotion", approval="manual")
    held = project.run_json("run", "--set=model.training.learning_rate=0.011")
    assert project.read_promotion_log().events[-1].action == "hold"
    assert (held["promoted"], held["published"]["model_version"]) == (False, 1)
    if hold == "pin":
        with pytest.raises(JobError, match="pinned"):
            project.run_cli("approve")
        project.run_cli("unpin")
    project.run_cli("approve")
    assert project.read_published_versions() == {format_day(7): 2}
    assert project.get_champion_alias() == 2


def test_a_baseline_serves_for_a_refused_first_model_until_that_is_promoted_by_hand(project):
    for name in ("tables/promotions", "tables/recommendations", "mlflow"):
        (project.workspace / name).rename(project.directory / name.replace("/", "-"))
    untrained = "--set=model={reranker: false, training: {steps: 2, learning_rate: 1e-9}}"
    refused = project.run_json("run", untrained)
    assert (refused["model_version"], refused["promoted"]) == (1, False)
    champion = project.run_json("status")["champion"]
    assert champion["baseline"] == next(iter(refused["training"]["baselines"]))
    assert champion["baseline"] in refused["fallback"]
    assert (champion["version"], refused["published"]["model_version"]) == (2, 2)
    assert project.get_champion_alias() == 2
    assert cobra_jobs.load("models:/shop@champion").baseline == champion["baseline"]

    project.run_cli("approve")
    assert project.read_published_versions() == {format_day(7): 1}
    assert project.get_champion_alias() == 1


def test_the_server_outlives_a_corrupt_champion(two_day_project):
    project = two_day_project
    model_directory = project.read_promotion_log().versions[1].model_directory
    weights = project.workspace / model_directory / "weights.safetensors"
    intact_bytes = weights.read_bytes()
    weights.write_bytes(b"broken")
    with pytest.raises(ModelError, match="damaged"):
        project.run_cli("rollback")
    assert project.get_champion_alias() == 2

    with project.start_server() as client:
        event = PromotionEvent(action="approve", version=1, who="a test", why="")
        append_event(Workspace(str(project.workspace)), "forced", lambda log: event)
        wait_until(lambda: client.get("/ready").json()["behind"])
        assert post_recommend(client, user_id="u0")["model_version"] == 2
        weights.write_bytes(intact_bytes)
        wait_until(lambda: post_recommend(client, user_id="u0")["model_version"] == 1)
