"""Users' event histories, as streamed Arrow tables and as arrays.

A sequence table has the columns `user_id`, `items` (item ids, oldest first) and `times` (seconds
since 1970 on the log's local clock, so that every day has 86,400 seconds), and optionally `types`.
An evaluation table adds `now`, the time of the query, and `targets`, the ids of the items that came
next.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Dataset

from cobra_model.data.event_types import NO_TYPE, encode_type_column
from cobra_model.data.item_ids import UNKNOWN_ITEM, ItemIdMap
from cobra_model.data.item_sets import ItemSets
from cobra_model.data.ragged import BoolArray, IntArray, expand_ranges

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
USERS_PER_TABLE = 20_000


def iterate_tables(dataset: Dataset, row_count: int = USERS_PER_TABLE) -> Iterator[pa.Table]:
    """Stream a dataset in tables whose boundaries do not depend on its files.

    Args:
        dataset: The dataset to read.
        row_count: The rows in each table but the last.

    Yields:
        Non-empty tables.
    """
    buffer = dataset.schema.empty_table()
    for batch in dataset.to_batches(batch_size=row_count, batch_readahead=1, fragment_readahead=1):
        buffer = pa.concat_tables([buffer, pa.Table.from_batches([batch])])
        if len(buffer) >= row_count:
            yield buffer.slice(0, row_count)
            buffer = buffer.slice(row_count)
    if len(buffer) > 0:
        yield buffer


@dataclass(frozen=True)
class Histories:
    """Histories as ranges of shared event columns. Ranges may overlap, so a prefix is no copy.

    Attributes:
        columns: One value per event, by column name: `items`, `times` and `types`.
        starts: [Q] the index of each history's oldest event.
        stops: [Q] the index after each history's newest event.
        query_times: [Q] the time at which each history's next items are predicted.
    """

    columns: Mapping[str, IntArray]
    starts: IntArray
    stops: IntArray
    query_times: IntArray

    @classmethod
    def from_table(cls, table: pa.Table, id_map: ItemIdMap, default_query_time: int = 0) -> Self:
        """Convert a sequence table, and drop the events of unknown items.

        Args:
            table: A sequence table or an evaluation table.
            id_map: The catalogue's ids.
            default_query_time: The query time if the table has no column `now`.

        Returns:
            One history per row. The histories cover all events, in order.
        """
        events = ItemSets.from_column(table["items"], id_map)
        is_known = events.item_indices != UNKNOWN_ITEM
        times = table["times"].combine_chunks().flatten().to_numpy()
        types = np.full(len(events), NO_TYPE)
        if "types" in table.column_names:
            types = encode_type_column(table["types"].combine_chunks().flatten())
        columns = {
            "items": events.item_indices[is_known],
            "times": times[is_known],
            "types": types[is_known],
        }
        offsets = np.searchsorted(events.query_indices[is_known], np.arange(len(table) + 1))
        if "now" in table.column_names:
            query_times = table["now"].to_numpy()
        else:
            query_times = np.full(len(table), default_query_time)
        return cls(columns, offsets[:-1], offsets[1:], query_times)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join batches of histories.

        Args:
            parts: At least one batch. Each covers all its events, in order.

        Returns:
            Their histories, in order.
        """
        names = parts[0].columns
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in names}
        offsets = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        query_times = np.concatenate([part.query_times for part in parts])
        return cls(columns, offsets[:-1], offsets[1:], query_times)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, selection: IntArray | BoolArray | slice) -> Self:
        return type(self)(
            self.columns, self.starts[selection], self.stops[selection], self.query_times[selection]
        )

    @property
    def items(self) -> IntArray:
        """The item index of each event."""
        return self.columns["items"]

    @property
    def times(self) -> IntArray:
        """The time of each event, in seconds."""
        return self.columns["times"]

    @property
    def types(self) -> IntArray:
        """The type code of each event, or `NO_TYPE`."""
        return self.columns["types"]

    @property
    def lengths(self) -> IntArray:
        """[Q] the number of events in each history."""
        return self.stops - self.starts

    def truncate(self, max_length: int) -> Self:
        """Keep the newest events of each history.

        Args:
            max_length: The number of events to keep.

        Returns:
            The truncated histories.
        """
        starts = np.maximum(self.starts, self.stops - max_length)
        return type(self)(self.columns, starts, self.stops, self.query_times)

    def with_query_times(self, query_times: IntArray) -> Self:
        """Replace the query times.

        Args:
            query_times: [Q] times in seconds.

        Returns:
            The same events with the new query times.
        """
        return type(self)(self.columns, self.starts, self.stops, query_times)

    def select_events(self, is_kept: BoolArray) -> Self:
        """Drop events from every column.

        Args:
            is_kept: A mask over the events.

        Returns:
            The same histories, some of which may now be empty.
        """
        columns = {name: values[is_kept] for name, values in self.columns.items()}
        new_indices = np.append(0, is_kept.cumsum())
        return type(self)(
            columns, new_indices[self.starts], new_indices[self.stops], self.query_times
        )

    def reorder_events(self, order: IntArray) -> Self:
        """Permute every event column.

        Args:
            order: The old index of each event. It must keep events within their histories.

        Returns:
            The same ranges over the permuted columns.
        """
        columns = {name: values[order] for name, values in self.columns.items()}
        return type(self)(columns, self.starts, self.stops, self.query_times)

    def enumerate_events(self) -> tuple[IntArray, IntArray]:
        """Return the query index and the event index of every event of every history."""
        return expand_ranges(self.starts, self.stops)

    def get_items(self, query_index: int) -> IntArray:
        """Return one history's items.

        Args:
            query_index: The history.

        Returns:
            Its item indices, oldest first.
        """
        return self.items[self.starts[query_index] : self.stops[query_index]]

    def to_item_sets(self) -> ItemSets:
        """Return each history's items, with one pair per event."""
        query_indices, event_indices = self.enumerate_events()
        return ItemSets(query_indices, self.items[event_indices])
