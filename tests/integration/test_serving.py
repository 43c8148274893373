"""Every route to the champion. These tests only read, so they share one server."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import cobra_jobs
from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError
from cobra_jobs.serving.app import create_app
from cobra_jobs.serving.messages import RecommendRequest
from cobra_jobs.serving.service import (
    MAX_PENDING_REQUESTS,
    RecommendationService,
    UnavailableError,
)
from support.project import SCRIPT_TITLE, U0_ITEMS, get_item_ids, post_recommend
from support.synthetic_data import SECONDS_PER_DAY, format_day


@pytest.fixture(scope="module")
def client(prebuilt_one_day):
    with prebuilt_one_day.start_server() as client:
        yield client


def test_every_route_gives_the_same_recommendations(project, client):
    history = U0_ITEMS[:8]
    times = [SECONDS_PER_DAY * (19_783 + day) + 36_000 for day in range(8)]
    events = [{"item_id": item, "time": time} for item, time in zip(history, times, strict=True)]
    project.connect_mlflow()
    recommender = cobra_jobs.load("models:/shop@champion")
    pyfunc = mlflow.pyfunc.load_model("models:/shop@champion")
    table = recommender.as_table([history], [times])
    frame = pd.DataFrame({"history": [history], "times": [times]})
    by_route = {
        "python": recommender.recommend(table, 50)["item_id"].to_pylist(),
        "pyfunc": pyfunc.predict(frame, {"k": 50}).item_id.tolist(),
        "command": get_item_ids(project.run_json("recommend", "--user", "u0", "-k", 50)),
        "stored history": get_item_ids(post_recommend(client, user_id="u0", k=50)),
        "sent history": get_item_ids(post_recommend(client, history=events, k=50)),
        "unsorted": get_item_ids(post_recommend(client, user_id="new", history=events[::-1], k=50)),
    }
    published = project.read_recommendations().query("user_id == 'u0'").item_id.tolist()
    assert by_route == dict.fromkeys(by_route, published)

    options = {"tau": 0.3, "exclude": published[:1], "per_id": 2}
    expected = pyfunc.predict(frame[["history"]], {"options": json.dumps(options)}).item_id.tolist()
    assert get_item_ids(post_recommend(client, history=history, **options)) == expected


def test_a_response_says_what_it_was_computed_from(client):
    response = post_recommend(client, user_id="stranger", history=["what"])
    assert (response["trending"], response["unknown_items"]) == (True, ["what"])
    assert response["date"] == format_day(7)
    response = post_recommend(client, user_id="u0", history=[U0_ITEMS[8]], k=3)
    assert U0_ITEMS[9] in get_item_ids(response)
    counter = 'cobra_request_seconds_count{route="/recommend",status="200"}'
    assert counter in client.get("/metrics").text


def test_similar_gives_the_librarys_neighbours(project, client):
    [directory] = project.workspace.glob("stages/index/*/serve")
    expected = cobra_jobs.load(directory).similar(["00001"], 6)["item_id"].to_pylist()
    request = {"item_id": "00001", "k": 5, "exclude": expected[:1]}
    assert get_item_ids(client.post("/similar", json=request).json()) == expected[1:]


@pytest.mark.parametrize(
    "option", [{"tau": 1}, {"psi": 1}, {"seen": "allow"}, {"per_id": 1}, {"details": True}], ids=str
)
def test_similar_refuses_the_options_that_it_does_not_use(client, option):
    response = client.post("/similar", json={"item_id": "00001"} | option)
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body", *option]


def test_a_body_without_its_content_type_is_told_so(client):
    response = client.post("/recommend", content='{"user_id": "u0"}')
    assert response.status_code == 422
    assert "Content-Type" in response.text


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 422),
        (b'{"k": 0}', 422),
        (b'{"tau": NaN}', 422),
        (b'{"user_id": "\\ud800"}', 422),
        (b'{"filters": {"colour": "red"}}', 422),
        (b"[" * 100_000, 400),
        (b" " * 300_000, 413),
    ],
    ids=range(7),
)
def test_a_bad_request_gets_a_4xx(client, body, status):
    response = client.post("/recommend", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status


def test_schemathesis_finds_no_5xx(client, tmp_path):
    options = "--checks not_a_server_error --max-examples 25 --seed 0 --phases coverage,fuzzing"
    program = Path(sys.executable).with_name("schemathesis")
    command = [program, "run", f"{client.base_url}/openapi.json", *options.split()]
    assert subprocess.call(command, cwd=tmp_path) == 0


def test_other_hosts_need_the_token(project, client):
    assert client.get("/users", headers={"Host": "shop.example"}).status_code == 403
    with pytest.raises(JobError, match="COBRA_TOKEN"):
        project.run_cli("serve", "--host", "shop.example")
    headers = [{}, {"Authorization": "Bearer guess"}, {"Authorization": "Bearer secret"}]
    with TestClient(create_app(load_config(project.config), "secret")) as token_client:
        statuses = [token_client.get("/users", headers=header).status_code for header in headers]
    assert statuses == [401, 401, 200]


def test_requests_beyond_the_queue_limit_are_rejected(project):
    async def send_requests():
        service = RecommendationService(load_config(project.config))
        requests = [RecommendRequest(user_id="u0")] * (MAX_PENDING_REQUESTS + 9)
        async with service.run_background_tasks():
            pending = [service.recommend_items(request) for request in requests]
            return await asyncio.gather(*pending, return_exceptions=True)

    responses = asyncio.run(send_requests())
    assert [type(response) for response in responses[-10:]] == [dict, *[UnavailableError] * 9]


def test_the_page_keeps_titles_as_text_and_follows_the_slider(client, page):
    page.goto(str(client.base_url))
    page.get_by_label("User").fill("u0")
    expect(page.locator("#history li")).to_have_count(8)
    page.get_by_label("Add an item").fill("<script>")
    page.get_by_role("button", name=SCRIPT_TITLE).click()
    expect(page.locator("#history li").first).to_contain_text(SCRIPT_TITLE)
    initial_list = page.locator("#list").text_content()
    page.locator("#tau").fill("0")
    expect(page.locator("#list")).not_to_have_text(initial_list)
    assert page.title() == "COBRA"
    assert page.locator("main b, main script").count() == 0
