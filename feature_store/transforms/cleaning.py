"""Deduplicates raw events, and separates the clean events from the rejected rows."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store import schemas
from feature_store.transforms.local_time import SECONDS_PER_DAY

COPY_COUNT = "copy_count"
MULTIPLICITY = "multiplicity"

_IS_DATE_ONLY = "is_date_only"


def has_status(status: str) -> Column:
    """Test a raw event's status.

    Args:
        status: One of the values of `schemas.STATUS`.

    Returns:
        A boolean column.
    """
    return F.col(schemas.STATUS) == status


def group_equal_rows(raw_events: DataFrame, *extra_columns: str) -> DataFrame:
    """Group rows that are equal in every source column, and decide how many events each group is.

    Equal rows are normally one event. But where a file's times on a day have no time of day, equal
    rows of that file are separate events. A group is then as many events as it has rows in any one
    such file, so a file that is delivered twice still counts once.

    Args:
        raw_events: All raw events of some days, of every status.
        *extra_columns: More columns to keep. Rows that differ in one are not equal.

    Returns:
        A row for each group, with its user, item, time, day, hash and status, its number of rows
        in `COPY_COUNT`, and its number of events in `MULTIPLICITY`.
    """
    keys = [
        schemas.USER,
        schemas.ITEM,
        schemas.TIME,
        schemas.DAY,
        schemas.ROW_HASH,
        schemas.STATUS,
        *extra_columns,
    ]
    date_only_days = _find_date_only_days(raw_events)
    if date_only_days.isEmpty():  # the usual case needs one aggregation, not two
        groups = raw_events.groupBy(*keys).agg(F.count("*").alias(COPY_COUNT))
        return groups.withColumn(MULTIPLICITY, F.lit(1).cast("long"))

    events_in_file = F.when(F.col(_IS_DATE_ONLY), F.col(COPY_COUNT)).otherwise(1)
    return (
        raw_events.groupBy(*keys, schemas.FILE)
        .agg(F.count("*").alias(COPY_COUNT))
        .join(F.broadcast(date_only_days), [schemas.FILE, schemas.DAY], "left")
        .groupBy(*keys)
        .agg(F.sum(COPY_COUNT).alias(COPY_COUNT), F.max(events_in_file).alias(MULTIPLICITY))
    )


def select_clean_events(raw_events: DataFrame) -> DataFrame:
    """Select the kept rows, without duplicates.

    Args:
        raw_events: All raw events of some days, of every status.

    Returns:
        A row for each event, with its user, item, time, day, type and revenue.
    """
    occurrences = F.sequence(F.lit(1), F.col(MULTIPLICITY))
    return (
        group_equal_rows(raw_events, schemas.TYPE, schemas.REVENUE)
        .where(has_status(schemas.KEPT))
        .withColumn("occurrence", F.explode(occurrences))
        .select(
            schemas.USER, schemas.ITEM, schemas.TIME, schemas.DAY, schemas.TYPE, schemas.REVENUE
        )
        .hint("rebalance", schemas.DAY)  # otherwise every task would write a file for every day
    )


def select_rejected_rows(raw_events: DataFrame) -> DataFrame:
    """Select the rows that could not be read.

    Args:
        raw_events: Raw events.

    Returns:
        Each rejected row's file, reason and text.
    """
    rejected_rows = raw_events.where(has_status(schemas.REJECTED))
    return rejected_rows.select(schemas.FILE, schemas.REASON, schemas.SOURCE_ROW)


def _find_date_only_days(raw_events: DataFrame) -> DataFrame:
    """Find each (file, day) whose times are all at local midnight, or all at UTC midnight."""
    is_local_midnight = F.col(schemas.TIME) == F.col(schemas.DAY).cast("timestamp")
    is_utc_midnight = F.unix_micros(schemas.TIME) % (SECONDS_PER_DAY * 1_000_000) == 0
    is_date_only = F.every(is_local_midnight) | F.every(is_utc_midnight)
    return (
        raw_events.groupBy(schemas.FILE, schemas.DAY)
        .agg(is_date_only.alias(_IS_DATE_ONLY))
        .where(F.col(_IS_DATE_ONLY))
    )
