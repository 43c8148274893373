"""One set of items per query, such as its targets or its exclusions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cobra_model.data.item_ids import UNKNOWN_ITEM, ItemIdMap
from cobra_model.data.ragged import BoolArray, IntArray, expand_ranges


@dataclass(frozen=True)
class ItemSets:
    """Pairs of a query and an item.

    Attributes:
        query_indices: The query of each pair, in ascending order.
        item_indices: The item of each pair.
    """

    query_indices: IntArray
    item_indices: IntArray

    @classmethod
    def from_column(cls, column: pa.ChunkedArray, id_map: ItemIdMap) -> Self:
        """Flatten a column of lists of item ids.

        Args:
            column: One list per query.
            id_map: The catalogue's ids. Any other id becomes `UNKNOWN_ITEM`.

        Returns:
            One pair per id, in the order of the column.
        """
        lists = column.combine_chunks()
        query_indices = pc.list_parent_indices(lists).to_numpy().astype(np.int64)
        return cls(query_indices, id_map.get_indices(lists.flatten()))

    def __len__(self) -> int:
        return len(self.item_indices)

    def __getitem__(self, selection: BoolArray | slice) -> Self:
        return type(self)(self.query_indices[selection], self.item_indices[selection])

    def drop_unknown(self) -> Self:
        """Return the pairs whose item is in the catalogue."""
        return self[self.item_indices != UNKNOWN_ITEM]

    def union(self, other: Self) -> Self:
        """Merge two collections of sets, query by query.

        Args:
            other: Sets for the same queries.

        Returns:
            The pairs of both. Duplicates are kept.
        """
        query_indices = np.concatenate([self.query_indices, other.query_indices])
        item_indices = np.concatenate([self.item_indices, other.item_indices])
        order = np.argsort(query_indices, kind="stable")
        return type(self)(query_indices[order], item_indices[order])

    def get_items(self, query_index: int) -> IntArray:
        """Return one query's items.

        Args:
            query_index: The query.

        Returns:
            Its item indices.
        """
        start, stop = np.searchsorted(self.query_indices, [query_index, query_index + 1])
        return self.item_indices[start:stop]

    def select_queries(self, query_indices: IntArray) -> Self:
        """Select the sets of some queries.

        Args:
            query_indices: The queries to keep.

        Returns:
            Their sets, renumbered by position in `query_indices`.
        """
        if len(self) == 0:
            return self
        starts = np.searchsorted(self.query_indices, query_indices)
        stops = np.searchsorted(self.query_indices, query_indices + 1)
        new_query_indices, pair_indices = expand_ranges(starts, stops)
        return type(self)(new_query_indices, self.item_indices[pair_indices])

    def contains(self, items: IntArray) -> BoolArray:
        """Test items for membership in their query's set. The sets must hold no unknown item.

        Args:
            items: [Q, ...] item indices, or -1 for padding.

        Returns:
            A mask of the shape of `items`, which is false for padding.
        """
        members, member_indices = np.unique(self.item_indices, return_inverse=True)
        # Column 0 is for non-members. The extra last element sends the index -1 there too.
        max_item = max(items.max(initial=0), members.max(initial=0))
        column_by_item = np.zeros(max_item + 2, np.int64)
        column_by_item[members] = np.arange(1, len(members) + 1)
        membership = np.zeros((len(items), len(members) + 1), bool)
        membership[self.query_indices, member_indices + 1] = True
        # A flat lookup is several times faster than `np.take_along_axis`.
        flat_indices = column_by_item[items].reshape(len(items), -1)
        flat_indices += membership.shape[1] * np.arange(len(items))[:, None]
        return membership.take(flat_indices).reshape(items.shape)


EMPTY_ITEM_SETS = ItemSets(np.empty(0, np.int64), np.empty(0, np.int64))
