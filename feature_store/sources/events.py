"""Converts source rows to raw events. Each gets a status, so that every row is accounted for."""

from collections.abc import Collection, Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store import schemas
from feature_store.ids import mentions_user
from feature_store.settings import EventSource
from feature_store.sources.columns import normalize_column_name
from feature_store.sources.expressions import (
    MALFORMED_ROW,
    SOURCE_FILE,
    get_exact_column,
    get_source_column,
    parse_id,
    parse_time,
)
from feature_store.sources.user_sql import CompiledSql, compile_sql

MISSING_USER_VALUES = ("null", "nan", "none", "na", "n/a", r"\n")  # in lower case
MALFORMED_REASON = "the row is malformed"
INVALID_NUMBER_REASON = "events.where needs a number where there is text"

# Temporary columns. Like `SOURCE_FILE`, they cannot collide with a source column.
_EVENT_TIME = "event_time"
_CLASSIFICATION = "row_classification"
_MUST_REPLACE = "must_replace"


def build_raw_events(
    rows: DataFrame,
    source: EventSource,
    excluded_items: Sequence[str],
    extra_columns: Sequence[str] = (),
) -> DataFrame:
    """Parse and classify source rows.

    Args:
        rows: Source rows, from `read_files`.
        source: The `events` section.
        excluded_items: Ids of the items whose rows are filtered.
        extra_columns: Source columns to keep, for custom expectations.

    Returns:
        One raw event for each of `rows`.

    Raises:
        DataError: `events.where` or `events.revenue` is invalid.
    """
    source_columns = sorted(set(rows.columns) - {SOURCE_FILE, MALFORMED_ROW})
    condition = compile_sql(rows, source, "where")
    revenue = compile_sql(condition.rows, source, "revenue")
    user = parse_id(get_source_column(source.user))
    item = parse_id(get_source_column(source.item))
    time = parse_time(get_source_column(source.time), source.time_format)
    classification = _classify_rows(user, item, source, condition, excluded_items)
    classified = revenue.rows.withColumn(_EVENT_TIME, time).withColumn(
        _CLASSIFICATION, classification
    )

    status = F.col(_CLASSIFICATION)[schemas.STATUS]
    row_as_json = F.to_json(F.struct(*[get_exact_column(name) for name in source_columns]))
    source_row = F.when(status == schemas.REJECTED, F.coalesce(MALFORMED_ROW, row_as_json))
    return classified.select(
        user.alias(schemas.USER),
        item.alias(schemas.ITEM),
        F.col(_EVENT_TIME).alias(schemas.TIME),
        F.to_date(_EVENT_TIME).alias(schemas.DAY),
        _parse_type(source).alias(schemas.TYPE),
        _hash_rows(user, item, source, source_columns).alias(schemas.ROW_HASH),
        revenue.value.alias(schemas.REVENUE),
        _collect_extras(extra_columns).alias(schemas.EXTRAS),
        F.col(SOURCE_FILE).alias(schemas.FILE),
        status.alias(schemas.STATUS),
        F.col(_CLASSIFICATION)[schemas.REASON].alias(schemas.REASON),
        source_row.alias(schemas.SOURCE_ROW),
    )


def reapply_settings(raw_events: DataFrame, excluded_items: Sequence[str]) -> DataFrame:
    """Apply `items.exclude` and the session's time zone to raw events that were read earlier.

    A row that was filtered stays filtered, and a time stays the instant that it was parsed as.

    Args:
        raw_events: Raw events.
        excluded_items: Ids of the items whose rows are filtered.

    Returns:
        The same rows, with their day computed again and excluded items filtered.
    """
    # As in `_classify_rows`, these two rejections take precedence over a filter.
    is_unparsed = F.col(schemas.REASON).isin(MALFORMED_REASON, INVALID_NUMBER_REASON)
    is_excluded = F.col(schemas.ITEM).isin(list(excluded_items))
    filtered = _replace_values(
        raw_events,
        is_excluded & ~F.coalesce(is_unparsed, F.lit(False)),
        {schemas.STATUS: schemas.FILTERED, schemas.REASON: None, schemas.SOURCE_ROW: None},
    )
    return filtered.withColumn(schemas.DAY, F.to_date(schemas.TIME))


def erase_users(raw_events: DataFrame, hashed_ids: Collection[str]) -> DataFrame:
    """Blank the rows of erased users, and the rejected rows that mention one.

    Args:
        raw_events: Raw events.
        hashed_ids: The `hash_id` of each erased user.

    Returns:
        The same rows. A blanked row counts as filtered, and keeps only its time and file.
    """
    if not hashed_ids:
        return raw_events
    hash_set = frozenset(hashed_ids)

    def mentions_erased_user(text: str | None) -> bool:
        return text is not None and mentions_user(text, hash_set)

    is_own_row = F.sha2(schemas.USER, 256).isin(sorted(hash_set))
    is_mentioned = F.udf(mentions_erased_user, "boolean", useArrow=False)(schemas.SOURCE_ROW)
    blank_values = {
        schemas.STATUS: schemas.FILTERED,
        schemas.ROW_HASH: 0,
        schemas.USER: None,
        schemas.ITEM: None,
        schemas.TYPE: None,
        schemas.REVENUE: None,
        schemas.EXTRAS: None,
        schemas.REASON: None,
        schemas.SOURCE_ROW: None,
    }
    # Spark sends every row of a DataFrame to a UDF, even under a condition, hence the two parts.
    is_rejected = F.col(schemas.STATUS) == schemas.REJECTED
    readable = _replace_values(raw_events.where(~is_rejected), is_own_row, blank_values)
    rejected = _replace_values(
        raw_events.where(is_rejected), is_own_row | is_mentioned, blank_values
    )
    return readable.unionByName(rejected)


def _classify_rows(
    user: Column,
    item: Column,
    source: EventSource,
    condition: CompiledSql,
    excluded_items: Sequence[str],
) -> Column:
    """Each row's status and rejection reason. The first test that matches decides."""
    if source.time_format:
        time_reason = f"{source.time} does not match events.time_format"
    else:
        time_reason = f"{source.time} is not an ISO or epoch time; set events.time_format"
    is_filtered = ~F.coalesce(condition.value, F.lit(False)) | item.isin(list(excluded_items))
    is_anonymous = user.isNull() | F.lower(user).isin(*MISSING_USER_VALUES)
    return (
        F.when(F.col(MALFORMED_ROW).isNotNull(), _build_status(schemas.REJECTED, MALFORMED_REASON))
        .when(condition.has_invalid_number, _build_status(schemas.REJECTED, INVALID_NUMBER_REASON))
        .when(is_filtered, _build_status(schemas.FILTERED))
        .when(is_anonymous, _build_status(schemas.ANONYMOUS))
        .when(item.isNull(), _build_status(schemas.REJECTED, f"{source.item} is empty"))
        .when(F.col(_EVENT_TIME).isNull(), _build_status(schemas.REJECTED, time_reason))
        .otherwise(_build_status(schemas.KEPT))
    )


def _parse_type(source: EventSource) -> Column:
    """A type is read like an id, so that the ratings 4 and 4.0 are one type."""
    if source.type is None:
        return F.lit(None).cast("string")
    return F.lower(parse_id(get_source_column(source.type)))


def _build_status(status: str, reason: str | None = None) -> Column:
    return F.struct(
        F.lit(status).alias(schemas.STATUS), F.lit(reason).cast("string").alias(schemas.REASON)
    )


def _hash_rows(
    user: Column, item: Column, source: EventSource, source_columns: Sequence[str]
) -> Column:
    """Stored day digests depend on this hash, so it must not change."""
    key_columns = {normalize_column_name(name) for name in (source.user, source.item, source.time)}
    # The hash skips nulls, so the names keep (1, null) apart from (null, 1).
    named_values = [
        F.concat(F.lit(f"{name}="), parse_id(get_exact_column(name)))
        for name in source_columns
        if name not in key_columns
    ]
    return F.xxhash64(user, item, _EVENT_TIME, *named_values)


def _collect_extras(names: Sequence[str]) -> Column:
    extras = F.lit(None)
    if names:
        values = F.array(*[get_source_column(name) for name in names])
        extras = F.map_from_arrays(F.lit(list(names)), values)
    return extras.cast("map<string, string>")


def _replace_values(frame: DataFrame, condition: Column, values: Mapping[str, object]) -> DataFrame:
    """Set columns to constants in the rows where `condition` is true."""
    replacements = {
        name: F.when(F.col(_MUST_REPLACE), F.lit(value)).otherwise(F.col(name))
        for name, value in values.items()
    }
    return frame.withColumn(_MUST_REPLACE, condition).withColumns(replacements).drop(_MUST_REPLACE)
