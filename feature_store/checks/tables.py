"""Checks the catalogue, the split and the recommendations."""

import datetime as dt

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from upath import UPath

from feature_store import schemas
from feature_store.checks.rules import Rule, enforce_rules
from feature_store.settings import CheckSettings, ItemSource

INTERNAL_ERROR = "This is a fault in COBRA: please report it."
MAX_EMBEDDING_VALUE = 1e30
MAX_SCORE = 1.001  # a probability, with room for rounding
MIN_SERVED_SHARE = 0.5  # a user who has seen every available item can rightly get none


def validate_catalogue(
    items: DataFrame,
    source: ItemSource,
    previous_size: int | None,
    settings: CheckSettings,
    page_path: UPath,
) -> None:
    """Check a snapshot of the catalogue.

    Args:
        items: The catalogue, from `build_catalogue`.
        source: The `items` section.
        previous_size: The number of items in the last valid snapshot, or None to allow any size.
        settings: The `checks` section.
        page_path: The Data Docs page to write.

    Raises:
        DataError: A check failed.
    """
    embedding = F.col(schemas.EMBEDDING)
    if source.embedding:
        is_described = embedding.isNotNull()
    else:
        is_described = F.array_join(schemas.FIELDS, "") != ""
    has_invalid_value = F.exists(
        embedding, lambda value: value.isNull() | ~(F.abs(value) < MAX_EMBEDDING_VALUE)
    )
    metrics = _compute_metrics(
        items,
        items=F.count("*"),
        described=F.count_if(is_described),
        available=F.count_if(schemas.AVAILABLE),
        launch_dates=F.count_if(schemas.INVALID_LAUNCH_DATE),
        embedding_sizes=F.count_distinct(F.array_size(embedding)),
        embedding_values=F.count_if(has_invalid_value),
    )
    metrics["catalogue_size"] = metrics["items"] / previous_size if previous_size else 1
    rules = [
        Rule("items", "the number of items", "Check items.path and items.id.", min_value=1),
        Rule("described", "the number of items with text", "Check items.text.", min_value=1),
        Rule("available", "the number of available items", "Check items.available.", min_value=1),
        Rule(
            "launch_dates",
            description="the number of unreadable launch dates",
            remedy="Write the dates of items.launched with the year first.",
            max_value=0,
        ),
        Rule(
            "embedding_sizes",
            description="the number of different vector lengths",
            remedy="Check items.embedding.",
            max_value=1,
        ),
        Rule(
            "embedding_values",
            description="the number of vectors with a value that is not a finite number",
            remedy="Check items.embedding.",
            max_value=0,
        ),
        Rule(
            "catalogue_size",
            description=f"its size relative to the last valid one's {previous_size or 0:,} items",
            remedy="Restore it, or keep it with `cobra accept CONFIG --catalogue --why ...`.",
            min_value=settings.min_catalogue,
        ),
    ]
    enforce_rules("The catalogue", metrics, rules, page_path)


def validate_split(
    training: DataFrame, cases: DataFrame, test_day: dt.date | None, page_path: UPath
) -> None:
    """Check that no event from the future has leaked into training or into a history.

    Args:
        training: The training events.
        cases: The validation and test cases.
        test_day: The test day, or None under leave-one-out.
        page_path: The Data Docs page to write.

    Raises:
        DataError: A check failed.
    """
    last_event_time = F.array_max(schemas.TIMES)
    if test_day:
        has_future_event = last_event_time >= F.col(schemas.NOW)
        is_future_day = F.col(schemas.DAY) >= test_day
    else:  # leave-one-out queries at the time of the history's last event
        has_future_event = last_event_time > F.col(schemas.NOW)
        is_future_day = F.lit(False)
    metrics = _compute_metrics(cases, future_histories=F.count_if(has_future_event))
    metrics |= _compute_metrics(training, future_training=F.count_if(is_future_day))
    rules = _build_invariants(
        future_histories="the number of cases with an event after their query time",
        future_training="the number of training events from the test day or later",
    )
    enforce_rules("The split", metrics, rules, page_path)


def validate_recommendations(
    recommendations: DataFrame, user_count: int, catalogue: DataFrame, page_path: UPath
) -> None:
    """Check recommendations before they are published.

    Args:
        recommendations: A row for each user and rank.
        user_count: The number of users for whom recommendations were requested.
        catalogue: The catalogue from which they were made.
        page_path: The Data Docs page to write.

    Raises:
        DataError: A check failed.
    """
    availability = catalogue.select(schemas.ITEM, schemas.AVAILABLE)
    by_user = (
        recommendations.join(availability, schemas.ITEM, "left")
        .groupBy(schemas.USER)
        .agg(
            (F.count("*") > F.size(F.collect_set(schemas.ITEM))).alias("has_repeat"),
            F.some(~F.coalesce(schemas.AVAILABLE, F.lit(False))).alias("has_unavailable_item"),
            F.some(~F.col(schemas.SCORE).between(0, MAX_SCORE)).alias("has_invalid_score"),
        )
    )
    metrics = _compute_metrics(
        by_user,
        served=F.count("*") / max(user_count, 1),
        repeats=F.count_if("has_repeat"),
        unavailable=F.count_if("has_unavailable_item"),
        scores=F.count_if("has_invalid_score"),
    )
    coverage_rule = Rule(
        "served",
        description="the share of users with recommendations",
        remedy="Check recommend.seen.",
        min_value=MIN_SERVED_SHARE,
    )
    invariants = _build_invariants(
        repeats="the number of users with a repeated item",
        unavailable="the number of users with an unavailable item",
        scores="the number of users with a score that is not a probability",
    )
    enforce_rules("The recommendations", metrics, [coverage_rule, *invariants], page_path)


def _compute_metrics(frame: DataFrame, **aggregates: Column) -> dict[str, float]:
    [row] = frame.agg(*[value.alias(name) for name, value in aggregates.items()]).collect()
    return row.asDict()


def _build_invariants(**descriptions: str) -> list[Rule]:
    """Build rules for counts that only a bug can make positive."""
    return [
        Rule(name, description, INTERNAL_ERROR, max_value=0)
        for name, description in descriptions.items()
    ]
