"""Counting the distinct users of each item on each day, in one pass over a log."""

import numpy as np
from scipy import sparse

from cobra_model.data.histories import SECONDS_PER_DAY, SECONDS_PER_HOUR, Histories
from cobra_model.data.ragged import (
    FloatArray,
    IntArray,
    decode_pairs,
    encode_pairs,
    find_segment_starts,
)

HALF_LIVES_IN_HOURS = (1, 4)


class DailyCounter:
    """Accumulates a plain count, and one that is decayed to midnight for each half-life."""

    def __init__(self) -> None:
        self._keys: list[IntArray] = []  # Chunks of encoded (day, item) pairs.
        self._counts: list[FloatArray] = []  # For each chunk, [1 + half-lives, keys] counts.

    def add_users(self, users: Histories) -> None:
        """Count some users. A user counts at their last event with an item on a day.

        Args:
            users: Histories that cover all their events, in order. No user may be added twice.
        """
        event_users, _ = users.enumerate_events()
        days, seconds = np.divmod(users.times, SECONDS_PER_DAY)
        keys = encode_pairs(days, users.items)
        order = np.argsort(keys, kind="stable")
        is_last = np.roll(find_segment_starts(keys[order], event_users[order]), -1)
        events = order[is_last]
        hours_left = (SECONDS_PER_DAY - seconds[events]) / SECONDS_PER_HOUR
        half_lives = np.array([np.inf, *HALF_LIVES_IN_HOURS])
        self._keys.append(keys[events])
        self._counts.append((0.5 ** (hours_left / half_lives[:, None])).astype(np.float32))
        # Merging only when the size has doubled keeps the amortized cost low.
        if sum(map(len, self._keys)) > 2 * len(self._keys[0]):
            self._merge_chunks()

    def build_matrices(self, item_count: int) -> tuple[IntArray, list[sparse.csr_array]]:
        """Return the result, after at least one event has been added.

        Args:
            item_count: N.

        Returns:
            The days that have events, and [N, days] matrices: the plain count, and then one for
            each of `HALF_LIVES_IN_HOURS`.
        """
        self._merge_chunks()
        key_days, key_items = decode_pairs(self._keys[0])
        days, day_indices = np.unique(key_days, return_inverse=True)
        matrices = [
            sparse.csr_array((counts, (key_items, day_indices)), (item_count, len(days)))
            for counts in self._counts[0]
        ]
        return days, matrices

    def _merge_chunks(self) -> None:
        keys = np.concatenate(self._keys)
        order = np.argsort(keys, kind="stable")
        offsets = np.flatnonzero(find_segment_starts(keys[order]))
        self._keys = [keys[order[offsets]]]
        self._counts = [np.add.reduceat(np.hstack(self._counts)[:, order], offsets, axis=1)]
