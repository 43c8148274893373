"""When a day is finished, and whether its event files have arrived."""

import datetime as dt
from zoneinfo import ZoneInfo

from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from feature_store.errors import DataError
from feature_store.sources.files import find_files, get_modification_time

ONE_DAY = dt.timedelta(1)


def get_last_finished_day(config: Config) -> dt.date:
    """Find the latest day whose events are complete.

    Args:
        config: The project's config.

    Returns:
        The last day that ended `events.delay_hours` ago, or a later one that has its marker.
    """
    now = dt.datetime.now(ZoneInfo(config.time_zone))
    day = (now - dt.timedelta(hours=config.events.delay_hours)).date() - ONE_DAY
    while day < now.date() and _has_marker(config, day + ONE_DAY):
        day += ONE_DAY
    return day


def is_day_ready(config: Config, day: dt.date) -> bool:
    """Decide whether to stop waiting for a day's files.

    Past the deadline, `check` reports a missing day, because undated files may hold it.

    Args:
        config: The project's config.
        day: The test day.

    Returns:
        Whether the files have arrived or are overdue.

    Raises:
        JobError: If the day has not begun, or its marker is overdue.
    """
    events = config.events
    time_zone = ZoneInfo(config.time_zone)
    now = dt.datetime.now(time_zone)
    day_end = dt.datetime.combine(day + ONE_DAY, dt.time(), time_zone)
    if now < day_end - ONE_DAY:
        raise JobError(f"{day} is in the future. Choose a day that has ended.")
    finish_time = day_end + dt.timedelta(hours=events.delay_hours)
    is_overdue = now >= finish_time + dt.timedelta(hours=events.deadline_hours)
    if not events.marker:
        return is_overdue or (now >= finish_time and _has_files(config, day, day_end))
    if _has_marker(config, day):
        return True
    if is_overdue:
        raise JobError(
            f"{day}'s marker, {events.marker}, did not come by its deadline. When it has, run the "
            "day again; the next day's run reads late files in any case."
        )
    return False


def _has_files(config: Config, day: dt.date, day_end: dt.datetime) -> bool:
    try:
        files = find_files(config.events, "events")
    except DataError:
        return False
    if any(file.day == day for file in files):
        return True
    return any(get_modification_time(file) >= day_end for file in files if not file.day)


def _has_marker(config: Config, day: dt.date) -> bool:
    marker = config.events.marker
    return marker is not None and UPath(marker.replace("{day}", str(day))).exists()
