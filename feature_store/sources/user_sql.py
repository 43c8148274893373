"""Compiles the SQL of `events.where` and `events.revenue` against columns of text.

Left as text, `0.85 > 0` would be an error and `10 > 9` false. So a column is cast to a number if
the SQL combines it with one, or if its values are numbers.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store.errors import DataError
from feature_store.settings import EventSource
from feature_store.sources.columns import normalize_column_name
from feature_store.sources.expressions import get_source_column, parse_id

NUMBER_PATTERN = r"^[-+]?(0|[1-9]\d*)?(\.\d+)?([eE][-+]?\d+)?$"
SQL_TOKEN = re.compile(
    r"""
    '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*"       # string literals, matched only to skip them
    | `(?P<quoted_name>[^`]+)`
    | \b(?P<name>[^\W\d]\w*)\b(?!\s*\()         # an identifier that is not a function
    """,
    re.VERBOSE,
)
NUMERIC_OPERATION = re.compile(
    r"\s*(?:[<>=!]+|[-+*/]|(?:NOT\s+)?(?:BETWEEN|IN\s*\())\s*-?\.?\d", re.IGNORECASE
)

type SettingName = Literal["where", "revenue"]


@dataclass(frozen=True)
class CompiledSql:
    """A setting's SQL, ready to be evaluated.

    Attributes:
        rows: The source rows, with a typed copy of each column that the SQL reads.
        value: The value of the SQL over `rows`.
        has_invalid_number: Whether a row has text where the SQL needs a number.
    """

    rows: DataFrame
    value: Column
    has_invalid_number: Column


@dataclass(frozen=True)
class _ColumnReference:
    name: str  # normalized
    start: int
    end: int


def compile_sql(rows: DataFrame, source: EventSource, setting: SettingName) -> CompiledSql:
    """Compile one SQL setting. Inferring the types of its columns can run a Spark job.

    Args:
        rows: Source rows, from `read_files`.
        source: The `events` section.
        setting: `where`, which gives a boolean and defaults to true, or `revenue`, which gives a
            double and defaults to null.

    Returns:
        The compiled SQL.

    Raises:
        DataError: The SQL is invalid, or names an unknown column.
    """
    sql = (source.where or "true") if setting == "where" else (source.revenue or "null")
    references = _find_column_references(sql, rows.columns)
    id_columns = {normalize_column_name(source.user), normalize_column_name(source.item)}
    referenced_columns = {reference.name for reference in references}
    numeric_columns = {
        reference.name for reference in references if NUMERIC_OPERATION.match(sql, reference.end)
    }
    undecided_columns = referenced_columns - numeric_columns - id_columns
    numeric_columns |= _infer_numeric_columns(rows, undecided_columns, setting)

    has_invalid_number = F.lit(False)
    for name in sorted(referenced_columns):
        text = get_source_column(name)
        typed_value = parse_id(text) if name in id_columns else text
        if name in numeric_columns:
            typed_value = typed_value.try_cast("decimal(38, 0)" if name in id_columns else "double")
            has_invalid_number |= text.isNotNull() & typed_value.isNull()
        rows = rows.withColumn(f"{setting}_{name}", typed_value)

    typed_sql = sql
    for reference in reversed(references):
        typed_name = f"`{setting}_{reference.name}`"
        typed_sql = typed_sql[: reference.start] + typed_name + typed_sql[reference.end :]
    try:
        value = _analyze_expression(rows, typed_sql, setting)
    except AnalysisException as error:
        raise _build_sql_error(error, sql, setting) from error
    return CompiledSql(rows, value, has_invalid_number)


def _find_column_references(sql: str, columns: Collection[str]) -> list[_ColumnReference]:
    references = []
    for token in SQL_TOKEN.finditer(sql):
        name = normalize_column_name(token["quoted_name"] or token["name"] or "")
        if name in columns:
            references.append(_ColumnReference(name, token.start(), token.end()))
    return references


def _infer_numeric_columns(rows: DataFrame, columns: set[str], setting: SettingName) -> set[str]:
    if not columns:
        return set()
    # In an amount of money, one stray word must not turn the whole column into text.
    aggregate = F.some if setting == "revenue" else F.every
    tests = [
        aggregate(get_source_column(name).rlike(NUMBER_PATTERN)).alias(name) for name in columns
    ]
    [is_numeric] = rows.agg(*tests).collect()
    return {name for name in columns if is_numeric[name]}


def _analyze_expression(rows: DataFrame, sql: str, setting: SettingName) -> Column:
    """Building a DataFrame makes Spark check the expression, without running a job."""
    value = F.expr(sql)
    if setting == "where":
        rows.where(value)
        return value
    value = value.try_cast("double")
    rows.where(value.isNull())
    return value


def _build_sql_error(error: AnalysisException, sql: str, setting: SettingName) -> DataError:
    """Spark's message suggests other columns, whose names could be a data row: it is a note."""
    data_error = DataError(
        f"events.{setting}: cannot apply '{sql}'. Spark reported {error.getCondition()}."
    )
    data_error.add_note(error.getMessage().replace(f"{setting}_", ""))
    return data_error
