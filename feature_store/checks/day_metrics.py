"""Measures a day for each rule, and decides whether a violation would be conclusive."""

from dataclasses import dataclass
from statistics import median

from feature_store.checks.confidence import (
    SIGNIFICANCE_LEVEL,
    compute_ratio_upper_bound,
    compute_share_lower_bound,
)
from feature_store.checks.day_baseline import Baseline, DayStatistic
from feature_store.settings import CheckSettings
from feature_store.summaries import DaySummary, compute_rejected_share

# With fewer suspect events, the normal approximation of a confidence bound is unreliable.
MIN_SUSPECT_EVENTS = 20

# A day off has at most this share of a working day's rows.
DAY_OFF_VOLUME = 0.5
MIN_HOLIDAY_VOLUME = 0.5  # relative to the quietest weekday
MIN_HOLIDAY_ROWS_PER_USER = 0.7  # relative to the usual

MIN_FLOOD_SHARE_RATIO = 2  # to the usual share of the top user or item
MIN_FLOOD_COUNT_RATIO = 5  # to the highest recent event count of one user or item

MAX_VIRAL_SHARE = 0.8
MAX_VIRAL_EVENTS_PER_USER = 2.5
MAX_VIRAL_REPEAT_RATIO = 2  # to the repeats per user of the usual top item
VIRAL_REPEAT_TOLERANCE = 0.1  # repeats per user, for logs that have almost none
MIN_UNDISTURBED_VOLUME = 0.8  # of the other items' events, relative to the usual


@dataclass(frozen=True)
class Measurement:
    """The value of a rule's metric on one day.

    Attributes:
        value: The observed value.
        is_conclusive: Whether a violation refuses the day. Otherwise it is a warning, because
            chance, a holiday or a popular item can explain it.
    """

    value: float
    is_conclusive: bool


def measure_contents(
    day: DaySummary, settings: CheckSettings, is_established: bool, log_matches_catalogue: bool
) -> dict[str, Measurement]:
    """Measure what needs no comparison with other days.

    Args:
        day: The day.
        settings: The `checks` section.
        is_established: Whether the log is old enough for its baseline to refuse a day.
        log_matches_catalogue: Whether the item ids of any day are those of the catalogue.

    Returns:
        Measurements by rule name. A share of no rows is left out.
    """
    rejected_share = compute_rejected_share(day.rejected_count, day.row_count)
    measurements = {
        "rejected": Measurement(rejected_share, is_conclusive=True),
        "events": Measurement(day.kept_count, is_conclusive=True),
    }
    readable_count = day.deduplicated_anonymous_count + day.kept_count
    if readable_count:
        anonymous_share = day.deduplicated_anonymous_count / readable_count
        measurements["anonymous"] = Measurement(anonymous_share, is_established)
    if day.kept_count:
        unknown_share = day.unknown_item_count / day.kept_count
        lower_bound = compute_share_lower_bound(unknown_share, day.user_count)
        # A normal day is far below the limit, so the bound need only rule out half of it.
        is_significant = (
            day.unknown_item_count >= MIN_SUSPECT_EVENTS
            and lower_bound > settings.max_unknown_items / 2
        )
        measurements["unknown_items"] = Measurement(
            unknown_share, is_established and is_significant
        )
        is_mostly_unknown = lower_bound > 0.5
        measurements["item_ids"] = Measurement(
            1 - unknown_share, is_mostly_unknown or not log_matches_catalogue
        )
        duplicate_share = day.duplicate_count / (day.duplicate_count + day.kept_count)
        measurements["duplicates"] = Measurement(duplicate_share, is_conclusive=False)
    return measurements


def measure_against_baseline(
    day: DaySummary, baseline: Baseline, settings: CheckSettings
) -> dict[str, Measurement]:
    """Compare a day with the weeks before it.

    Args:
        day: The day.
        baseline: The days to compare it with.
        settings: The `checks` section.

    Returns:
        Measurements by rule name. There are none if the baseline is not usable.
    """
    if not baseline.is_usable:
        return {}
    measurements = {
        "volume": _measure_drop(day, baseline, _get_row_count, settings.min_volume),
        "users": _measure_drop(day, baseline, _get_user_count, settings.min_users),
        "cut_short": _measure_missed_traffic(day, baseline),
        "user_flood": _measure_flood(day, baseline, lambda other: other.top_user_event_count),
        "item_flood": _measure_item_flood(day, baseline),
    }
    return {
        name: Measurement(measurement.value, measurement.is_conclusive and baseline.is_established)
        for name, measurement in measurements.items()
    }


def _get_row_count(day: DaySummary) -> int:
    return day.deduplicated_count


def _get_user_count(day: DaySummary) -> int:
    return day.user_count


def _get_rows_per_user(day: DaySummary) -> float:
    return day.deduplicated_count / max(day.user_count, 1)


def _measure_drop(
    day: DaySummary, baseline: Baseline, get_count: DayStatistic, min_ratio: float
) -> Measurement:
    ratio = get_count(day) / max(baseline.get_usual(get_count), 1)
    is_significant = compute_ratio_upper_bound(ratio, day.user_count) < min_ratio
    return Measurement(ratio, is_significant and not _resembles_holiday(day, baseline))


def _resembles_holiday(day: DaySummary, baseline: Baseline) -> bool:
    """On a holiday, as on the log's regular days off, fewer users come and behave as usual.

    An export that loses rows thins out each user's events instead.
    """
    day_off_count = baseline.get_lowest_usual(_get_row_count)
    max_day_off_count = DAY_OFF_VOLUME * baseline.get_usual(_get_row_count)
    if day_off_count > max_day_off_count or _get_row_count(day) > max_day_off_count:
        return False
    if _get_row_count(day) < MIN_HOLIDAY_VOLUME * day_off_count:
        return False
    if day.user_count < MIN_HOLIDAY_VOLUME * baseline.get_lowest_usual(_get_user_count):
        return False
    usual_rows_per_user = baseline.get_usual(_get_rows_per_user)
    return _get_rows_per_user(day) >= MIN_HOLIDAY_ROWS_PER_USER * usual_rows_per_user


def _measure_missed_traffic(day: DaySummary, baseline: Baseline) -> Measurement:
    last_bin = max(day.traffic)

    def get_later_share(other: DaySummary) -> float:
        if len(other.traffic) == 1:  # no time of day; its one bin moves with daylight saving time
            return 0
        later_counts = [count for index, count in other.traffic.items() if index > last_bin]
        return sum(later_counts) / sum(other.traffic.values())

    missed_share = baseline.get_usual(get_later_share)
    probability_by_chance = (1 - missed_share) ** day.user_count
    return Measurement(missed_share, probability_by_chance < SIGNIFICANCE_LEVEL)


def _measure_flood(day: DaySummary, baseline: Baseline, get_top_count: DayStatistic) -> Measurement:
    """Where one customer or one bestseller always has a large share, that is no flood."""

    def get_top_share(other: DaySummary) -> float:
        return get_top_count(other) / max(other.kept_count, 1)

    share = get_top_share(day)
    if get_top_count(day) < MIN_SUSPECT_EVENTS:
        return Measurement(share, is_conclusive=False)
    # A stuck user id lowers the day's own number of users.
    sample_size = max(day.user_count, baseline.get_usual(_get_user_count))
    lower_bound = compute_share_lower_bound(share, sample_size)
    has_unusual_share = lower_bound > MIN_FLOOD_SHARE_RATIO * baseline.get_usual(get_top_share)
    highest_recent_count = max(get_top_count(other) for other in baseline.recent_days)
    has_unusual_count = get_top_count(day) > MIN_FLOOD_COUNT_RATIO * highest_recent_count
    return Measurement(share, has_unusual_share or has_unusual_count)


def _measure_item_flood(day: DaySummary, baseline: Baseline) -> Measurement:
    flood = _measure_flood(day, baseline, lambda other: other.top_item_event_count)
    is_viral = flood.value <= MAX_VIRAL_SHARE and _resembles_viral_item(day, baseline)
    return Measurement(flood.value, flood.is_conclusive and not is_viral)


def _resembles_viral_item(day: DaySummary, baseline: Baseline) -> bool:
    """Many users each read a viral item about once, or on top of the usual traffic.

    A stuck item id replaces the ids of other items, so the same users repeat it.
    """

    def get_events_per_user(other: DaySummary) -> float:
        return max(other.top_item_event_count, 1) / max(other.top_item_user_count, 1)

    def get_other_event_count(other: DaySummary) -> int:
        return other.kept_count - other.top_item_event_count

    if get_events_per_user(day) > MAX_VIRAL_EVENTS_PER_USER:
        return False
    repeats = get_events_per_user(day) - 1
    usual_repeats = median(get_events_per_user(other) for other in baseline.recent_days) - 1
    if repeats <= MAX_VIRAL_REPEAT_RATIO * usual_repeats + VIRAL_REPEAT_TOLERANCE:
        return True
    usual_other_count = baseline.get_usual(get_other_event_count)
    return get_other_event_count(day) >= MIN_UNDISTURBED_VOLUME * usual_other_count
