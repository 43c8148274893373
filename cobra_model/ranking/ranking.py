"""Top-K lists."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from cobra_model.data.item_ids import ItemIdMap
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray
from cobra_model.retrieval.candidates import Source, SourceArray


class Ranking(NamedTuple):
    """One list per query, best first.

    Attributes:
        items: [Q, K] item indices. A short list ends with `NO_ITEM`.
        scores: [Q, K] non-increasing scores.
        sources: [Q, K] each item's `Source`.
        id_scores: [Q, K] for `Source.CASCADE`, the total score of the item's semantic ID.
    """

    items: IntArray
    scores: FloatArray
    sources: SourceArray
    id_scores: FloatArray

    @classmethod
    def create_empty(cls, query_count: int, k: int) -> Self:
        """Create lists that have only padding.

        Args:
            query_count: Q.
            k: K.

        Returns:
            The lists.
        """
        shape = (query_count, k)
        return cls(
            items=np.full(shape, NO_ITEM),
            scores=np.zeros(shape, np.float32),
            sources=np.full(shape, Source.TRENDING, np.int8),
            id_scores=np.zeros(shape, np.float32),
        )

    @classmethod
    def concatenate(cls, rankings: Sequence[Self]) -> Self:
        """Stack the lists of several batches.

        Args:
            rankings: At least one ranking, all with the same K.

        Returns:
            Their rows, in order.
        """
        return cls._make(np.concatenate(arrays) for arrays in zip(*rankings, strict=True))

    def set_rows(self, query_indices: IntArray | slice, rows: Self) -> None:
        """Overwrite some lists in place.

        Args:
            query_indices: The lists to overwrite.
            rows: Their new content.
        """
        for array, values in zip(self._get_arrays(), rows._get_arrays(), strict=True):
            array[query_indices] = values

    def get_rows(self, query_indices: IntArray) -> Self:
        """Copy some lists.

        Args:
            query_indices: The lists to copy.

        Returns:
            Their rows.
        """
        return type(self)._make(array[query_indices] for array in self._get_arrays())

    def pad_to(self, k: int) -> Self:
        """Lengthen the lists with padding.

        Args:
            k: The new K, which is at least the current one.

        Returns:
            New lists.
        """
        query_count, length = self.items.shape
        return self.append_columns(self.create_empty(query_count, k - length))

    def append_columns(self, other: Self) -> Self:
        """Put two lists for each query side by side.

        Args:
            other: Lists for the same queries.

        Returns:
            Their columns after these, with any padding and duplicates.
        """
        pairs = zip(self._get_arrays(), other._get_arrays(), strict=True)
        return type(self)._make(np.hstack(arrays) for arrays in pairs)

    def drop_entries(self, is_dropped: BoolArray, k: int) -> Self:
        """Remove entries, and move the later ones up.

        Args:
            is_dropped: A mask of the shape of `items`.
            k: The new K, which is at most the current one.

        Returns:
            New lists. A score is lowered where it would exceed an earlier one.
        """
        columns = np.argsort(is_dropped, axis=1, kind="stable")[:, :k]
        kept = type(self)._make(
            np.take_along_axis(array, columns, axis=1) for array in self._get_arrays()
        )
        is_padding = np.take_along_axis(is_dropped, columns, axis=1)
        kept.items[is_padding] = NO_ITEM
        kept.scores[is_padding] = 0
        return kept._replace(scores=np.minimum.accumulate(kept.scores, axis=1))

    def _get_arrays(self) -> list[np.ndarray]:
        """Return the fields as arrays. Iterating over the tuple can type them as `object`."""
        return list(self._asdict().values())

    def to_table(self, user_ids: pa.Array | pa.ChunkedArray, id_map: ItemIdMap) -> pa.Table:
        """Convert the lists to rows, without the padding.

        Args:
            user_ids: [Q] the id of each query.
            id_map: The catalogue's ids.

        Returns:
            The columns `user_id`, `rank` (from 1), `item_id` and `score`.
        """
        query_indices, columns = np.nonzero(self.items != NO_ITEM)
        return pa.table(
            {
                "user_id": user_ids.take(query_indices),
                "rank": (columns + 1).astype(np.int32),
                "item_id": id_map.ids.take(self.items[query_indices, columns]),
                "score": self.scores[query_indices, columns],
            }
        )
