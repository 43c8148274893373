"""Detects the delimiter and the header of a CSV file. Imports no Spark."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from feature_store.errors import DataError
from feature_store.settings import Source
from feature_store.sources.columns import (
    MAX_LISTED_CHARACTERS,
    count_matching_columns,
    looks_like_data,
)
from feature_store.sources.decoding import read_lines

DELIMITERS = ",;\t|"
DETECTION_LINE_COUNT = 100
MAX_HEADER_ROW = 20  # the header is among this many non-empty rows

type Row = tuple[str, ...]


class MissingHeaderError(DataError):
    """A CSV file starts with data, and its source does not name the columns."""


@dataclass(frozen=True)
class CsvDialect:
    """How to parse a CSV file.

    Attributes:
        delimiter: The character between values.
        encoding: The text encoding.
        line_terminator: The character that ends a row.
        column_names: The header's cells, or the source's `columns`.
        skipped_rows: The non-empty rows above the data: any titles, then the header.
    """

    delimiter: str
    encoding: str
    line_terminator: str
    column_names: Row
    skipped_rows: tuple[Row, ...]


class _Score(NamedTuple):
    """The evidence for a delimiter and a header row. Earlier fields take precedence."""

    matching_column_count: int
    regular_row_count: int  # rows that have the delimiter's most frequent width
    regular_width: int
    is_full_row: bool  # a title fills few of the columns


def detect_dialect(
    path: str, source: Source, required_columns: Sequence[str] = ()
) -> CsvDialect | None:
    """Detect a dialect from a file's first lines. Call this under `translate_read_errors`.

    The header is the row that names the most required columns. Where that does not decide, the
    delimiter is the one that splits the most rows evenly, and the header is the first full row.

    Args:
        path: A local path or a URI.
        source: The source's settings. Its `separator` and `columns` override detection.
        required_columns: The columns that the file should have, if they are known.

    Returns:
        The dialect, or None if the file has no rows.

    Raises:
        MissingHeaderError: The row in the header's position is data.
    """
    lines = list(itertools.islice(read_lines(path, source.encoding), DETECTION_LINE_COUNT))
    candidates = [
        candidate
        for delimiter in source.separator or DELIMITERS
        for candidate in _list_candidates(lines, delimiter, source, required_columns)
    ]
    if not candidates:
        return None
    score, dialect = max(candidates, key=lambda candidate: candidate[0])
    if source.columns or score.matching_column_count:
        return dialect
    if looks_like_data(dialect.column_names):
        error = MissingHeaderError(
            f"{path} has no header. Add one, or name its columns under `columns`."
        )
        first_row = dialect.delimiter.join(dialect.column_names)
        error.add_note(f"Its first row is: {first_row[:MAX_LISTED_CHARACTERS]}")
        raise error
    return dialect


def parse_rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Split lines into rows.

    Args:
        lines: Consecutive lines of a CSV file.
        delimiter: The character between values.

    Returns:
        The rows that have a value.
    """
    return [tuple(row) for row in csv.reader(lines, delimiter=delimiter) if any(row)]


def _list_candidates(
    lines: Sequence[str], delimiter: str, source: Source, required_columns: Sequence[str]
) -> Iterator[tuple[_Score, CsvDialect]]:
    rows = parse_rows(lines, delimiter)
    if not rows:
        return
    # A CR before an LF is trimmed with the value, so one file may mix LF and CRLF.
    line_terminator = "\r" if lines[0].endswith("\r") else "\n"
    row_count_by_width = Counter(len(row) for row in rows if len(row) > 1)
    regular_row_count, regular_width = max(
        ((count, width) for width, count in row_count_by_width.items()), default=(0, 1)
    )
    if source.columns:
        names = tuple(source.columns)
        matching_count = len(names) if regular_width == len(names) else 0
        score = _Score(matching_count, regular_row_count, regular_width, is_full_row=True)
        yield score, CsvDialect(delimiter, source.encoding, line_terminator, names, ())
        return
    for index, row in enumerate(rows[:MAX_HEADER_ROW]):
        filled_count = len([cell for cell in row if cell.strip()])
        is_full_row = len(row) >= regular_width and filled_count > regular_width / 2
        matching_count = count_matching_columns(row, required_columns)
        score = _Score(matching_count, regular_row_count, regular_width, is_full_row)
        skipped_rows = tuple(rows[: index + 1])
        yield score, CsvDialect(delimiter, source.encoding, line_terminator, row, skipped_rows)
