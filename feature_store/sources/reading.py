"""Reads files of any format into one DataFrame of text, so that no inferred type alters an id."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession, types
from pyspark.sql import functions as F

from feature_store.errors import DataError, SetupError
from feature_store.sources.columns import normalize_column_name, require_columns
from feature_store.sources.csv_dialect import CsvDialect
from feature_store.sources.decoding import build_damaged_file_error, verify_parquet_pages
from feature_store.sources.expressions import MALFORMED_ROW, SOURCE_FILE, get_exact_column
from feature_store.sources.inspection import DeltaLayout, FileLayout, JsonLayout, ParquetLayout
from feature_store.storage.spark_errors import SparkFailure, classify_spark_error
from feature_store.storage.spark_tables import to_literal_glob, to_spark_uri

# From Spark's URIs to the paths of `find_files`.
URI_PREFIX_REPLACEMENTS = {"file://": "", "s3a://": "s3://"}
UNSUPPORTED_TYPE_CONDITION = "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH"


def read_files(
    spark: SparkSession,
    layouts: Mapping[str, FileLayout | None],
    required_columns: Sequence[str],
) -> DataFrame:
    """Read source files. Call this, and run its result, under `translate_spark_errors`.

    Args:
        spark: The session.
        layouts: The result of `inspect_file` for each path.
        required_columns: The columns that every file must have.

    Returns:
        The non-empty rows. Each source column has its normalized name and holds trimmed text or
        null. There are two more columns, `SOURCE_FILE` and `MALFORMED_ROW`.

    Raises:
        DataError: Every file is empty, or a required column is missing.
    """
    paths_by_layout = defaultdict(list)
    for path, layout in layouts.items():
        if layout is not None:
            paths_by_layout[layout].append(path)
    if not paths_by_layout:
        raise DataError(f"{next(iter(layouts))} is empty. Point the config at a file with rows.")

    frames = []
    for layout, paths in paths_by_layout.items():
        frame = _scan_files(spark, layout, paths)
        names = [name for name in frame.columns if name != MALFORMED_ROW]
        require_columns(paths[0], names, required_columns)
        frames.append(_normalize_columns(frame, _get_source_path(layout)))
    rows = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
    cells = [get_exact_column(name) for name in rows.columns if name != SOURCE_FILE]
    return rows.where(F.coalesce(*cells).isNotNull())


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Translate the failures of Spark jobs that read source files. Others pass through.

    Spark's messages quote source values, so only the error condition is reported, and the
    message's parameters go in a note.

    Raises:
        DataError: A file is damaged, or a setting cannot be applied to a value.
        SetupError: The storage failed while a file was read.
    """
    try:
        yield
    except (CapturedException, Py4JJavaError) as error:
        failure = classify_spark_error(error)
        if failure.unreadable_uri:
            raise _diagnose_read_failure(failure.unreadable_uri, failure) from error
        if not failure.is_input_error:
            raise
        data_error = DataError(
            f"Cannot read the sources: Spark reported {failure.condition}. Check the files, "
            "events.where, events.revenue and events.time_format."
        )
        data_error.add_note(f"Spark's details: {failure.parameters}")
        raise data_error from error


def _diagnose_read_failure(uri: str, failure: SparkFailure) -> Exception:
    """Spark gives one condition to a corrupt page and to a storage fault, so decode the file.

    That is needed only for Parquet, since `inspect_file` has decoded every text file.
    """
    path = unquote(uri)
    for prefix, replacement in URI_PREFIX_REPLACEMENTS.items():
        path = path.replace(prefix, replacement)
    if failure.condition == UNSUPPORTED_TYPE_CONDITION:
        return build_damaged_file_error(path, "Spark does not support the type of a column")
    try:
        verify_parquet_pages(path)
    except (DataError, SetupError) as error:
        return error
    return SetupError(
        f"Spark could not read {path} ({failure.condition}), although the file is intact. "
        "Check the storage, and run again."
    )


def _scan_files(spark: SparkSession, layout: FileLayout, paths: Sequence[str]) -> DataFrame:
    globs = [to_literal_glob(path) for path in paths]
    reader = spark.read.option("columnNameOfCorruptRecord", MALFORMED_ROW)
    match layout:
        case CsvDialect():
            return _scan_csv(reader, layout, globs)
        case ParquetLayout(schema):
            return _restore_nanosecond_times(reader.parquet(*globs), schema)
        case DeltaLayout(path, version):
            return reader.load(to_spark_uri(path), format="delta", versionAsOf=version)
        case JsonLayout():
            # With these escapes, Spark also reads the Python literals of Amazon's 2014 metadata.
            return reader.json(
                globs, primitivesAsString=True, allowBackslashEscapingAnyCharacter=True
            )


def _scan_csv(reader: DataFrameReader, dialect: CsvDialect, globs: list[str]) -> DataFrame:
    names = _build_positional_names(len(dialect.column_names))
    fields = [types.StructField(name, types.StringType()) for name in [*names, MALFORMED_ROW]]
    frame = reader.csv(
        globs,
        schema=types.StructType(fields),
        sep=dialect.delimiter,
        encoding=dialect.encoding,
        lineSep=dialect.line_terminator,
        multiLine=True,
        escape='"',
        ignoreTrailingWhiteSpace=True,
    )
    data_rows = frame.where(~_is_skipped_row(names, dialect))
    return data_rows.toDF(*dialect.column_names, MALFORMED_ROW)


def _is_skipped_row(names: Sequence[str], dialect: CsvDialect) -> Column:
    """Match titles and headers by their text without whitespace, since rows have no numbers."""
    row_text = F.translate(F.concat_ws("", *names), "\ufeff \t\r\n", "")
    skipped_texts = ["".join(row[: len(names)]) for row in dialect.skipped_rows]
    return row_text.isin([re.sub("[ \t\r\n]", "", text) for text in skipped_texts])


def _restore_nanosecond_times(frame: DataFrame, schema: pa.Schema) -> DataFrame:
    """Spark reads nanosecond timestamps as integers, which lose whether they had a time zone."""
    for field in schema:
        if not pa.types.is_timestamp(field.type):
            continue
        if frame.schema[field.name].dataType != types.LongType():
            continue
        microseconds = F.call_function("div", get_exact_column(field.name), F.lit(1000))
        if field.type.tz:
            time = F.timestamp_micros(microseconds)
        else:
            epoch = F.lit("1970-01-01").cast("timestamp_ntz")
            time = F.timestamp_add("MICROSECOND", microseconds, epoch)
        frame = frame.withColumn(field.name, time)
    return frame


def _get_source_path(layout: FileLayout) -> Column:
    """Each row's file, spelled as `find_files` spells it."""
    if isinstance(layout, DeltaLayout):
        return F.lit(layout.path)
    uri = F.input_file_name()
    decoded_uri = F.url_decode(F.replace(uri, F.lit("+"), F.lit("%2B")))  # a plus is not a space
    path = F.when(uri.contains("%"), decoded_uri).otherwise(uri)
    for prefix, replacement in URI_PREFIX_REPLACEMENTS.items():
        path = F.replace(path, F.lit(prefix), F.lit(replacement))
    return path


def _normalize_columns(frame: DataFrame, source_path: Column) -> DataFrame:
    # Columns are addressed by position, because a file may repeat a name or leave one blank.
    positional_names = _build_positional_names(len(frame.columns))
    columns = {MALFORMED_ROW: F.lit(None).cast("string"), SOURCE_FILE: source_path}
    for positional_name, field in zip(positional_names, frame.schema.fields, strict=True):
        name = normalize_column_name(field.name)
        if field.name == MALFORMED_ROW:
            name = MALFORMED_ROW
        elif not name or name in columns:
            name = f"column_{positional_name}"
        columns[name] = _convert_to_text(F.col(positional_name), field.dataType)
    renamed_columns = [column.alias(name) for name, column in columns.items()]
    return frame.toDF(*positional_names).select(*renamed_columns)


def _convert_to_text(value: Column, data_type: types.DataType) -> Column:
    if isinstance(data_type, types.ArrayType):
        if isinstance(data_type.elementType, types.ArrayType):
            value = F.array_distinct(F.flatten(value))
        value = F.array_join(value.cast("array<string>"), ", ")
    elif isinstance(data_type, types.FractionalType):
        integer = value.try_cast("decimal(38, 0)")  # 15117000.0 must not become 1.5117E7
        value = F.when(value == integer, integer.cast("string")).otherwise(value.cast("string"))
    return F.nullif(F.trim(value.cast("string")), F.lit(""))


def _build_positional_names(count: int) -> list[str]:
    return [f"c{index}" for index in range(count)]
