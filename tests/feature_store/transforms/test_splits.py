import datetime as dt

import pytest
from pyspark.sql import functions as F

from feature_store.settings import SplitSettings
from feature_store.transforms.histories import add_tie_breaker, build_sequences
from feature_store.transforms.splits import split_by_day, split_leave_one_out

TEST_DAY = dt.date(2024, 6, 1)


@pytest.fixture
def build_events(build_frame):
    """Build events from rows of user, item, and days before the test day."""

    def build(rows):
        dated_rows = [(user, item, TEST_DAY - dt.timedelta(age)) for user, item, age in rows]
        events = build_frame(dated_rows, "user_id", "item_id", "day")
        return add_tie_breaker(events.withColumn("time", F.col("day").cast("timestamp")), seed=None)

    return build


def collect_cases(cases):
    return {row.user_id: (row["items"], row.targets) for row in cases.collect()}


def collect_items(events):
    return sorted(row.item_id for row in events.collect())


def test_daily_split_excludes_the_test_day_and_the_future(build_events):
    past = [
        ("a", "too old", 121),
        ("a", "old", 120),
        ("a", "first", 60),
        ("a", "late", 2),
        ("a", "later", 1),
    ]
    lapsed = [("lapsed", "old", 300), ("lapsed", "too old", 366)]
    targets = [("a", "x", 0), ("a", "x", 0), ("a", "y", 0), ("lapsed", "x", 0), ("new", "z", 0)]
    events = build_events([*past, *lapsed, *targets, ("a", "future", -1)])

    split = split_by_day(events, TEST_DAY, SplitSettings(), seed=0)

    assert collect_items(split.training) == ["first", "late", "later"]
    assert collect_cases(split.test) == {
        "a": (["old", "first", "late", "later"], ["x", "y"]),
        "lapsed": (["old"], ["x"]),
        "new": ([], ["z"]),
    }


def test_only_target_types_are_targets_and_histories_keep_every_type(build_events):
    events = build_events(
        [("a", "x", 1), ("a", "y", 1), ("a", "x", 0), ("a", "y", 0), ("b", "x", 0)]
    )
    event_type = F.when(F.col("item_id") == "x", "click").otherwise("buy")
    events = events.withColumn("event_type", event_type)

    [case] = split_by_day(events, TEST_DAY, SplitSettings(), 0, ["buy"]).test.collect()

    assert (case["items"], case.types, case.targets) == (["x", "y"], ["click", "buy"], ["y"])


def test_sampled_test_users_are_a_prefix_of_all_for_any_partitioning(build_events, set_spark_conf):
    events = build_events([(f"u{user}", "x", age) for user in range(40) for age in (0, 9)])
    all_cases = split_by_day(events, TEST_DAY, SplitSettings(), seed=0).test.collect()

    set_spark_conf("spark.sql.shuffle.partitions", 3)
    sample = split_by_day(events, TEST_DAY, SplitSettings(test_users=15), seed=0).test.collect()

    assert len(all_cases) == 40
    assert sample == all_cases[:15]


def test_seeded_order_of_users_is_stable_between_releases(build_events):
    sequences = build_sequences(build_events([(user, "x", 0) for user in "abcdef"]), seed=7)
    assert "".join(row.user_id for row in sequences.collect()) == "badfec"


def test_leave_one_out_holds_out_the_last_two_events_with_ties_by_item_id(build_events):
    events = build_events([("a", "d", 9), ("a", "c", 1), ("a", "a", 5), ("a", "b", 1)])

    split = split_leave_one_out(events, SplitSettings(), seed=0)

    assert collect_items(split.history_events) == ["a", "d"]
    assert collect_items(split.training.where("held_out")) == ["b", "c"]
    assert collect_cases(split.test) == {"a": (["d", "a", "b"], ["c"])}
    [case] = split.validation.collect()
    assert (case["items"], case.targets) == (["d", "a"], ["b"])
    assert case.now == case.times[-1]
