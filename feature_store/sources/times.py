"""The forms of time that are read without `events.time_format`. Imports no Spark.

The patterns are valid in both Python and Java, and `expressions.parse_time` parses with them.
"""

import re

YEAR_FIRST_DATE = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
COMPACT_TIME = r"^(19|20)\d\d[01]\d[0-3]\d(\d{6})?$"  # yyyyMMdd or yyyyMMddHHmmss

_TIME_OF_DAY = r"[ T]\d[\d:.]*\s?(Z|UTC|[-+][\d:]+)?"
_EPOCH_TIME = r"\d+(\.\d+)?"
_STANDARD_TIME = re.compile(f"{YEAR_FIRST_DATE}({_TIME_OF_DAY})?|{COMPACT_TIME}|{_EPOCH_TIME}")


def is_standard_time(text: str) -> bool:
    """Test whether a value has the form of a time that needs no pattern.

    Args:
        text: A source value.

    Returns:
        Whether it is a year-first time, or a number of seconds or smaller units since 1970.
    """
    return _STANDARD_TIME.fullmatch(text) is not None
