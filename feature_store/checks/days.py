"""Checks each day of the log, by its own contents and against the weeks before it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from upath import UPath

from feature_store import schemas
from feature_store.checks.day_baseline import build_baseline
from feature_store.checks.day_metrics import (
    Measurement,
    measure_against_baseline,
    measure_contents,
)
from feature_store.checks.rules import MessagesByDay, Rule, evaluate_rules
from feature_store.settings import CheckSettings
from feature_store.summaries import DaySummary

MAX_GAP_YEARS = 5
DAYS_PER_YEAR = 365
MIN_LISTED_SHARE = 0.01
MAX_DUPLICATE_SHARE = 0.25
CHECK_EXPORT = "Check the export."

type MeasurementsByDay = dict[str, dict[str, Measurement]]


@dataclass(frozen=True)
class DayValidation:
    """The rule violations of a log.

    Attributes:
        failures: The violations that refuse a day.
        warnings: The violations that are not conclusive.
    """

    failures: MessagesByDay = field(default_factory=dict)
    warnings: MessagesByDay = field(default_factory=dict)


def validate_days(
    summaries: Sequence[DaySummary],
    settings: CheckSettings,
    accepted_days: Collection[str],
    page_path: UPath,
) -> DayValidation:
    """Evaluate the built-in rules on every day.

    Args:
        summaries: Every day of the log except `NO_DAY`, or the one summary of `WHOLE_LOG`.
        settings: The `checks` section.
        accepted_days: Labels of the days that count as usual even if they fail. Their failures
            are still returned.
        page_path: The Data Docs page to write.

    Returns:
        The failures and warnings, by label.
    """
    rules = _build_rules(settings)
    validation = _evaluate_days(_measure_days(summaries, settings, set()), rules, page_path)
    invalid_days = set(validation.failures) - set(accepted_days)
    if not invalid_days:
        return validation
    # The second pass leaves the days that failed out of the other days' baselines.
    return _evaluate_days(_measure_days(summaries, settings, invalid_days), rules, page_path)


def _build_rules(settings: CheckSettings) -> list[Rule]:
    return [
        Rule(
            "time_unit",
            description="the gap in years between these times and the rest of the log",
            remedy="Their unit or format is probably wrong.",
            max_value=MAX_GAP_YEARS,
        ),
        Rule(
            "rejected",
            description="the share of unreadable rows",
            remedy=CHECK_EXPORT,
            max_value=settings.max_rejected,
        ),
        Rule("events", "the number of events", "Check events.user and events.where.", min_value=1),
        Rule(
            "item_ids",
            description="the share of events whose item is in the catalogue",
            remedy="Check that events.item and items.id hold the same ids.",
            min_value=MIN_LISTED_SHARE if settings.max_unknown_items < 1 else 0,
        ),
        Rule(
            "anonymous",
            description="the share of rows with no user",
            remedy=CHECK_EXPORT,
            max_value=settings.max_anonymous,
        ),
        Rule(
            "unknown_items",
            description="the share of events whose item is not in the catalogue",
            remedy="Check the format of the ids, and the catalogue.",
            max_value=settings.max_unknown_items,
        ),
        Rule(
            "volume",
            description="the ratio of rows to the usual number for the weekday",
            remedy=CHECK_EXPORT,
            min_value=settings.min_volume,
        ),
        Rule(
            "cut_short",
            description="the share of usual traffic that comes after the day's last row",
            remedy=CHECK_EXPORT,
            max_value=settings.max_missed,
        ),
        Rule(
            "users",
            description="the ratio of users to the usual number for the weekday",
            remedy=CHECK_EXPORT,
            min_value=settings.min_users,
        ),
        Rule(
            "user_flood",
            description="one user's share of events",
            remedy="If it is a bot, filter it out with events.where.",
            max_value=settings.max_flood,
        ),
        Rule(
            "item_flood",
            description="one item's share of events",
            remedy="Check that the export does not write one id in place of others.",
            max_value=settings.max_flood,
        ),
        Rule(
            "duplicates",
            description="the share of duplicate rows",
            remedy="They count once.",
            max_value=MAX_DUPLICATE_SHARE,
        ),
    ]


def _evaluate_days(
    measurements: MeasurementsByDay, rules: Sequence[Rule], page_path: UPath
) -> DayValidation:
    metrics = {
        label: {name: measurement.value for name, measurement in day_measurements.items()}
        for label, day_measurements in measurements.items()
    }
    validation = DayValidation()
    for violation in evaluate_rules(metrics, rules, page_path):
        measurement = measurements[violation.subject][violation.rule.name]
        messages = validation.failures if measurement.is_conclusive else validation.warnings
        messages.setdefault(violation.subject, []).append(violation.message)
    return validation


def _measure_days(
    summaries: Sequence[DaySummary], settings: CheckSettings, invalid_days: Collection[str]
) -> MeasurementsByDay:
    log_matches_catalogue = any(
        day.kept_count - day.unknown_item_count > MIN_LISTED_SHARE * day.kept_count
        for day in summaries
    )
    if summaries[0].label == schemas.WHOLE_LOG:
        measurements = measure_contents(
            summaries[0],
            settings,
            is_established=False,
            log_matches_catalogue=log_matches_catalogue,
        )
        return {schemas.WHOLE_LOG: measurements}

    all_days = {_get_day_number(day.label): day for day in summaries}
    valid_days = {number: day for number, day in all_days.items() if day.label not in invalid_days}
    gap_years = _measure_gaps(all_days)
    measurements_by_day = {}
    for number, day in sorted(all_days.items()):
        baseline = build_baseline(number, all_days, valid_days)
        measurements_by_day[day.label] = {
            "time_unit": Measurement(gap_years[number], is_conclusive=True),
            **measure_contents(day, settings, baseline.is_established, log_matches_catalogue),
            **measure_against_baseline(day, baseline, settings),
        }
    return measurements_by_day


def _get_day_number(label: str) -> int:
    """Count days from 1970. Unlike `datetime`, NumPy takes any year that a wrong time can have."""
    return int(np.datetime64(label, "D").astype(np.int64))


def _measure_gaps(days: Mapping[int, DaySummary]) -> dict[int, float]:
    """Measure the years between each day and the log's main cluster of days.

    Gaps of over `MAX_GAP_YEARS` separate the clusters. The main one has the most rows. Of equal
    ones it is the latest, since times in a wrong unit or with a default value are mostly early.
    """
    clusters: list[list[int]] = []
    for number in sorted(days):
        if not clusters or number - clusters[-1][-1] > MAX_GAP_YEARS * DAYS_PER_YEAR:
            clusters.append([])
        clusters[-1].append(number)

    def count_rows(cluster: list[int]) -> int:
        return sum(days[number].deduplicated_count for number in cluster)

    main_cluster = max(reversed(clusters), key=count_rows)
    return {
        number: max(main_cluster[0] - number, number - main_cluster[-1], 0) / DAYS_PER_YEAR
        for number in days
    }
