"""The catalogue's history: each description of an item, with the days on which it was valid."""

import datetime as dt

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from feature_store import schemas

OPEN_END = dt.date(9999, 1, 1)  # `schemas.UNTIL` of a description that is still valid


def add_snapshot(history: DataFrame | None, snapshot: DataFrame, day: dt.date) -> DataFrame:
    """Add a snapshot to the history. It replaces an earlier snapshot of the same day.

    An item that the snapshot no longer lists becomes unavailable. It keeps its last text, which
    the model needs for the user histories that contain it.

    Args:
        history: The history so far, or None before the first snapshot.
        snapshot: The catalogue, from `build_catalogue`.
        day: The first day on which the snapshot is valid. No earlier than any other snapshot's.

    Returns:
        The new history.
    """
    columns = (schemas.ITEM, *schemas.DESCRIPTION_COLUMNS)
    rows = snapshot.select(*columns).withColumn(schemas.SINCE, F.lit(day))
    if history is not None:
        earlier_rows = history.where(F.col(schemas.SINCE) < day).select(*columns, schemas.SINCE)
        withdrawn_rows = (
            _select_valid_rows(history, day)
            .join(snapshot, schemas.ITEM, "left_anti")
            .select(*columns)
            .withColumns({schemas.AVAILABLE: F.lit(False), schemas.SINCE: F.lit(day)})
        )
        rows = rows.unionByName(earlier_rows).unionByName(withdrawn_rows)

    oldest_first = Window.partitionBy(schemas.ITEM).orderBy(schemas.SINCE)
    description = F.struct(*schemas.DESCRIPTION_COLUMNS)
    is_unchanged = description.eqNullSafe(F.lag(description).over(oldest_first))
    until = F.coalesce(F.lead(schemas.SINCE).over(oldest_first), F.lit(OPEN_END))
    return (
        rows.withColumn("is_unchanged", is_unchanged)
        .where(~F.col("is_unchanged"))
        .select(*columns, schemas.SINCE, until.alias(schemas.UNTIL))
    )


def get_catalogue_as_of(
    history: DataFrame, first_snapshot_day: dt.date, day: dt.date, events: DataFrame
) -> DataFrame:
    """Get the items as they were on a day.

    The first snapshot also describes the days before it, on which an item exists from its launch
    date or its first event.

    Args:
        history: The catalogue's history.
        first_snapshot_day: The day of the history's first snapshot.
        day: The day to describe.
        events: The events so far. An item that only they name has no text and is unavailable,
            so it is learned from but never recommended.

    Returns:
        A row for each item, with its text fields, attributes, embedding and availability.
    """
    listed_items = _select_valid_rows(history, max(day, first_snapshot_day))
    event_items = events.select(schemas.ITEM, F.lit(True).alias("has_events")).distinct()
    is_launched = F.col(schemas.LAUNCHED) <= day
    exists = F.coalesce("has_events", is_launched, F.lit(day >= first_snapshot_day))
    no_text = F.array().cast("array<string>")
    return (
        listed_items.join(event_items, schemas.ITEM, "full")
        .where(exists)
        .select(
            schemas.ITEM,
            F.coalesce(schemas.FIELDS, no_text).alias(schemas.FIELDS),
            F.coalesce(schemas.ATTRIBUTES, no_text).alias(schemas.ATTRIBUTES),
            schemas.EMBEDDING,
            F.coalesce(schemas.AVAILABLE, F.lit(False)).alias(schemas.AVAILABLE),
        )
    )


def derive_catalogue(events: DataFrame) -> DataFrame:
    """List the items of a log that has no catalogue.

    Args:
        events: The events so far.

    Returns:
        The columns of `get_catalogue_as_of`. Every item is available, and has no text.
    """
    no_text = F.array().cast("array<string>")
    return (
        events.select(schemas.ITEM)
        .distinct()
        .select(
            schemas.ITEM,
            no_text.alias(schemas.FIELDS),
            no_text.alias(schemas.ATTRIBUTES),
            F.lit(None).cast("array<float>").alias(schemas.EMBEDDING),
            F.lit(True).alias(schemas.AVAILABLE),
        )
    )


def mark_withdrawn_items(catalogue: DataFrame, history: DataFrame) -> DataFrame:
    """Make unavailable every item that the newest snapshot does not list as available.

    Args:
        catalogue: A day's catalogue, from `get_catalogue_as_of`.
        history: The catalogue's history.

    Returns:
        The rows and columns of `catalogue`, in no particular order.
    """
    offered_items = history.where(
        (F.col(schemas.UNTIL) == OPEN_END) & F.col(schemas.AVAILABLE)
    ).select(schemas.ITEM, F.lit(True).alias("is_offered"))
    is_available = F.col(schemas.AVAILABLE) & F.col("is_offered").isNotNull()
    return (
        catalogue.join(offered_items, schemas.ITEM, "left")
        .withColumn(schemas.AVAILABLE, is_available)
        .select(*catalogue.columns)
    )


def _select_valid_rows(history: DataFrame, day: dt.date) -> DataFrame:
    return history.where((F.col(schemas.SINCE) <= day) & (F.col(schemas.UNTIL) > day))
