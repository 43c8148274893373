"""Times as seconds since 1970 on the local clock, where every day has 86,400 seconds."""

from pyspark.sql import Column
from pyspark.sql import functions as F

SECONDS_PER_DAY = 86_400


def to_local_seconds(time: str | Column) -> Column:
    """Convert timestamps to the clock of the session's time zone.

    Args:
        time: A timestamp column, or its name.

    Returns:
        Seconds since 1970 on the local clock.
    """
    return F.unix_seconds(F.from_utc_timestamp(time, F.current_timezone()))


def get_day_start(day: str | Column) -> Column:
    """Get the midnight at which a day begins.

    Args:
        day: A date column, or its name.

    Returns:
        Seconds since 1970 on the local clock.
    """
    return F.unix_date(day).cast("long") * SECONDS_PER_DAY
