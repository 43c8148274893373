"""Which days and which catalogue a test day can see."""

import datetime as dt

from cobra_jobs.config import Config
from cobra_jobs.workspace.digests import compute_digest
from cobra_jobs.workspace.outputs import CheckOutput, IngestOutput
from feature_store.settings import MAX_HISTORY_DAYS

ONE_DAY = dt.timedelta(1)


def select_days(check: CheckOutput, first_day: dt.date, last_day: dt.date) -> dict[str, str]:
    """Select a range of valid days.

    Args:
        check: The result of `check`.
        first_day: The start of the range.
        last_day: Its inclusive end.

    Returns:
        The digest of each day.
    """
    valid_days = check.valid_days
    return {day: valid_days[day] for day in valid_days if str(first_day) <= day <= str(last_day)}


def select_visible_days(
    check: CheckOutput, date: dt.date | None, include_test_day: bool = True
) -> dict[str, str]:
    """Select the valid days from which histories are built.

    Args:
        check: The result of `check`.
        date: The test day, or `None` for the whole log.
        include_test_day: Whether the range ends with `date` or before it.

    Returns:
        The digest of each day.
    """
    if date is None:
        return check.valid_days
    last_day = date if include_test_day else date - ONE_DAY
    return select_days(check, date - dt.timedelta(MAX_HISTORY_DAYS), last_day)


def select_training_days(
    config: Config, check: CheckOutput, date: dt.date | None
) -> dict[str, str]:
    """Select the valid days that a model learns from: those that its histories cover.

    Args:
        config: The run's settings.
        check: The result of `check`.
        date: The test day. Leave-one-out has none, and so no days.

    Returns:
        The digest of each day.
    """
    if date is None:
        return {}
    return select_days(check, date - dt.timedelta(config.split.history_day_count), date - ONE_DAY)


def compute_data_digest(
    config: Config, check: CheckOutput, date: dt.date | None, include_test_day: bool = True
) -> str:
    """Hash the clean events and the catalogue that a run can see.

    Args:
        config: The run's settings.
        check: The result of `check`.
        date: The test day, or `None` for the whole log.
        include_test_day: Whether that day's events count.

    Returns:
        A digest that no later day's data affects.
    """
    snapshots = check.catalogue_snapshots
    visible = [snapshot for snapshot in snapshots if not date or snapshot.day <= str(date)]
    # A day before the first snapshot uses that snapshot, with other rules for which items exist.
    catalogue = [bool(visible), *(snapshot.digest for snapshot in visible or snapshots[:1])]
    days = select_visible_days(check, date, include_test_day)
    return compute_digest((days, catalogue, config.time_zone))


def get_snapshot_day(ingest: IngestOutput, last_finished_day: dt.date) -> str:
    """Date a catalogue by the log that it came with, so that old exports behave like new ones.

    Args:
        ingest: The result of `ingest`.
        last_finished_day: The latest day that can be returned.

    Returns:
        The first day on which the catalogue holds.
    """
    last_days = [file.dates[-1] for file in ingest.files if file.dates]
    return min(max(last_days, default=str(last_finished_day)), str(last_finished_day))
