"""Splits events into training data, validation cases and test cases."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from feature_store import schemas
from feature_store.settings import SplitSettings
from feature_store.transforms.histories import build_cases, is_in_window, select_history_events
from feature_store.transforms.local_time import get_day_start, to_local_seconds

# Under leave-one-out, positions from the end of a user's events.
TEST_POSITION = 1
VALIDATION_POSITION = 2


@dataclass(frozen=True)
class Split:
    """The data of one training run.

    Attributes:
        training: Events. Those marked `HELD_OUT` count towards the k-core, but are not trained on.
        history_events: The events from which histories, popularity and trends may be computed.
        validation: Cases for tuning, or `None` if training holds out the last days by itself.
        test: Cases for the final evaluation.
    """

    training: DataFrame
    history_events: DataFrame
    validation: DataFrame | None
    test: DataFrame


def split_by_day(
    events: DataFrame,
    test_day: dt.date,
    settings: SplitSettings,
    seed: int,
    target_types: Sequence[str] = (),
) -> Split:
    """Test on one day.

    Args:
        events: Clean events with a tie breaker.
        test_day: The day to test on. Training uses the window before it.
        settings: The `split` section.
        seed: Seeds the sample and the order of the cases.
        target_types: The types of the test day's events that are targets. Default: all.

    Returns:
        The split. Every query is made at the midnight before its targets.
    """
    window_events = events.where(is_in_window(test_day, settings.window_days))
    history_events = select_history_events(events, test_day, settings.history_day_count)
    target_events = events.withColumn(schemas.NOW, get_day_start(schemas.DAY))
    test_targets = target_events.where(F.col(schemas.DAY) == test_day)
    if target_types:
        test_targets = test_targets.where(F.col(schemas.TYPE).isin(list(target_types)))
    return Split(
        training=window_events.withColumn(schemas.HELD_OUT, F.lit(False)),
        history_events=history_events,
        validation=None,
        test=build_cases(history_events, test_targets, settings.test_users, seed),
    )


def split_leave_one_out(events: DataFrame, settings: SplitSettings, seed: int) -> Split:
    """Test on each user's last event, and validate on the one before it.

    Args:
        events: Clean events with a tie breaker.
        settings: The `split` section.
        seed: Seeds the sample and the order of the cases.

    Returns:
        The split. A query is made at the time of the event before its target, because the
        target's own time would be a leak.
    """
    newest_first = Window.partitionBy(schemas.USER).orderBy(
        F.desc(schemas.TIME), F.desc(schemas.TIE)
    )
    previous_time = F.lead(schemas.TIME).over(newest_first)
    ranked_events = events.withColumns(
        {
            "position": F.row_number().over(newest_first),
            schemas.NOW: to_local_seconds(previous_time),
        }
    ).localCheckpoint()
    position = F.col("position")

    def build_cases_at(target_position: int) -> DataFrame:
        has_history = F.col(schemas.NOW).isNotNull()
        target_events = ranked_events.where((position == target_position) & has_history)
        history_events = ranked_events.where(position > target_position)
        return build_cases(history_events, target_events, settings.test_users, seed)

    is_held_out = position <= VALIDATION_POSITION
    return Split(
        training=ranked_events.select(*events.columns, is_held_out.alias(schemas.HELD_OUT)),
        history_events=ranked_events.where(~is_held_out),
        validation=build_cases_at(VALIDATION_POSITION),
        test=build_cases_at(TEST_POSITION),
    )
