"""Infers `events.time_format` from sample values."""

import datetime as dt
import re
from collections.abc import Collection, Sequence

from cobra_jobs.errors import JobError
from feature_store.sources.times import is_standard_time

MIN_PARSED_SHARE = 0.9  # of the distinct values
SCREENING_VALUE_COUNT = 20
SPREADSHEET_SERIAL_DATE = re.compile(r"[345]\d{4}(\.\d+)?")

# From `strptime` formats to Spark patterns.
DATE_PATTERNS = {
    "%d/%m/%Y": "d/M/yyyy",
    "%d.%m.%Y": "d.M.yyyy",
    "%d-%m-%Y": "d-M-yyyy",
    "%m/%d/%Y": "M/d/yyyy",
    "%m.%d.%Y": "M.d.yyyy",
    "%m-%d-%Y": "M-d-yyyy",
    "%d/%m/%y": "d/M/yy",
    "%m/%d/%y": "M/d/yy",
    "%d.%m.%y": "d.M.yy",
    "%d %b %Y": "d MMM yyyy",
    "%d-%b-%Y": "d-MMM-yyyy",
    "%d %B %Y": "d MMMM yyyy",
    "%b %d, %Y": "MMM d, yyyy",
    "%B %d, %Y": "MMMM d, yyyy",
}
TIME_OF_DAY_PATTERNS = {
    "": "",
    " %H:%M": " H:mm",
    " %H:%M:%S": " H:mm:ss",
    " %I:%M %p": " h:mm a",
    " %I:%M:%S %p": " h:mm:ss a",
}
SPARK_PATTERN_BY_FORMAT = {
    date_format + time_format: date_pattern + time_pattern
    for date_format, date_pattern in DATE_PATTERNS.items()
    for time_format, time_pattern in TIME_OF_DAY_PATTERNS.items()
}


def infer_time_format(column: str, values: Sequence[str]) -> str | None:
    """Find the one Spark pattern that parses nearly every value.

    Args:
        column: The time column's name, for error messages.
        values: Its non-empty sample values.

    Returns:
        The pattern, or None if the times need none.

    Raises:
        JobError: No pattern fits, or several fit equally well.
    """
    if not values:
        raise JobError(f"{column} is empty in the sampled rows. Give another column with --time.")
    distinct_values = set(values)
    if all(SPREADSHEET_SERIAL_DATE.fullmatch(value) for value in distinct_values):
        raise JobError(
            f"{column} has numbers such as {values[0]}, which is how a spreadsheet counts days. "
            "Export the column as dates."
        )
    min_parsed_count = MIN_PARSED_SHARE * len(distinct_values)
    standard_values = [value for value in distinct_values if is_standard_time(value)]
    if len(standard_values) >= min_parsed_count:
        return None

    parsed_count_by_pattern = {
        pattern: _count_parsed(distinct_values, time_format)
        for time_format, pattern in SPARK_PATTERN_BY_FORMAT.items()
        if _count_parsed(values[:SCREENING_VALUE_COUNT], time_format)
    }
    best_count = max(parsed_count_by_pattern.values(), default=0)
    if best_count < min_parsed_count:
        raise JobError(
            f"Cannot read times such as '{values[0]}' in {column}. Give a Spark pattern with "
            "--time-format, or another column with --time."
        )
    best_patterns = [
        pattern for pattern, count in parsed_count_by_pattern.items() if count == best_count
    ]
    if len(best_patterns) > 1:
        choices = " or ".join(f"--time-format '{pattern}'" for pattern in best_patterns)
        raise JobError(
            f"{column} has times such as '{values[0]}', which are ambiguous. Give {choices}."
        )
    return best_patterns[0]


def _count_parsed(values: Collection[str], time_format: str) -> int:
    parsed_count = 0
    for value in values:
        try:
            dt.datetime.strptime(value, time_format)
        except ValueError:
            continue
        parsed_count += 1
    return parsed_count
