"""Training examples: a prefix of a user's events, and the events that follow it as targets."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cobra_model.data.histories import SECONDS_PER_DAY, Histories, iterate_tables
from cobra_model.data.item_sets import ItemSets
from cobra_model.data.ragged import (
    BoolArray,
    IntArray,
    decode_pairs,
    encode_pairs,
    expand_ranges,
    find_segment_starts,
    find_unique_values,
)
from cobra_model.model import Model
from cobra_model.settings import Objective
from cobra_model.training.training_data import TrainingData

EVENTS_PER_COMPLETION = 40  # On average, a basket yields one completion example per this many.
MAX_COMPLETIONS_PER_BASKET = 4


@dataclass(frozen=True)
class TrainingExamples:
    """Examples as ranges of shared event columns.

    Attributes:
        histories: The input of each example.
        window_starts: [Q] the first event that the decoder reads.
        target_stops: [Q] the targets are the events from `histories.stops` up to this index.
        is_target: A mask of the events that may be targets. Default: all.
    """

    histories: Histories
    window_starts: IntArray
    target_stops: IntArray
    is_target: BoolArray | None = None

    def __len__(self) -> int:
        return len(self.target_stops)

    def __getitem__(self, selection: IntArray | BoolArray) -> Self:
        return type(self)(
            self.histories[selection],
            self.window_starts[selection],
            self.target_stops[selection],
            self.is_target,
        )

    def restrict_targets(self, is_target: BoolArray) -> Self:
        """Make some events input only.

        Args:
            is_target: A mask of the events that may be targets.

        Returns:
            The examples that still have a target.
        """
        targets_before = np.append(0, is_target.cumsum())
        has_target = targets_before[self.target_stops] > targets_before[self.histories.stops]
        return replace(self[has_target], is_target=is_target)

    @property
    def windows(self) -> Histories:
        """The part of each history that the decoder reads."""
        return replace(self.histories, starts=self.window_starts)

    def get_targets(self) -> ItemSets:
        """Return the distinct target items of each example."""
        example_indices, event_indices = expand_ranges(self.histories.stops, self.target_stops)
        pair_keys = encode_pairs(example_indices, self.histories.items[event_indices])
        if self.is_target is not None:
            pair_keys = pair_keys[self.is_target[event_indices]]
        return ItemSets(*decode_pairs(find_unique_values(pair_keys)))

    def iterate_batches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Self]:
        """Shuffle the examples, and keep those that share a window together.

        Args:
            batch_size: The maximum number of examples in a batch.
            rng: The source of the order.

        Yields:
            Batches of nearly equal size.
        """
        if len(self) == 0:
            return
        _, window_indices = np.unique(self.window_starts, return_inverse=True)
        order = np.argsort(rng.permutation(len(self))[window_indices], kind="stable")
        for example_indices in np.array_split(order, math.ceil(len(self) / batch_size)):
            yield self[example_indices]


def build_next_item_examples(
    users: Histories, window: int, rng: np.random.Generator
) -> TrainingExamples:
    """Make every event but a user's first a target. Windows are aligned to the newest event.

    Args:
        users: Whole histories.
        window: The number of items that the decoder reads.
        rng: Unused.

    Returns:
        The examples.
    """
    first_targets = np.minimum(users.starts + 1, users.stops)
    user_indices, target_events = expand_ranges(first_targets, users.stops)
    starts = users.starts[user_indices]
    newest_events = users.stops[user_indices] - 1
    windows_from_newest = (newest_events - target_events) // window + 1
    window_starts = np.maximum(starts, newest_events - windows_from_newest * window)
    query_times = users.times[target_events - 1]
    histories = Histories(users.columns, starts, target_events, query_times)
    return TrainingExamples(histories, window_starts, target_events + 1)


def build_next_day_examples(
    users: Histories, window: int, rng: np.random.Generator
) -> TrainingExamples:
    """Make targets of each basket but a user's first, and of random suffixes of baskets.

    A basket is a user's events of one day. Completing baskets teaches which items co-occur, and
    also uses the users who have only one active day.

    Args:
        users: Whole histories that cover all their events, in order.
        window: The number of items that the decoder reads.
        rng: Shuffles simultaneous events, and samples the suffixes.

    Returns:
        The examples.
    """
    event_users, _ = users.enumerate_events()
    days = users.times // SECONDS_PER_DAY
    basket_starts = np.flatnonzero(find_segment_starts(event_users, days))
    basket_stops = np.append(basket_starts[1:], len(days))
    basket_user_starts = users.starts[event_users[basket_starts]]
    shuffled = users.reorder_events(np.lexsort((rng.random(len(days)), users.times, event_users)))

    later_baskets = np.flatnonzero(basket_starts > basket_user_starts)
    completion_counts = rng.poisson((basket_stops - basket_starts - 1) / EVENTS_PER_COMPLETION)
    completion_counts = completion_counts.clip(max=MAX_COMPLETIONS_PER_BASKET)
    split_baskets = np.repeat(np.arange(len(basket_starts)), completion_counts)
    split_points = rng.integers(basket_starts[split_baskets] + 1, basket_stops[split_baskets])

    baskets = np.concatenate([later_baskets, split_baskets])
    histories = Histories(
        columns=shuffled.columns,
        starts=basket_user_starts[baskets],
        stops=np.concatenate([basket_starts[later_baskets], split_points]),
        query_times=days[basket_starts[baskets]] * SECONDS_PER_DAY,
    )
    return TrainingExamples(histories, histories.truncate(window).starts, basket_stops[baskets])


type ExampleBuilder = Callable[[Histories, int, np.random.Generator], TrainingExamples]

EXAMPLE_BUILDERS: dict[Objective, ExampleBuilder] = {
    "next_item": build_next_item_examples,
    "next_day": build_next_day_examples,
}


def iterate_training_batches(
    model: Model, data: TrainingData, start_time: float, end_time: float, rng: np.random.Generator
) -> Iterator[TrainingExamples]:
    """Stream batches of examples, epoch after epoch.

    Args:
        model: Sets the objective, the window and the batch size.
        data: The training data.
        start_time: Earlier events are not targets.
        end_time: Nor are those at this time or later.
        rng: The source of all randomness.

    Yields:
        Batches without end, or none if there is no example.
    """
    build_examples = EXAMPLE_BUILDERS[model.objective]
    while True:
        example_count = 0
        for table in iterate_tables(data.sequences):
            users = Histories.from_table(table, data.catalogue.id_map)
            examples = build_examples(users, model.network.dimensions.window, rng)
            events = examples.histories
            is_target = (events.times >= start_time) & (events.times < end_time)
            is_target &= model.event_types.is_target(events.types)
            if model.defaults.masks_future_items:
                day_starts = events.times // SECONDS_PER_DAY * SECONDS_PER_DAY
                is_target &= data.item_statistics.launch_times[events.items] < day_starts
            examples = examples.restrict_targets(is_target)
            example_count += len(examples)
            yield from examples.iterate_batches(model.defaults.batch_size, rng)
        if example_count == 0:
            return
