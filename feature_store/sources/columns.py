"""Matches the config's column names to those of a file. Imports no Spark."""

import re
from collections.abc import Sequence

from feature_store.errors import DataError
from feature_store.sources.times import is_standard_time

MAX_LISTED_CHARACTERS = 500
_NUMBER_DATE_OR_EMAIL = re.compile(r"[-+]?\d[\d.:/TZ+ -]*|\S+@\S+")


def normalize_column_name(name: str) -> str:
    """Normalize a name, so that `Customer ID`, `customer_id` and `CustomerID` are one column.

    Args:
        name: A column name from a file or from the config.

    Returns:
        The name in lower case, without whitespace and underscores.
    """
    return re.sub(r"[\s_]", "", name).casefold()


def count_matching_columns(names: Sequence[str], required_columns: Sequence[str]) -> int:
    """Count the required columns that a row of names has.

    Args:
        names: The cells of a possible header.
        required_columns: The config's column names.

    Returns:
        The number of distinct required columns among `names`.
    """
    present = {normalize_column_name(name) for name in names}
    required = {normalize_column_name(name) for name in required_columns}
    return len(present & required)


def looks_like_data(row: Sequence[str]) -> bool:
    """Test whether a row has a cell that is unlikely to be a column name.

    Args:
        row: The cells of a possible header.

    Returns:
        Whether any cell is a number, a time or an e-mail address.
    """
    cells = [cell.strip() for cell in row]
    return any(is_standard_time(cell) or _NUMBER_DATE_OR_EMAIL.fullmatch(cell) for cell in cells)


def require_columns(path: str, names: Sequence[str], required_columns: Sequence[str]) -> None:
    """Check that a file has each required column exactly once.

    Args:
        path: The file's path, for the error message.
        names: What the file has in place of column names. In any format, these can be the values
            of a data row that was mistaken for a header.
        required_columns: The config's column names.

    Raises:
        DataError: A column is missing or repeated. The message lists `names` only if they are
            certainly a header; otherwise a note does.
    """
    normalized_names = [normalize_column_name(name) for name in names]
    for required_column in required_columns:
        count = normalized_names.count(normalize_column_name(required_column))
        if count == 1:
            continue
        quantity = "more than one" if count else "no"
        problem = f"{path} has {quantity} column '{required_column}'."
        listed_names = ", ".join(names)[:MAX_LISTED_CHARACTERS]
        remedy = "Correct the name in the config, or the file."
        if _is_certainly_header(names, required_columns):
            raise DataError(f"{problem} Its columns are: {listed_names}. {remedy}")
        error = DataError(f"{problem} {remedy} If it has no header, name its `columns`.")
        error.add_note(f"These were read as its column names: {listed_names}")
        raise error


def _is_certainly_header(names: Sequence[str], required_columns: Sequence[str]) -> bool:
    """One match is not enough, since a data row can hold a word such as `item`."""
    return count_matching_columns(names, required_columns) >= 2 and not looks_like_data(names)
