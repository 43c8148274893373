"""Groups events by user, into training sequences and evaluation cases."""

import datetime as dt

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store import schemas
from feature_store.settings import MAX_HISTORY_DAYS
from feature_store.transforms.local_time import to_local_seconds
from feature_store.transforms.ordering import (
    PARTITION_INDEX,
    SORT_KEY,
    compute_sort_key,
    shuffle_rows,
    sort_by_hash,
)

MAX_SEQUENCE_LENGTH = 2000


def add_tie_breaker(events: DataFrame, seed: int | None) -> DataFrame:
    """Add the column that orders a user's events that have the same time.

    Args:
        events: Clean events.
        seed: Shuffles such events. With None, they are ordered by item id.

    Returns:
        The events with the column `schemas.TIE`.
    """
    if seed is None:
        return events.withColumn(schemas.TIE, F.col(schemas.ITEM))
    return events.withColumn(schemas.TIE, F.xxhash64(F.lit(seed), schemas.USER, schemas.ITEM))


def is_in_window(end_day: dt.date, day_count: int) -> Column:
    """Test whether an event is in a window of days.

    Args:
        end_day: The first day after the window.
        day_count: The length of the window.

    Returns:
        A boolean column.
    """
    first_day = end_day - dt.timedelta(days=day_count)
    return (F.col(schemas.DAY) >= first_day) & (F.col(schemas.DAY) < end_day)


def select_history_events(events: DataFrame, day: dt.date, day_count: int) -> DataFrame:
    """Select the events that make up users' histories at the start of a day.

    Args:
        events: Clean events.
        day: The first day that is excluded.
        day_count: The days that a history covers.

    Returns:
        Each user's events in those days or, if there are none, in the last `MAX_HISTORY_DAYS`.
    """
    is_recent = is_in_window(day, day_count)
    recent_events = events.where(is_recent)
    older_events = events.where(is_in_window(day, MAX_HISTORY_DAYS) & ~is_recent)
    recent_users = recent_events.select(schemas.USER)
    lapsed_user_events = older_events.join(recent_users, schemas.USER, "left_anti")
    return recent_events.unionByName(lapsed_user_events)


def build_sequences(events: DataFrame, seed: int) -> DataFrame:
    """Collect each user's newest `MAX_SEQUENCE_LENGTH` events, oldest first.

    Args:
        events: Events with a tie breaker.
        seed: Seeds the order of the users, which is that of `shuffle_rows`.

    Returns:
        A row for each user, with arrays of items, times and any types.
    """
    seconds = to_local_seconds(schemas.TIME).alias("seconds")
    type_columns = [schemas.TYPE] if schemas.TYPE in events.columns else []
    event = F.struct(schemas.TIME, schemas.TIE, schemas.ITEM, seconds, *type_columns)
    newest_first = F.sort_array(F.collect_list(event), asc=False)
    sequence = F.reverse(F.slice(newest_first, 1, MAX_SEQUENCE_LENGTH))
    # Grouping by the sort order lets one sort both group the events and order the users.
    user_order = (PARTITION_INDEX, SORT_KEY, schemas.USER)
    narrow_events = events.select(
        schemas.USER, schemas.ITEM, schemas.TIME, schemas.TIE, *type_columns
    )
    return (
        sort_by_hash(narrow_events, schemas.USER, seed)
        .groupBy(*user_order)
        .agg(sequence.alias("events"))
        .sortWithinPartitions(*user_order)
        .select(
            schemas.USER,
            F.col("events")[schemas.ITEM].alias(schemas.ITEMS),
            F.col("events")["seconds"].alias(schemas.TIMES),
            *[F.col("events")[name].alias(schemas.TYPES) for name in type_columns],
        )
    )


def build_cases(
    history_events: DataFrame, target_events: DataFrame, max_user_count: int, seed: int
) -> DataFrame:
    """Build an evaluation case for each user who has a target, with or without a history.

    Args:
        history_events: The events that the model may see.
        target_events: The events to predict, with the query time in `schemas.NOW`.
        max_user_count: Of more users than this, a random sample is taken.
        seed: Seeds the sample and the order of the users.

    Returns:
        A row for each user, with the history, the query time and the distinct target items.
    """
    targets = (
        target_events.groupBy(schemas.USER)
        .agg(
            F.min(schemas.NOW).alias(schemas.NOW),
            F.sort_array(F.collect_set(schemas.ITEM)).alias(schemas.TARGETS),
        )
        .orderBy(compute_sort_key(schemas.USER, seed), schemas.USER)
        .limit(max_user_count)
        .localCheckpoint(eager=False)
    )
    sampled_users = F.broadcast(targets.select(schemas.USER))
    sampled_events = history_events.join(sampled_users, schemas.USER, "left_semi")
    sequences = build_sequences(sampled_events, seed)
    event_lists = [
        F.coalesce(field.name, F.array().cast(field.dataType)).alias(field.name)
        for field in sequences.drop(schemas.USER).schema
    ]
    cases = targets.join(sequences, schemas.USER, "left").select(
        schemas.USER, *event_lists, schemas.NOW, schemas.TARGETS
    )
    return shuffle_rows(cases, schemas.USER, seed)
