import datetime as dt
from collections import Counter

from feature_store.summaries import DaySummary, FileDaySummary
from feature_store.transforms.aggregates import summarize_days, summarize_files
from feature_store.transforms.cleaning import select_clean_events


def write_log(path, lines):
    path.write_text("\n".join(["user,item,time", *lines]))


def test_row_hashes_and_digests_are_stable_between_releases(ingest, tmp_path):
    (tmp_path / "log.csv").write_text(
        "user,item,time,price\n"
        "u1,a,2024-03-01 12:00:00,2.0\nu1,a,2024-03-01 12:00:00,2.0\n,b,2024-03-01 13:00:00,\n"
    )
    raw_events = ingest(tmp_path)
    [summary] = summarize_days(raw_events, raw_events, daily=True)
    assert raw_events.first().row_hash == 1930855116274661421
    assert summary.digest == "e6eefb416cb05f7bc05a213b1e3ab305"


def test_summaries_account_for_every_row(ingest, build_frame, tmp_path):
    path = tmp_path / "log.csv"
    events = ["u1,a,2024-03-01 00:10", "u1,a,2024-03-01 00:11", "u2,a,2024-03-01 00:12"]
    others = ["u1,unknown,2024-03-01 12:00", "u1,POST,2024-03-01 12:00", "u1,,2024-03-01 12:00"]
    anonymous = [",a,2024-03-01 12:00"] * 2
    undated = ["u1,a,never", "u2,a,never", "u3,,0000-01-01"]
    write_log(path, [*events, events[0], *others, *anonymous, *undated])
    raw_events = ingest(path, excluded_items=["POST"])

    year_zero, day, no_day = summarize_days(raw_events, build_frame([["a"]], "item_id"), daily=True)
    dated_rows, undated_rows = summarize_files(raw_events)

    assert day == DaySummary(
        label="2024-03-01",
        digest=day.digest,
        row_count=9,
        kept_count=4,
        filtered_count=1,
        anonymous_count=2,
        rejected_count=1,
        duplicate_count=1,
        deduplicated_count=7,
        deduplicated_anonymous_count=1,
        unknown_item_count=1,
        user_count=2,
        top_user_event_count=3,
        top_item_event_count=3,
        top_item_user_count=2,
        traffic={1: 3, 72: 4},
    )
    assert DaySummary.model_validate_json(day.model_dump_json()) == day
    assert (year_zero.label, year_zero.rejected_count) == ("0000-01-01", 1)
    assert (no_day.label, no_day.rejected_count) == ("no day", 2)
    assert dated_rows == FileDaySummary(
        file=str(path),
        day=dt.date(2024, 3, 1),
        row_count=9,
        rejected_count=1,
        rejection_reason="item is empty",
        first_event_time=1709251800,
        last_event_time=1709294400,
    )
    assert (undated_rows.day, undated_rows.rejected_count) == (None, 3)
    assert "time_format" in undated_rows.rejection_reason


def test_equal_rows_of_one_file_are_separate_events_only_without_a_time_of_day(
    ingest, tmp_path, set_spark_conf
):
    set_spark_conf("spark.sql.session.timeZone", "Asia/Tokyo")
    local_midnight = ["u,a,2024-03-01"] * 3
    utc_midnight = ["u,a,2024-03-02T00:00:00Z"] * 2
    timed = ["u,a,2024-03-03", "u,a,2024-03-03", "u,a,2024-03-03 12:00"]
    write_log(tmp_path / "first.csv", local_midnight + utc_midnight + timed)
    write_log(tmp_path / "again.csv", local_midnight[:2] + utc_midnight + timed)
    raw_events = ingest(tmp_path)

    summaries = summarize_days(raw_events, raw_events, daily=True)
    clean_counts = Counter(str(row.day) for row in select_clean_events(raw_events).collect())
    [whole_log] = summarize_days(raw_events, raw_events, daily=False)

    assert clean_counts == {"2024-03-01": 3, "2024-03-02": 2, "2024-03-03": 2}
    assert {day.label: day.kept_count for day in summaries} == clean_counts
    assert [day.duplicate_count for day in summaries] == [2, 2, 4]
    assert whole_log.kept_count == clean_counts.total()

    second_file = raw_events.where(raw_events.file.endswith("again.csv"))
    second_summaries = summarize_days(second_file, raw_events, daily=True)
    assert second_summaries[0].digest != summaries[0].digest  # two events in place of three
    assert [day.digest for day in second_summaries[1:]] == [day.digest for day in summaries[1:]]
