"""Warm starts, and the reports that span days."""

from pathlib import Path

import mlflow
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from cobra_jobs.errors import JobError
from support.commands import wait_until
from support.project import SCRIPT_TITLE
from support.synthetic_data import format_day

HOVER_OVER_SCRIPT_ITEM = """() => {
    const traces = document.getElementById("map").data;
    const findPoint = trace => trace.text.findIndex(text => text.includes("script"));
    const curveNumber = traces.findIndex(trace => findPoint(trace) >= 0);
    Plotly.Fx.hover("map", [{ curveNumber, pointNumber: findPoint(traces[curveNumber]) }]);
}"""


def test_the_second_day_reads_one_file_and_keeps_the_semantic_ids(prebuilt_two_days):
    summary = prebuilt_two_days.read_summary("second")
    assert (summary["files_read"], summary["training"]["parent"]) == (1, 1)
    assert summary["metrics"]["recall_at_10"] > 0.9
    assert prebuilt_two_days.read_published_versions() == {format_day(7): 1, format_day(8): 2}
    first_path, second_path = prebuilt_two_days.workspace.glob("stages/*/*/ids.parquet")
    first_ids = pq.read_table(first_path).sort_by("item_id")
    assert pq.read_table(second_path).sort_by("item_id") == first_ids


def test_the_report_shows_the_decision_the_champion_and_past_days_offline(two_day_project, page):
    two_day_project.run_cli("report")
    summary = two_day_project.read_summary("second")
    report = Path(summary["report"])
    url_schemes = set()
    page.on("request", lambda request: url_schemes.add(request.url.partition(":")[0]))
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text("Version 2 was promoted")
    expect(page.locator("#trend .legendtext")).to_contain_text(["COBRA", "Champion"])
    expect(page.locator(".chart:not(:has(svg))")).to_have_count(0)
    assert url_schemes <= {"file", "data", "blob"}
    assert page.title().startswith("shop")

    page.evaluate(HOVER_OVER_SCRIPT_ITEM)
    expect(page.locator("#map .hovertext")).to_contain_text(SCRIPT_TITLE)
    page.set_viewport_size({"width": 360, "height": 700})
    wait_until(lambda: page.evaluate("document.documentElement.scrollWidth") == 360)

    logged = mlflow.artifacts.load_text(f"runs:/{summary['mlflow_run_id']}/report.html")
    assert logged == report.read_text()
    assert len(logged) < 10e6
    assert "<script>document" not in logged


def test_two_runs_and_a_range_of_days_are_compared(two_day_project):
    comparison = two_day_project.run_json("compare", 1, format_day(8))
    assert [run["version"] for run in comparison["runs"]] == [1, 2]
    assert comparison["paired"]["text"] in two_day_project.read_summary("second")["reason"]
    assert set(comparison["differences"]) == {"data", "workspace", "events.path"}
    trend = two_day_project.run_json("trend")
    assert [day["date"] for day in trend["days"]] == [format_day(7), format_day(8)]
    assert trend["pooled"]["popular"]["users"] == 600
    assert format_day(7) not in two_day_project.run_cli("trend", "--from", format_day(8))
    with pytest.raises(JobError, match="no version or test day"):
        two_day_project.run_cli("compare", 1, 9)


def test_a_full_retrain_comes_on_schedule(two_day_project):
    training = two_day_project.run_json("train", "--set=retrain.every_days=1")["training"]
    assert training["parent"] is None
    assert training["why"] == f"The last full retrain was for {format_day(7)}."


@pytest.mark.slow
def test_a_rewritten_catalogue_forces_a_full_retrain(project):
    project.use_own_sources()
    project.deliver_day(8)
    project.items.write_text(project.items.read_text().replace("small", "tiny"))
    training = project.run_json("train")["training"]
    assert training["parent"] is None
    assert training["why"].startswith("50% of the items")


def test_an_older_day_displaces_nothing_and_sees_no_later_model(project):
    older = project.run_json("run", "--date", format_day(6), "--set=model.training.steps=100")
    assert (older["promoted"], older["training"]["parent"]) == (False, None)
    assert "later day" in older["reason"]
    assert "against the champion" not in older["reason"]
    assert project.read_published_versions() == {format_day(7): 1}
    assert project.get_champion_alias() == 1
