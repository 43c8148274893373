"""The workspace keeps the events that it has ingested when their source files go."""

import shutil

import pandas as pd
import pytest
from deltalake import write_deltalake

from cobra_jobs.errors import JobError
from cobra_jobs.pipeline.raw_log import MAX_TABLES
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import CheckOutput, IngestOutput
from feature_store.errors import DataError
from feature_store.storage.arrow_tables import open_dataset
from support.commands import get_executed_stages
from support.project import Project
from support.synthetic_data import format_day, format_item_id

USER_COUNT = 60


@pytest.fixture
def small_project(tmp_path, spark):
    return Project.create(tmp_path, day_count=3, user_count=USER_COUNT)


def read_clean_events(project):
    workspace = Workspace(str(project.workspace))
    frames = []
    for day, directory in workspace.ledger.find_latest(CheckOutput).output.day_directories.items():
        events = open_dataset(workspace.root / directory / "events").to_table().to_pandas()
        frames.append(events[events.day.astype(str) == day])
    return pd.concat(frames).astype({"day": str})


def count_events_by_day(project):
    project.run_cli("check")
    counts = read_clean_events(project).day.value_counts()
    return [counts.get(format_day(day_index), 0) for day_index in range(3)]


def test_deleting_all_files_but_one_changes_no_model_and_no_recommendation(project):
    published = project.read_recommendations()
    project.use_own_sources()
    for day_index in range(7):
        project.get_log(day_index).unlink()
    summary = project.run_json("run")
    assert get_executed_stages(summary) == ["ingest", "check"]
    assert (summary["counts"]["events"], summary["files_retained"]) == (2100, 7)
    pd.testing.assert_frame_equal(project.read_recommendations(), published)


@pytest.mark.slow
def test_retained_rows_survive_new_settings_and_follow_items_exclude(small_project):
    project = small_project
    project.run_cli("ingest")
    item_id = pd.read_csv(project.get_log(0), dtype=str)["item"][0]
    project.get_log(0).unlink()
    project.update_config("items", exclude=[item_id])
    project.run_cli("check")
    events = read_clean_events(project)
    assert format_day(0) in set(events.day)
    assert item_id not in set(events.item_id)

    project.update_config("items", exclude=[format_item_id(999)])
    assert count_events_by_day(project) == [USER_COUNT] * 3


def test_new_files_replace_their_day_and_late_events_are_added(small_project):
    project = small_project
    project.run_cli("ingest")
    logs = [pd.read_csv(project.get_log(day_index), dtype=str) for day_index in range(3)]
    logs[0][:20].to_csv(project.get_log(0), index=False)
    project.get_log(1).unlink()
    logs[1][:50].to_csv(project.logs / "corrected.csv", index=False)
    project.get_log(2).unlink()
    logs[2][:2].assign(user=["late 1", "late 2"]).to_csv(project.logs / "late.csv", index=False)
    assert count_events_by_day(project) == [20, 50, USER_COUNT + 2]


def test_drop_removes_retained_rows_and_is_recorded(small_project):
    project = small_project
    project.run_cli("ingest")
    with pytest.raises(JobError, match="still at the source"):
        project.run_cli("drop", "--date", format_day(0), "--why", "test traffic")
    project.get_log(0).unlink()
    project.get_log(1).unlink()
    assert "60 rows" in project.run_cli("drop", "--to", format_day(0), "--why", "test traffic")
    assert count_events_by_day(project) == [0, USER_COUNT, USER_COUNT]
    [removal] = project.run_json("status")["removals"]
    assert (removal["days"], removal["why"]) == ([format_day(0)], "test traffic")
    with pytest.raises(JobError, match="No stored row"):
        project.run_cli("drop", "--file", "other-*.csv", "--why", "a typo")


def test_deleting_an_unreadable_file_unblocks_the_run(small_project):
    bad_log = small_project.logs / "export.csv"
    bad_log.write_text(f"user,item,time\nu0,00001,{format_day(0)} 09:00\nu1,1,bad\nu2,1,bad\n")
    with pytest.raises(DataError, match="readable"):
        small_project.run_cli("check")
    bad_log.unlink()
    assert count_events_by_day(small_project) == [USER_COUNT] * 3


def test_a_delta_source_that_is_recreated_is_read_again(small_project):
    project = small_project
    logs = [pd.read_csv(project.get_log(day_index), dtype=str) for day_index in range(3)]
    table = project.directory / "table"
    project.update_config("events", path="table")
    write_deltalake(table, pd.concat(logs[:2], ignore_index=True))
    project.run_cli("ingest")
    shutil.rmtree(table)
    write_deltalake(table, pd.concat([logs[1][:40], logs[2]], ignore_index=True))
    assert count_events_by_day(project) == [USER_COUNT, 40, USER_COUNT]


@pytest.mark.slow
def test_merging_the_logs_tables_keeps_every_event_of_a_rolling_export(tmp_path, spark):
    project = Project.create(tmp_path, day_count=0, user_count=USER_COUNT)
    project.update_config("events", revenue="count * price")
    ledger = Workspace(str(project.workspace)).ledger
    logs = []
    table_counts = []
    for day_index in range(MAX_TABLES + 3):
        log = pd.read_csv(tmp_path / "undelivered" / f"{format_day(day_index)}.csv", dtype=str)
        logs.append(log[:USER_COUNT].assign(count=2, price=1.5))
        pd.concat(logs[-2:]).to_csv(project.logs / "last two days.csv", index=False)
        project.run_cli("check")
        table_counts.append(len(ledger.find_latest(IngestOutput).output.get_dependencies()))
    assert table_counts[-3:] == [MAX_TABLES, 1, 2]
    events = read_clean_events(project)
    expected = pd.concat(logs)
    assert sorted(events.user_id + events.item_id) == sorted(expected.user + expected["item"])
    assert set(events.revenue) == {3}
