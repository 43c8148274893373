"""What counting says about each item at one time. The reranker and the baselines read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cobra_model.data.daily_counts import HALF_LIVES_IN_HOURS
from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import SECONDS_PER_DAY
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.data.neighbours import Neighbours
from cobra_model.data.ragged import (
    BoolArray,
    FloatArray,
    IntArray,
    decode_pairs,
    encode_pairs,
    find_segment_starts,
    find_unique_values,
)

HALF_LIVES_IN_DAYS = (0.5, 2, 7, 30)
TARGET_HALF_LIVES_IN_DAYS = (2, 30)
# The rows of `ItemSignals.counts`. Half-lives in days grow with the length of a long log.
COUNT_NAMES = (
    *(f"{hours}h" for hours in HALF_LIVES_IN_HOURS),
    *(f"{days}d" for days in HALF_LIVES_IN_DAYS),
    *(f"targets_{days}d" for days in TARGET_HALF_LIVES_IN_DAYS),
)
RATE_HALF_LIFE_IN_DAYS = 7
PRIOR_COUNT = 0.25
PRIOR_USER_COUNT = 5
TENSOR_PREFIX = "signals."


@dataclass(frozen=True)
class ItemSignals:
    """Popularity, features and neighbours.

    Attributes:
        counts: [len(COUNT_NAMES), N] decayed counts of each item's users.
        features: [N, features] logarithms of `counts`, of the item's first-time and returning
            users, of its age, and of its repeat visits per user.
        neighbours: The co-visited items.
        proxy_items: [N] the item whose neighbours stand for each item's. That is the item
            itself, unless it has no events.
    """

    counts: FloatArray
    features: FloatArray
    neighbours: Neighbours
    proxy_items: IntArray

    @classmethod
    def from_statistics(cls, statistics: ItemStatistics, event_types: EventTypes) -> Self:
        """Compute the signals at the end of a log.

        Args:
            statistics: The log's statistics.
            event_types: Says which events are targets.

        Returns:
            The signals. Every item is its own proxy.
        """
        sample = statistics.sample
        item_count = statistics.item_count
        ages = statistics.days[-1] - sample.times // SECONDS_PER_DAY

        def count_sampled(is_counted: BoolArray, half_life: float) -> FloatArray:
            decay = 0.5 ** (ages[is_counted] / (half_life * statistics.time_scale))
            return np.bincount(sample.items[is_counted], decay, item_count)

        counts = [late_counts[:, -1].toarray() for late_counts in statistics.late_counts]
        counts += [statistics.count_users(half_life) for half_life in HALF_LIVES_IN_DAYS]
        is_target = event_types.is_target(sample.types)
        counts += [count_sampled(is_target, half_life) for half_life in TARGET_HALF_LIVES_IN_DAYS]

        event_users, _ = sample.enumerate_events()
        first_days = sample.times[sample.starts[event_users]] // SECONDS_PER_DAY
        is_returning_user = sample.times // SECONDS_PER_DAY > first_days
        user_counts = count_sampled(statistics.is_first_event, np.inf)
        visit_keys = find_unique_values(
            encode_pairs(find_segment_starts(event_users, ages).cumsum(), sample.items)
        )
        visit_counts = np.bincount(decode_pairs(visit_keys)[1], minlength=item_count)
        rates = [
            count_sampled(statistics.is_first_event, RATE_HALF_LIFE_IN_DAYS),
            count_sampled(is_returning_user, RATE_HALF_LIFE_IN_DAYS),
            statistics.compute_ages(np.arange(item_count), np.array([statistics.end_time]))[0],
            (visit_counts - user_counts) / (user_counts + PRIOR_USER_COUNT),
        ]
        return cls(
            counts=np.stack(counts, dtype=np.float32),
            features=np.log(np.stack([*counts, *rates], axis=1, dtype=np.float32) + PRIOR_COUNT),
            neighbours=Neighbours.from_histories(sample, item_count, statistics.time_scale),
            proxy_items=np.arange(item_count),
        )

    @cached_property
    def max_counts(self) -> FloatArray:
        """The largest value of each row of `counts`, which is never 0."""
        return self.counts.max(axis=1, initial=1e-12)

    def append_items(self, added_count: int) -> Self:
        """Add items that have no events.

        Args:
            added_count: Their number.

        Returns:
            New signals, in which each added item is its own proxy.
        """
        item_count = len(self.proxy_items)
        offsets = np.pad(self.neighbours.offsets, (0, added_count), mode="edge")
        padding = [(0, added_count), (0, 0)]
        return type(self)(
            counts=np.pad(self.counts, padding[::-1]),
            features=np.pad(self.features, padding, constant_values=np.log(PRIOR_COUNT)),
            neighbours=self.neighbours._replace(offsets=offsets),
            proxy_items=np.append(self.proxy_items, item_count + np.arange(added_count)),
        )

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the arrays by their stored names."""
        arrays = {"counts": self.counts, "features": self.features, "proxy_items": self.proxy_items}
        arrays |= self.neighbours._asdict()
        return {TENSOR_PREFIX + name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self | None:
        """Invert `to_tensors`.

        Args:
            tensors: A snapshot's tensors.

        Returns:
            The signals, or `None` for format version 1, whose models do not read them.
        """
        arrays = {
            name.removeprefix(TENSOR_PREFIX): tensor.numpy()
            for name, tensor in tensors.items()
            if name.startswith(TENSOR_PREFIX)
        }
        if not arrays:
            return None
        neighbours = Neighbours._make(arrays[name] for name in Neighbours._fields)
        return cls(arrays["counts"], arrays["features"], neighbours, arrays["proxy_items"])
