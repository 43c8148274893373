"""Reads the first rows of a file whose columns are not known yet. Imports no Spark."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from feature_store.settings import Source
from feature_store.sources.csv_dialect import detect_dialect, parse_rows
from feature_store.sources.decoding import read_lines, translate_read_errors
from feature_store.sources.files import SourceFile
from feature_store.sources.records import parse_record

SAMPLE_ROW_COUNT = 2000
EMPTY_VALUES: tuple[object, ...] = (None, "", [], {})

type Record = Mapping[str, object]


@dataclass(frozen=True)
class Sample:
    """The first rows of a file, by column.

    Attributes:
        values_by_column: The non-empty values of each column. Empty if the file has no rows.
        delimiter: The delimiter, if the file is CSV.
    """

    values_by_column: dict[str, list[str]]
    delimiter: str | None = None


def read_sample(file: SourceFile, source: Source) -> Sample:
    """Read up to `SAMPLE_ROW_COUNT` rows of a file.

    Args:
        file: The file.
        source: The settings of its source.

    Returns:
        The values as text.

    Raises:
        DataError: The file is damaged, is in another encoding, or has no header.
        SetupError: The storage failed.
    """
    with translate_read_errors(file.path):
        match file.format:
            case "csv":
                return _sample_csv(file.path, source)
            case "json":
                records = _read_json_records(file.path)
            case "delta":
                records = _read_delta_records(file)
            case "parquet":
                records = _read_parquet_records(file.path)
    return Sample(_group_by_column(records))


def _sample_csv(path: str, source: Source) -> Sample:
    dialect = detect_dialect(path, source)
    if dialect is None:
        return Sample({})
    lines = list(itertools.islice(read_lines(path, source.encoding), SAMPLE_ROW_COUNT))
    rows = parse_rows(lines, dialect.delimiter)[len(dialect.skipped_rows) :]
    records = [
        {name.strip(): cell.strip() for name, cell in zip(dialect.column_names, row, strict=False)}
        for row in rows
    ]
    return Sample(_group_by_column(records), dialect.delimiter)


def _read_json_records(path: str) -> list[Record]:
    lines = itertools.islice(read_lines(path), SAMPLE_ROW_COUNT)
    records = [parse_record(line) for line in lines]
    return [record for record in records if record is not None]


def _read_delta_records(file: SourceFile) -> list[Record]:
    for batch in DeltaTable(file.path, version=file.delta_version).scan():
        return pa.record_batch(batch).slice(0, SAMPLE_ROW_COUNT).to_pylist()
    return []


def _read_parquet_records(path: str) -> list[Record]:
    with fsspec.open(path) as file:
        for batch in pq.ParquetFile(file).iter_batches(SAMPLE_ROW_COUNT):
            return batch.to_pylist()
    return []


def _group_by_column(records: Sequence[Record]) -> dict[str, list[str]]:
    values_by_column: dict[str, list[str]] = {}
    for record in records:
        for name, value in record.items():
            if not name:
                continue
            values = values_by_column.setdefault(name, [])
            if value not in EMPTY_VALUES:
                values.append(str(value))
    return values_by_column
