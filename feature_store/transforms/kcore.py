"""The k-core: the largest set of events in which every user and every item has at least k."""

from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store import schemas

MAX_BROADCAST_IDS = 4_000_000

_DEGREE = "degree"  # the number of an id's events that have not been removed
_IS_PROPAGATED = "is_propagated"  # whether the id's removal has lowered the other side's degrees


@dataclass(frozen=True)
class KCore:
    """A k-core and its size.

    Attributes:
        events: The events of the core.
        user_count: Number of users in the core.
        item_count: Number of items in the core.
        event_count: Number of events in the core.
        input_event_count: Number of events before filtering.
    """

    events: DataFrame
    user_count: int
    item_count: int
    event_count: int
    input_event_count: int


@dataclass(frozen=True)
class _Degrees:
    """The degrees of one side of the graph: all users, or all items."""

    id_column: str
    table: DataFrame
    degree_sum: int
    kept_id_count: int  # ids with a degree of at least k
    kept_event_count: int
    removed_id_count: int
    pending_id_count: int  # removed, but not yet propagated


def compute_k_core(events: DataFrame, k: int) -> KCore:
    """Remove users and items with fewer than `k` events, repeatedly, until none is left.

    Degrees are counted once. Each iteration then subtracts only the events of the ids that were
    just removed, so the events are scanned again, but never shuffled or copied.

    Args:
        events: Events. Repeated pairs of user and item each count.
        k: The minimum number of events.

    Returns:
        The core, which may be empty.
    """
    users = _count_degrees(events, schemas.USER, k)
    items = _count_degrees(events, schemas.ITEM, k)
    input_event_count = users.degree_sum
    while users.pending_id_count or items.pending_id_count:
        if users.pending_id_count:
            items = _subtract_pending_events(items, users, events, k)
            users = _mark_propagated(users, k)
        if items.pending_id_count:
            users = _subtract_pending_events(users, items, events, k)
            items = _mark_propagated(items, k)

    core_events = events
    for side in (users, items):
        if side.removed_id_count:
            removed_ids = _select_ids(side, _is_removed(k), side.removed_id_count)
            core_events = core_events.join(removed_ids, side.id_column, "left_anti")
    return KCore(
        events=core_events,
        user_count=users.kept_id_count,
        item_count=items.kept_id_count,
        event_count=users.kept_event_count,
        input_event_count=input_event_count,
    )


def _is_removed(k: int) -> Column:
    return F.col(_DEGREE) < k


def _is_pending(k: int) -> Column:
    return _is_removed(k) & ~F.col(_IS_PROPAGATED)


def _count_degrees(events: DataFrame, id_column: str, k: int) -> _Degrees:
    table = events.groupBy(id_column).agg(F.count("*").alias(_DEGREE))
    return _summarize_degrees(id_column, table.withColumn(_IS_PROPAGATED, F.lit(False)), k)


def _summarize_degrees(id_column: str, table: DataFrame, k: int) -> _Degrees:
    table = table.localCheckpoint(eager=False)  # keeps the query plan from growing
    is_kept = ~_is_removed(k)
    [totals] = table.agg(
        F.zeroifnull(F.sum(_DEGREE)).alias("degree_sum"),
        F.count_if(is_kept).alias("kept_id_count"),
        F.zeroifnull(F.sum(F.when(is_kept, F.col(_DEGREE)))).alias("kept_event_count"),
        F.count_if(_is_removed(k)).alias("removed_id_count"),
        F.count_if(_is_pending(k)).alias("pending_id_count"),
    ).collect()
    return _Degrees(id_column, table, **totals.asDict())


def _select_ids(side: _Degrees, condition: Column, id_count: int) -> DataFrame:
    ids = side.table.where(condition).select(side.id_column)
    return F.broadcast(ids) if id_count <= MAX_BROADCAST_IDS else ids


def _subtract_pending_events(
    side: _Degrees, other_side: _Degrees, events: DataFrame, k: int
) -> _Degrees:
    """Lower the degrees of `side` by the events of the pending ids of `other_side`."""
    pending_ids = _select_ids(other_side, _is_pending(k), other_side.pending_id_count)
    lost_counts = (
        events.join(pending_ids, other_side.id_column, "left_semi")
        .groupBy(side.id_column)
        .agg(F.count("*").alias("lost_count"))
        .hint("shuffle_hash")
    )
    remaining_degree = F.col(_DEGREE) - F.zeroifnull("lost_count")
    table = side.table.join(lost_counts, side.id_column, "left").select(
        side.id_column, remaining_degree.alias(_DEGREE), _IS_PROPAGATED
    )
    return _summarize_degrees(side.id_column, table, k)


def _mark_propagated(side: _Degrees, k: int) -> _Degrees:
    table = side.table.withColumn(_IS_PROPAGATED, _is_removed(k))
    return replace(side, table=table, pending_id_count=0)
