"""Computes the summaries that checks read, and the digests that stages are keyed on."""

import datetime as dt

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store import schemas
from feature_store.summaries import (
    TRAFFIC_BIN_SECONDS,
    CatalogueSummary,
    DaySummary,
    FileDaySummary,
)
from feature_store.transforms.cleaning import (
    COPY_COUNT,
    MULTIPLICITY,
    group_equal_rows,
    has_status,
)
from feature_store.transforms.local_time import SECONDS_PER_DAY, to_local_seconds


def compute_digest(*columns: str, weight: Column | None = None) -> Column:
    """Build an aggregate that changes with any row's values, but not with the order of rows.

    Args:
        *columns: The columns to hash.
        weight: How many times each row counts. By default, once.

    Returns:
        A hexadecimal string column. Workspaces store its values, so they must not change.
    """
    if weight is None:
        weight = F.lit(1)
    row_hash = F.xxhash64(*columns).cast("decimal(19, 0)")
    hash_sum = F.sum(row_hash * weight.cast("decimal(18, 0)"))
    return F.md5(F.concat_ws(":", F.zeroifnull(F.sum(weight)), hash_sum))


def get_day_label(daily: bool) -> Column:
    """Get the label by which checks group events.

    Args:
        daily: Whether the split is daily.

    Returns:
        The column `schemas.LABEL`: the ISO date or `NO_DAY` if `daily`, and otherwise `WHOLE_LOG`.
    """
    if not daily:
        return F.lit(schemas.WHOLE_LOG).alias(schemas.LABEL)
    iso_date = F.col(schemas.DAY).cast("string")
    return F.coalesce(iso_date, F.lit(schemas.NO_DAY)).alias(schemas.LABEL)


def summarize_catalogue(items: DataFrame) -> CatalogueSummary:
    """Summarize a snapshot of the catalogue.

    Args:
        items: The catalogue, from `build_catalogue`.

    Returns:
        Its digest and size.
    """
    [totals] = items.agg(
        compute_digest(schemas.ITEM, *schemas.DESCRIPTION_COLUMNS).alias("digest"),
        F.count("*").alias("item_count"),
    ).collect()
    return CatalogueSummary(**totals.asDict())


def summarize_files(raw_events: DataFrame) -> list[FileDaySummary]:
    """Summarize the rows that each file has on each day.

    Args:
        raw_events: Raw events.

    Returns:
        A summary for each pair of file and day that has rows, in order of file and day.
    """
    is_python_date = F.year(schemas.DAY).between(dt.MINYEAR, dt.MAXYEAR)  # Spark has a year 0
    day = F.when(is_python_date, F.col(schemas.DAY)).alias(schemas.DAY)
    by_reason = raw_events.groupBy(schemas.FILE, day, schemas.REASON).agg(
        F.count("*").alias("row_count"),
        F.count(schemas.REASON).alias("rejected_count"),  # only a rejected row has a reason
        F.min(schemas.TIME).alias("first_time"),
        F.max(schemas.TIME).alias("last_time"),
    )
    commonest_reason = F.max(F.struct("rejected_count", schemas.REASON))[schemas.REASON]
    by_day = by_reason.groupBy(schemas.FILE, schemas.DAY).agg(
        F.sum("row_count").alias("row_count"),
        F.sum("rejected_count").alias("rejected_count"),
        commonest_reason.alias("rejection_reason"),
        F.unix_seconds(F.min("first_time")).alias("first_event_time"),
        F.unix_seconds(F.max("last_time")).alias("last_event_time"),
    )
    summaries = [FileDaySummary(**row.asDict()) for row in by_day.collect()]
    return sorted(summaries, key=lambda summary: (summary.file, str(summary.day)))


def summarize_days(
    raw_events: DataFrame, listed_items: DataFrame | None, daily: bool
) -> list[DaySummary]:
    """Summarize each day's rows.

    Args:
        raw_events: All raw events of some days.
        listed_items: A table with the ids of the catalogue's items, which may repeat. With
            `None`, no item is unknown.
        daily: Whether to summarize each day, or the whole log as one.

    Returns:
        A summary for each label of `get_day_label`, in order of label.
    """
    groups = group_equal_rows(raw_events).select("*", get_day_label(daily))
    groups = groups.persist(StorageLevel.DISK_ONLY)
    try:
        events = groups.where(has_status(schemas.KEPT))
        known_items = events if listed_items is None else listed_items
        rows = (
            _count_statuses(groups)
            .join(_aggregate_users(events), schemas.LABEL, "left")
            .join(_aggregate_items(events, known_items), schemas.LABEL, "left")
            .join(_aggregate_traffic(groups), schemas.LABEL, "left")
            .collect()
        )
    finally:
        groups.unpersist()

    summaries = []
    for row in rows:
        # A day without events has nulls, for which the summary has defaults.
        values = {name: value for name, value in row.asDict().items() if value is not None}
        summaries.append(DaySummary(**values))
    return sorted(summaries, key=lambda summary: summary.label)


def _sum_where(condition: Column, value: Column) -> Column:
    return F.sum(F.when(condition, value).otherwise(0))


def _count_statuses(groups: DataFrame) -> DataFrame:
    copy_count = F.col(COPY_COUNT)
    multiplicity = F.col(MULTIPLICITY)
    is_kept = has_status(schemas.KEPT)
    is_anonymous = has_status(schemas.ANONYMOUS)
    return groups.groupBy(schemas.LABEL).agg(
        compute_digest(schemas.ROW_HASH, schemas.STATUS, weight=multiplicity).alias("digest"),
        F.sum(copy_count).alias("row_count"),
        _sum_where(is_kept, multiplicity).alias("kept_count"),
        _sum_where(has_status(schemas.FILTERED), copy_count).alias("filtered_count"),
        _sum_where(is_anonymous, copy_count).alias("anonymous_count"),
        _sum_where(has_status(schemas.REJECTED), copy_count).alias("rejected_count"),
        _sum_where(is_kept, copy_count - multiplicity).alias("duplicate_count"),
        F.sum(multiplicity).alias("deduplicated_count"),
        _sum_where(is_anonymous, multiplicity).alias("deduplicated_anonymous_count"),
    )


def _aggregate_users(events: DataFrame) -> DataFrame:
    return (
        events.groupBy(schemas.LABEL, schemas.USER)
        .agg(F.sum(MULTIPLICITY).alias("event_count"))
        .groupBy(schemas.LABEL)
        .agg(F.count("*").alias("user_count"), F.max("event_count").alias("top_user_event_count"))
    )


def _aggregate_items(events: DataFrame, listed_items: DataFrame) -> DataFrame:
    listed_ids = listed_items.select(schemas.ITEM, F.lit(True).alias("is_listed")).distinct()
    top_item = F.max(F.struct("event_count", "user_count"))
    is_unknown = F.col("is_listed").isNull()
    return (
        events.groupBy(schemas.LABEL, schemas.ITEM)
        .agg(
            F.sum(MULTIPLICITY).alias("event_count"),
            F.count_distinct(schemas.USER).alias("user_count"),
        )
        .join(listed_ids, schemas.ITEM, "left")
        .groupBy(schemas.LABEL)
        .agg(
            top_item["event_count"].alias("top_item_event_count"),
            top_item["user_count"].alias("top_item_user_count"),
            _sum_where(is_unknown, F.col("event_count")).alias("unknown_item_count"),
        )
    )


def _aggregate_traffic(groups: DataFrame) -> DataFrame:
    second_of_day = F.pmod(to_local_seconds(schemas.TIME), SECONDS_PER_DAY)
    bin_index = F.floor(second_of_day / TRAFFIC_BIN_SECONDS).alias("bin_index")
    histogram = F.map_from_entries(F.collect_list(F.struct("bin_index", "row_count")))
    return (
        groups.where(F.col(schemas.TIME).isNotNull())
        .groupBy(schemas.LABEL, bin_index)
        .agg(F.sum(MULTIPLICITY).alias("row_count"))
        .groupBy(schemas.LABEL)
        .agg(histogram.alias("traffic"))
    )
