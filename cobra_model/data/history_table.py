"""Converting a caller's lists of events to a sequence table."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from cobra_model.data.item_ids import Ids, format_id, list_ids
from cobra_model.errors import RequestError


def build_history_table(
    histories: Iterable[Ids],
    times: Sequence[Sequence[int]] | None,
    types: Sequence[Sequence[object]] | None,
    default_time: int,
) -> pa.Table:
    """Build the table that `Recommender.as_table` describes.

    Args:
        histories: Lists of item ids, oldest first.
        times: The time of each event, or `None`.
        types: The type of each event, or `None` for no column `types`.
        default_time: The time of every event if `times` is `None`.

    Returns:
        One row per history.

    Raises:
        RequestError: If a history is not a list, or `times` or `types` has another shape.
    """
    id_lists = []
    for index, history in enumerate(histories):
        item_ids = list_ids(history, f"histories[{index}]")
        id_lists.append([format_id(item_id) for item_id in item_ids])
    if times is None:
        times = [[default_time] * len(item_ids) for item_ids in id_lists]
    else:
        _check_lengths(times, id_lists, "times", "timestamps")
    user_ids = [str(index) for index in range(len(id_lists))]
    table = pa.table(
        {
            "user_id": pa.array(user_ids, pa.string()),
            "items": pa.array(id_lists, pa.list_(pa.string())),
            "times": pa.array(times, pa.list_(pa.int64())),
        }
    )
    if types is None:
        return table
    _check_lengths(types, id_lists, "types", "types")
    type_lists = [[format_id(name) for name in names] for names in types]
    return table.append_column("types", pa.array(type_lists, pa.list_(pa.string())))


def _check_lengths(
    lists: Sequence[Sequence[Any]], histories: Sequence[Sequence[Any]], parameter: str, noun: str
) -> None:
    """Require one value for each event of each history."""
    if len(lists) != len(histories):
        raise RequestError(
            f"`{parameter}` has {len(lists)} lists, but `histories` has {len(histories)}."
        )
    for index, history in enumerate(histories):
        if len(lists[index]) != len(history):
            raise RequestError(
                f"`{parameter}[{index}]` has {len(lists[index])} {noun}, "
                f"but `histories[{index}]` has {len(history)} items."
            )
