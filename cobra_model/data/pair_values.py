"""Sparse values for pairs of a query and an item. No cost depends on the catalogue's size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cobra_model.data.ragged import FloatArray, IntArray, decode_pairs, encode_pairs

NO_ITEM = -1  # Pads a row of item indices.


@dataclass(frozen=True)
class PairValues:
    """Several values for each of some pairs.

    Attributes:
        query_count: Q.
        keys: [E] distinct pairs, from `encode_pairs`, in ascending order.
        values: [channels, E] their values.
    """

    query_count: int
    keys: IntArray
    values: FloatArray

    @classmethod
    def from_sums(
        cls, query_count: int, query_indices: IntArray, item_indices: IntArray, values: FloatArray
    ) -> Self:
        """Add up the values of equal pairs.

        Args:
            query_count: Q.
            query_indices: The query of each entry, in any order.
            item_indices: The item of each entry.
            values: [channels, entries] values.

        Returns:
            The sums.
        """
        keys, inverse = np.unique(encode_pairs(query_indices, item_indices), return_inverse=True)
        sums = [np.bincount(inverse, channel, len(keys)) for channel in values]
        return cls(query_count, keys, np.stack(sums, dtype=np.float32))

    def get_values(self, items: IntArray) -> FloatArray:
        """Look up items.

        Args:
            items: [Q, C] item indices, or `NO_ITEM`.

        Returns:
            [channels, Q, C] values, which are 0 for a missing pair.
        """
        if len(self.keys) == 0:
            return np.zeros((len(self.values), *items.shape), np.float32)
        keys = encode_pairs(np.arange(self.query_count)[:, None], items)
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.values.take(indices, axis=1) * (self.keys[indices] == keys)

    def find_keys(self, keys: IntArray) -> IntArray:
        """Locate pairs.

        Args:
            keys: Encoded pairs.

        Returns:
            The index into `self.keys` of each one that is present.
        """
        indices = np.searchsorted(self.keys, keys)
        is_in_range = indices < len(self.keys)
        indices = indices[is_in_range]
        return indices[self.keys[indices] == keys[is_in_range]]

    def select_top_items(self, scores: FloatArray, count: int) -> IntArray:
        """Find each query's best items.

        Args:
            scores: [E] the score of each pair. A pair with a score of 0 is never selected.
            count: The maximum number of items per query.

        Returns:
            [Q, at most count] item indices in no particular order, with `NO_ITEM` as padding.
        """
        query_indices, item_indices = decode_pairs(self.keys)
        lengths = np.bincount(query_indices, minlength=self.query_count)
        is_entry = np.arange(lengths.max()) < lengths[:, None]
        items = np.full(is_entry.shape, NO_ITEM)
        items[is_entry] = np.where(scores > 0, item_indices, NO_ITEM)
        padded_scores = np.zeros(is_entry.shape, np.float32)
        padded_scores[is_entry] = scores
        return np.take_along_axis(items, find_largest_columns(padded_scores, count), axis=1)


def find_largest_columns(scores: FloatArray, count: int) -> IntArray:
    """Find the highest scores of each row, without sorting them.

    Args:
        scores: [Q, C] scores.
        count: The number of columns to return.

    Returns:
        [Q, min(count, C)] column indices.
    """
    if count >= scores.shape[1]:
        return np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
    return np.argpartition(scores, -count, axis=1)[:, -count:]


def merge_item_rows(item_rows: list[IntArray]) -> IntArray:
    """Compute the union of several sets of items for each query.

    Args:
        item_rows: [Q, any] item indices for the same queries, with `NO_ITEM` as padding.

    Returns:
        [Q, C] distinct items in ascending order, after each row's padding.
    """
    items = np.sort(np.hstack(item_rows), axis=1)
    is_duplicate = np.diff(items, axis=1, prepend=NO_ITEM) == 0
    items[is_duplicate] = NO_ITEM
    items.sort(axis=1)
    return items[:, (items != NO_ITEM).any(axis=0)]
