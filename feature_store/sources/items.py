"""Converts source rows to a snapshot of the catalogue."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store import schemas
from feature_store.errors import DataError
from feature_store.settings import ItemSource
from feature_store.sources.expressions import (
    MALFORMED_ROW,
    SOURCE_FILE,
    get_source_column,
    parse_id,
    parse_time,
)

MAX_FIELD_LENGTH = 1000  # characters; the text encoders read fewer
MAX_SAMPLE_LENGTH = 200
UNAVAILABLE_PATTERN = (
    r"^(false|f|no|n|off|inactive|unavailable|discontinued|(out.?of.?stock|sold.?out))$"
)


def build_catalogue(rows: DataFrame, source: ItemSource, max_malformed_share: float) -> DataFrame:
    """Build one description for each item.

    Args:
        rows: Source rows, from `read_files`.
        source: The `items` section.
        max_malformed_share: The share of rows that may be malformed. One row always may.

    Returns:
        A row for each item that is not excluded. Of rows that share an id, the one with the
        longest text is kept.

    Raises:
        DataError: Too many rows are malformed.
    """
    _require_well_formed_rows(rows, max_malformed_share)
    item = parse_id(get_source_column(source.id))
    fields = _collect_texts(source.text)
    launch_text = _get_optional_column(source.launched)
    launch_time = parse_time(launch_text)
    # Structs compare field by field, so the maximum has the longest text.
    description = F.struct(
        F.length(F.array_join(fields, "")).alias("text_length"),
        fields.alias(schemas.FIELDS),
        _collect_texts(source.attributes).alias(schemas.ATTRIBUTES),
        _parse_vector(_get_optional_column(source.embedding)).alias(schemas.EMBEDDING),
        _parse_availability(_get_optional_column(source.available)).alias(schemas.AVAILABLE),
        F.to_date(launch_time).alias(schemas.LAUNCHED),
        (launch_text.isNotNull() & launch_time.isNull()).alias(schemas.INVALID_LAUNCH_DATE),
    )
    return (
        rows.where(item.isNotNull() & ~item.isin(source.exclude))
        .groupBy(item.alias(schemas.ITEM))
        .agg(F.max(description).alias("description"))
        .select(schemas.ITEM, "description.*")
        .drop("text_length")
    )


def _get_optional_column(name: str | None) -> Column:
    return get_source_column(name) if name else F.lit(None).cast("string")


def _collect_texts(names: Sequence[str]) -> Column:
    texts = [F.coalesce(get_source_column(name), F.lit("")) for name in names]
    return F.array(*[text.substr(1, MAX_FIELD_LENGTH) for text in texts]).cast("array<string>")


def _parse_vector(text: Column) -> Column:
    elements = F.split(F.btrim(text, F.lit("[]() ")), r"[,;\s]+")
    return F.transform(elements, lambda element: element.try_cast("float"))


def _parse_availability(text: Column) -> Column:
    is_unavailable = F.lower(text).rlike(UNAVAILABLE_PATTERN) | (text.try_cast("double") <= 0)
    return ~F.coalesce(is_unavailable, F.lit(False))


def _require_well_formed_rows(rows: DataFrame, max_malformed_share: float) -> None:
    # The hash makes Spark parse every column: it finds malformed rows only in what it parses.
    [totals] = rows.agg(
        F.count("*").alias("row_count"),
        F.count(MALFORMED_ROW).alias("malformed_count"),
        F.max(F.struct(MALFORMED_ROW, SOURCE_FILE, F.xxhash64("*"))).alias("sample"),
    ).collect()
    if totals.malformed_count <= max(1, max_malformed_share * totals.row_count):
        return
    error = DataError(
        f"{totals.malformed_count:,} of the catalogue's {totals.row_count:,} rows are malformed, "
        f"expected at most {max_malformed_share:.0%} (checks.max_rejected). Check the quotes and "
        f"delimiters in {totals.sample[SOURCE_FILE]}."
    )
    error.add_note(f"For example: {totals.sample[MALFORMED_ROW][:MAX_SAMPLE_LENGTH]!r}")
    raise error
