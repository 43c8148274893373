"""The most recent items of histories, laid out in the decoder's rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cobra_model.data.histories import Histories
from cobra_model.data.ragged import IntArray, expand_ranges

GAP_BOUNDARIES_IN_SECONDS = 60 * 3 ** np.arange(13)  # From a minute to a year.
GAP_BUCKET_COUNT = len(GAP_BOUNDARIES_IN_SECONDS) + 2


@dataclass(frozen=True)
class PackedSequences:
    """History windows in rows of S slots.

    Attributes:
        item_indices: [R, S] the item in each slot.
        positions: [R, S] the position within the window. A padding slot is a window of its own.
        gap_buckets: [R, S] the bucket of the time since the previous event; 0 at position 0.
        query_rows: [Q] the row of each query's last item.
        token_offsets: [Q] the slot of each query's last item.
    """

    item_indices: IntArray
    positions: IntArray
    gap_buckets: IntArray
    query_rows: IntArray
    token_offsets: IntArray

    @classmethod
    def from_histories(cls, histories: Histories, row_length: int | None = None) -> Self:
        """Lay out histories in rows.

        Args:
            histories: Non-empty histories, truncated to the decoder's window.
            row_length: If `None`, each history has its own row. Otherwise windows are packed
                into rows of up to this many slots. Histories with the same first event then share
                a window, because a causal decoder computes a state for every prefix.

        Returns:
            The rows.
        """
        if row_length is None:
            window_starts = histories.starts
            window_lengths = histories.lengths
            query_windows = np.arange(len(histories))
            window_rows = query_windows
            window_offsets = np.zeros_like(query_windows)
        else:
            window_starts, query_windows = np.unique(histories.starts, return_inverse=True)
            window_lengths = np.zeros_like(window_starts)
            np.maximum.at(window_lengths, query_windows, histories.lengths)
            window_rows, window_offsets = _pack_windows(window_lengths, row_length)

        event_windows, events = expand_ranges(window_starts, window_starts + window_lengths)
        event_positions = events - window_starts[event_windows]
        event_gaps = histories.times[events] - histories.times[events - 1]
        event_buckets = np.searchsorted(GAP_BOUNDARIES_IN_SECONDS, event_gaps) + 1
        rows = window_rows[event_windows]
        slots = window_offsets[event_windows] + event_positions

        shape = (window_rows.max() + 1, slots.max() + 1)
        # Padding repeats an item of the batch, so that no additional item has to be encoded.
        item_indices = np.full(shape, histories.items[events[0]], np.int64)
        item_indices[rows, slots] = histories.items[events]
        positions = np.zeros(shape, np.int64)
        positions[rows, slots] = event_positions
        gap_buckets = np.zeros(shape, np.int64)
        gap_buckets[rows, slots] = np.where(event_positions > 0, event_buckets, 0)
        return cls(
            item_indices=item_indices,
            positions=positions,
            gap_buckets=gap_buckets,
            query_rows=window_rows[query_windows],
            token_offsets=window_offsets[query_windows] + histories.lengths - 1,
        )


def _pack_windows(lengths: IntArray, row_length: int) -> tuple[IntArray, IntArray]:
    """Return each window's row and first slot, by first-fit decreasing bin packing."""
    rows = np.zeros(len(lengths), np.int64)
    offsets = np.zeros(len(lengths), np.int64)
    used_slots = np.zeros(len(lengths), np.int64)
    for window in np.argsort(-lengths, kind="stable"):
        row = np.argmax(used_slots + lengths[window] <= row_length)
        rows[window] = row
        offsets[window] = used_slots[row]
        used_slots[row] += lengths[window]
    return rows, offsets
