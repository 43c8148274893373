"""Five weeks of synthetic days, of which one has a fault or an unusual but real pattern."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from feature_store.checks.days import validate_days
from feature_store.settings import CheckSettings
from feature_store.summaries import TRAFFIC_BIN_SECONDS, DaySummary

MONDAY = dt.date(2024, 1, 1)
WEDNESDAY = dt.date(2024, 1, 31)
SUNDAY = dt.date(2024, 2, 4)
HOUR = 3600
LISTED_ITEMS = [f"i{index}" for index in range(100)]


def generate_rows(day, row_count, user_count):
    rng = np.random.default_rng(day.toordinal())
    return pd.DataFrame(
        {
            "user": [f"u{index}" for index in rng.integers(user_count, size=row_count)],
            "item": rng.choice(LISTED_ITEMS, size=row_count),
            "second": rng.integers(8 * HOUR, 20 * HOUR, row_count),
        }
    )


def generate_shop_day(day):
    return generate_rows(day, 90 if day.weekday() == 6 else 400, user_count=200)


def generate_intranet_day(day):
    if day.weekday() >= 5:
        return generate_rows(day, 36, user_count=14)
    return generate_rows(day, 2000, user_count=800)


def summarize(day, rows):
    """A plain reference for `summarize_days`, for rows that are all distinct."""
    is_anonymous = rows.user == ""
    is_rejected = rows.item == ""
    events = rows[~is_anonymous & ~is_rejected]
    top_item_events = events[events.item.isin(events.item.mode().head(1))]
    return DaySummary(
        label=str(day),
        digest="",
        row_count=len(rows),
        kept_count=len(events),
        filtered_count=0,
        anonymous_count=is_anonymous.sum(),
        rejected_count=is_rejected.sum(),
        duplicate_count=0,
        deduplicated_count=len(rows),
        deduplicated_anonymous_count=is_anonymous.sum(),
        unknown_item_count=(~events.item.isin(LISTED_ITEMS)).sum(),
        user_count=events.user.nunique(),
        top_user_event_count=max(events.user.value_counts(), default=0),
        top_item_event_count=len(top_item_events),
        top_item_user_count=top_item_events.user.nunique(),
        traffic=(rows.second // TRAFFIC_BIN_SECONDS).value_counts().to_dict(),
    )


def get_rule_names(messages_by_day):
    return {
        day: [message.partition(":")[0] for message in messages]
        for day, messages in messages_by_day.items()
    }


@pytest.fixture
def validate_log(page_path):
    """Validate five weeks of `generate_day`, in which some days have the given rows."""

    def validate(generate_day, rows_by_day, accepted_days=()):
        days = [MONDAY + dt.timedelta(offset) for offset in range(35)]
        log = {day: generate_day(day) for day in days} | rows_by_day
        summaries = [summarize(day, rows) for day, rows in log.items()]
        return validate_days(summaries, CheckSettings(), accepted_days, page_path)

    return validate


def replace_half(rows, column, value):
    return rows.assign(**{column: rows[column].mask(rows.index % 2 == 0, value)})


FAULTS = {
    "volume": lambda rows: rows.sample(frac=0.1, random_state=0),
    "cut_short": lambda rows: rows[rows.second < 12 * HOUR],
    "events": lambda rows: rows.assign(user=""),
    "anonymous": lambda rows: rows.assign(user=rows.user.where(rows.index % 30 == 0, "")),
    "users": lambda rows: rows.assign(user=rows.user.str[:2]),
    "item_ids": lambda rows: rows.rename(columns={"user": "item", "item": "user"}),
    "unknown_items": lambda rows: replace_half(rows, "item", "SKU-1"),
    "user_flood": lambda rows: replace_half(rows, "user", "bot"),
    "item_flood": lambda rows: replace_half(rows, "item", "i1"),
    "rejected": lambda rows: rows.assign(item=""),
}


@pytest.mark.parametrize("generate_day", [generate_shop_day, generate_intranet_day])
@pytest.mark.parametrize("rule_name", FAULTS)
def test_fault_is_caught_by_its_rule_and_refuses_no_other_day(
    validate_log, generate_day, rule_name
):
    day = dt.date(2024, 1, 17)
    validation = validate_log(generate_day, {day: FAULTS[rule_name](generate_day(day))})
    failures = get_rule_names(validation.failures)
    assert list(failures) == [str(day)]
    assert rule_name in failures[str(day)]


def add_viral_item(rows):
    readers = generate_rows(WEDNESDAY, len(rows), user_count=100_000)
    return pd.concat([rows, readers.assign(item="i1")])


def read_viral_item_instead(rows):
    return rows.assign(item=rows.item.where(rows.user.duplicated(), "i1")).head(len(rows) * 3 // 4)


SUNDAY_ROWS = generate_intranet_day(SUNDAY)
WEDNESDAY_ROWS = generate_intranet_day(WEDNESDAY)
REAL_PATTERNS = {
    "viral item": (WEDNESDAY, add_viral_item(WEDNESDAY_ROWS), "item_flood"),
    "viral item in place of others": (
        WEDNESDAY,
        read_viral_item_instead(WEDNESDAY_ROWS),
        "item_flood",
    ),
    "holiday": (WEDNESDAY, generate_rows(WEDNESDAY, 50, user_count=20), "volume"),
    "quiet small day": (SUNDAY, SUNDAY_ROWS.head(8), "volume"),
    "small day that ends early": (
        SUNDAY,
        SUNDAY_ROWS.head(6).assign(second=14 * HOUR),
        "cut_short",
    ),
    "heavy user on a small day": (SUNDAY, replace_half(SUNDAY_ROWS, "user", "u1"), "user_flood"),
    "popular item on a small day": (
        SUNDAY,
        replace_half(SUNDAY_ROWS.head(18), "item", "i1"),
        "item_flood",
    ),
    "unlisted item on a tiny day": (SUNDAY, SUNDAY_ROWS.head(3).assign(item="gone"), "item_ids"),
}


@pytest.mark.parametrize("pattern", REAL_PATTERNS)
def test_real_pattern_exceeds_a_limit_but_is_not_refused(validate_log, pattern):
    day, rows, rule_name = REAL_PATTERNS[pattern]
    validation = validate_log(generate_intranet_day, {day: rows})
    assert validation.failures == {}
    assert rule_name in get_rule_names(validation.warnings)[str(day)]


def test_bot_is_caught_even_on_a_small_day(validate_log):
    bot_rows = generate_rows(SUNDAY, 1000, user_count=1)
    validation = validate_log(generate_intranet_day, {SUNDAY: pd.concat([SUNDAY_ROWS, bot_rows])})
    assert get_rule_names(validation.failures) == {str(SUNDAY): ["user_flood"]}


def test_log_without_times_of_day_is_not_cut_short_by_daylight_saving_time(validate_log):
    def generate_day(day):
        utc_midnight = 20 * HOUR if day < WEDNESDAY else 19 * HOUR
        return generate_shop_day(day).assign(second=utc_midnight)

    assert validate_log(generate_day, {}).failures == {}


def test_rule_only_warns_in_the_first_two_weeks(validate_log):
    day = dt.date(2024, 1, 9)
    validation = validate_log(generate_shop_day, {day: FAULTS["volume"](generate_shop_day(day))})
    assert validation.failures == {}
    message = validation.warnings[str(day)][0]
    assert message.startswith("volume: ")
    assert "is 0.1, expected at least 0.3" in message


def test_accepted_days_become_the_usual(validate_log):
    days = [dt.date(2024, 1, day) for day in (17, 24, 31)]
    log = {day: FAULTS["user_flood"](generate_intranet_day(day)) for day in days}
    accepted_days = [str(day) for day in days[:2]]
    assert str(WEDNESDAY) in validate_log(generate_intranet_day, log).failures
    assert str(WEDNESDAY) not in validate_log(generate_intranet_day, log, accepted_days).failures


@pytest.mark.parametrize(
    ("early_row_count", "refused_day"), [(400, "1970-01-20"), (401, "2024-01-01")]
)
def test_time_unit_keeps_the_larger_cluster_or_the_later_of_equal_ones(
    page_path, early_row_count, refused_day
):
    summaries = [
        summarize("1970-01-20", generate_rows(MONDAY, early_row_count, user_count=200)),
        summarize("2024-01-01", generate_rows(MONDAY, 400, user_count=200)),
    ]
    validation = validate_days(summaries, CheckSettings(), [], page_path)
    assert get_rule_names(validation.failures) == {refused_day: ["time_unit"]}


def test_tiny_log_that_never_matches_the_catalogue_is_refused(page_path):
    summary = summarize("the log", SUNDAY_ROWS.head(3).assign(item="SKU-1"))
    validation = validate_days([summary], CheckSettings(), [], page_path)
    assert get_rule_names(validation.failures) == {"the log": ["item_ids"]}
