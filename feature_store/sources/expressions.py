"""Spark expressions over source rows, in which every value is trimmed text or null."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from feature_store.ids import INTEGRAL_FLOAT_PATTERN
from feature_store.sources.columns import normalize_column_name
from feature_store.sources.times import COMPACT_TIME, YEAR_FIRST_DATE

# Normalized column names have no underscore, so they cannot collide with these.
SOURCE_FILE = "source_file"
MALFORMED_ROW = "malformed_row"  # the text of a row that could not be parsed, or null


def get_exact_column(name: str) -> Column:
    """Refer to a column whose name may contain dots or backticks.

    Args:
        name: The column's name in the DataFrame.

    Returns:
        The column.
    """
    escaped_name = name.replace("`", "``")
    return F.col(f"`{escaped_name}`")


def get_source_column(name: str) -> Column:
    """Refer to a column of source rows.

    Args:
        name: The column's name in the config.

    Returns:
        The column.
    """
    return get_exact_column(normalize_column_name(name))


def parse_id(text: Column) -> Column:
    """Normalize ids, as `ids.normalize_id` does in Python.

    Args:
        text: Trimmed text.

    Returns:
        The text, without the `.0` of an integer that was exported as a float.
    """
    # The cheap test spares nearly every row the regular expression.
    without_fraction = F.regexp_replace(text, INTEGRAL_FLOAT_PATTERN, "$1")
    return F.when(text.endswith(".0"), without_fraction).otherwise(text)


def parse_time(text: Column, pattern: str | None = None) -> Column:
    """Parse times. One without an offset is in the session's time zone.

    Args:
        text: Trimmed text.
        pattern: A Spark datetime pattern. Without one, year-first and epoch times are read.

    Returns:
        A timestamp, or null where the text is invalid or ambiguous, as `03/04/2011` is.
    """
    if pattern:
        return F.try_to_timestamp(text, F.lit(pattern))

    is_iso = text.substr(5, 4).like("-__-")  # the common case needs no regular expression
    with_hyphens = F.regexp_replace(text, YEAR_FIRST_DATE, "$1-$2-$3")
    compact_time = F.try_to_timestamp(F.rpad(text, 14, "0"), F.lit("yyyyMMddHHmmss"))
    number = text.try_cast("decimal(25, 6)")
    microseconds = (
        F.when(number < 1e11, number * 1_000_000)  # seconds
        .when(number < 1e14, number * 1000)  # milliseconds
        .when(number < 1e17, number)
        .otherwise(number / 1000)  # nanoseconds
    )
    return (
        F.when(is_iso, text.try_cast("timestamp"))
        .when(text.rlike(YEAR_FIRST_DATE), with_hyphens.try_cast("timestamp"))
        .when(text.rlike(COMPACT_TIME), compact_time)
        .when(number >= 0, F.timestamp_micros(microseconds.try_cast("long")))
    )
