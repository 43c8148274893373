"""Finds a source file's layout, and checks that it can be decoded. Imports no Spark."""

import csv
import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from feature_store.settings import Source
from feature_store.sources.columns import require_columns
from feature_store.sources.csv_dialect import CsvDialect, detect_dialect
from feature_store.sources.decoding import (
    build_damaged_file_error,
    read_lines,
    translate_read_errors,
)
from feature_store.sources.files import SourceFile


@dataclass(frozen=True)
class JsonLayout:
    """A JSON Lines file. Spark infers one schema for all of them."""


@dataclass(frozen=True)
class ParquetLayout:
    """A Parquet file.

    Attributes:
        schema: Its schema, without metadata.
    """

    schema: pa.Schema


@dataclass(frozen=True)
class DeltaLayout:
    """One version of a Delta table.

    Attributes:
        path: The table's path.
        version: The version to read, or None for the latest.
    """

    path: str
    version: int | None


# Files with equal layouts are read in one scan.
type FileLayout = CsvDialect | JsonLayout | ParquetLayout | DeltaLayout


def inspect_file(
    file: SourceFile, source: Source, required_columns: Sequence[str]
) -> FileLayout | None:
    """Find out how Spark should read a file.

    A text file is read to its end, because Spark would silently replace bytes that it cannot
    decode, and would take everything after an unclosed quote for one value.

    Args:
        file: The file.
        source: The settings of its source.
        required_columns: The columns that it must have. For JSON and Delta, `read_files` checks
            them instead.

    Returns:
        The file's layout, or None if it is empty.

    Raises:
        DataError: The file is damaged or lacks a column. The message quotes none of its values.
        SetupError: The storage failed.
    """
    with translate_read_errors(file.path):
        match file.format:
            case "delta":
                return DeltaLayout(file.path, file.delta_version)
            case "parquet":
                return _inspect_parquet(file.path, required_columns)
            case "json":
                return _inspect_json(file.path)
            case "csv":
                return _inspect_csv(file.path, source, required_columns)


def _inspect_parquet(path: str, required_columns: Sequence[str]) -> ParquetLayout:
    with fsspec.open(path) as file:
        schema = pq.read_schema(file).remove_metadata()
    require_columns(path, schema.names, required_columns)
    return ParquetLayout(schema)


def _inspect_json(path: str) -> JsonLayout | None:
    record_count = sum(1 for line in read_lines(path) if not line.isspace())
    return JsonLayout() if record_count else None


def _inspect_csv(path: str, source: Source, required_columns: Sequence[str]) -> CsvDialect | None:
    dialect = detect_dialect(path, source, required_columns)
    if dialect is None:
        return None
    require_columns(path, dialect.column_names, required_columns)

    # An unclosed quote absorbs the sentinel, which is otherwise a row of its own.
    sentinel = "end"
    lines = itertools.chain(read_lines(path, source.encoding), [sentinel])
    [last_row] = deque(csv.reader(lines, delimiter=dialect.delimiter), maxlen=1)
    if last_row != [sentinel]:
        raise build_damaged_file_error(path, "a quote is opened and never closed")
    return dialect
