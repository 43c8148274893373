"""Normalization of ids, and the map from item ids to item indices.

An id is text. The values 101, 101.0, "101", "101.0" and " 101 " are all the id "101", because
a column of integers becomes a column of floats as soon as one value is missing. Leading zeros
are significant: "00123" and "123" are different ids.
"""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cobra_model.data.ragged import IntArray
from cobra_model.errors import RequestError

UNKNOWN_ITEM = -1
INTEGER_AS_FLOAT = re.compile(r"-?\d+\.0")
# Matches at least the ids that `normalize_id` changes, so that Arrow can skip all others.
POSSIBLY_NON_CANONICAL = r"^[^!-~]|[^!-~]$|\.0$"

# Text, numbers or a mix of both, in a Python, NumPy, pandas or Arrow container.
type Ids = Iterable[object]


def format_id(value: object) -> str | None:
    """Convert an id to text. Text is returned unchanged.

    Args:
        value: A Python, NumPy or Arrow scalar.

    Returns:
        The text, in which a whole number has no decimal point; `None` for `None` and NaN.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, pa.Scalar):
        return format_id(value.as_py())
    if value is None:
        return None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating | Decimal):
        if math.isnan(value):
            return None
        if math.isfinite(value) and value == int(value):
            return str(int(value))
    return str(value)


def normalize_id(value: object) -> str | None:
    """Convert an id to its canonical text.

    Args:
        value: A Python, NumPy or Arrow scalar.

    Returns:
        The text without surrounding whitespace, and without ".0" after an integer; `None` for
        `None` and NaN.
    """
    text = format_id(value)
    if text is None:
        return None
    text = text.strip()
    if INTEGER_AS_FLOAT.fullmatch(text):
        return text.removesuffix(".0")
    return text


def normalize_id_column(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Apply `normalize_id` to a column.

    Args:
        column: Ids of any Arrow type.

    Returns:
        A string array.
    """
    distinct_values, inverse = _encode_distinct_values(column)
    return pa.array([normalize_id(value) for value in distinct_values], pa.string()).take(inverse)


def list_ids(ids: Ids, parameter: str) -> list[object]:
    """Copy a caller's collection of ids to a list.

    Args:
        ids: The collection.
        parameter: The name of the caller's parameter, for the error message.

    Returns:
        The ids, with the elements of an Arrow array converted to Python values.

    Raises:
        RequestError: If `ids` is a single id and not a collection.
    """
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise RequestError(f"`{parameter}` must be a list of item ids, but is {ids!r}.")
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids.to_pylist()
    return list(ids)


def _encode_distinct_values(column: pa.Array | pa.ChunkedArray) -> tuple[list[object], IntArray]:
    """Return the distinct values, followed by `None`, and each element's index among them."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    encoded = column.dictionary_encode()
    distinct_values = encoded.dictionary.to_pylist()
    inverse = encoded.indices
    if inverse.null_count > 0:
        inverse = inverse.cast(pa.int64()).fill_null(len(distinct_values))
    return [*distinct_values, None], inverse.to_numpy()


class ItemIdMap:
    """The map from item ids to item indices.

    Attributes:
        ids: [N] the id of each item index.
    """

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        """Create the map.

        Args:
            ids: Distinct ids, which are kept as they are, whether canonical or not.
        """
        if isinstance(ids, pa.ChunkedArray):
            ids = ids.combine_chunks()
        self.ids: pa.Array = ids.cast(pa.string())

    def __len__(self) -> int:
        return len(self.ids)

    def get_indices(self, ids: Ids) -> IntArray:
        """Look up ids. An exact match of the text has priority over a match after normalization.

        Args:
            ids: The ids to look up.

        Returns:
            Each id's item index, or `UNKNOWN_ITEM`.
        """
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            distinct_values, inverse = _encode_distinct_values(ids)
            return self.get_indices(distinct_values)[inverse]
        index_by_id = self._index_by_id
        indices = []
        for value in ids:
            index = index_by_id.get(format_id(value))
            if index is None:
                index = index_by_id.get(normalize_id(value), UNKNOWN_ITEM)
            indices.append(index)
        return np.array(indices, dtype=np.int64)

    @cached_property
    def _index_by_id(self) -> dict[str | None, int]:
        """Each item's index by its stored id, and by its canonical id unless that is taken."""
        ids = self.ids.to_pylist()
        index_by_id = {item_id: index for index, item_id in enumerate(ids)}
        may_differ = pc.match_substring_regex(self.ids, POSSIBLY_NON_CANONICAL)
        for index in pc.indices_nonzero(may_differ).to_pylist():
            index_by_id.setdefault(normalize_id(ids[index]), index)
        return index_by_id
