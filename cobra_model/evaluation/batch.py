"""Held-out queries and their targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Dataset

from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import SECONDS_PER_DAY, Histories, iterate_tables
from cobra_model.data.item_ids import UNKNOWN_ITEM, ItemIdMap
from cobra_model.data.item_sets import ItemSets
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.data.ragged import (
    BoolArray,
    IntArray,
    decode_pairs,
    encode_pairs,
    find_unique_values,
)
from cobra_model.retrieval.snapshot import Snapshot

USERS_PER_BATCH = 2048
MAX_SHORT_HISTORY_LENGTH = 10


@dataclass(frozen=True)
class EvaluationBatch:
    """Rows of an evaluation table.

    Attributes:
        user_ids: [Q] the user of each query.
        histories: The events before each query.
        targets: The items that came next. A target outside the catalogue is `UNKNOWN_ITEM`, and
            counts as a miss.
    """

    user_ids: pa.ChunkedArray
    histories: Histories
    targets: ItemSets

    def __getitem__(self, selection: IntArray | slice) -> Self:
        query_indices = np.arange(len(self.histories))[selection]
        return type(self)(
            user_ids=self.user_ids.take(query_indices),
            histories=self.histories[query_indices],
            targets=self.targets.select_queries(query_indices),
        )

    def find_hits(
        self, items: IntArray, target_mask: BoolArray | None = None
    ) -> tuple[BoolArray, IntArray]:
        """Compare lists with the targets.

        Args:
            items: [Q, K] ranked item indices.
            target_mask: If given, only these targets count.

        Returns:
            [Q, K] whether the item at each rank is a target, and [Q] the number of targets.
        """
        targets = self.targets if target_mask is None else self.targets[target_mask]
        hits = targets.drop_unknown().contains(items)
        return hits, np.bincount(targets.query_indices, minlength=len(self.histories))

    def build_group_masks(self, snapshot: Snapshot) -> dict[str, BoolArray]:
        """Divide the targets into the overlapping groups that are reported separately.

        Args:
            snapshot: Provides each item's popularity.

        Returns:
            A mask over the targets for each group name.
        """
        target_items = self.targets.item_indices
        seen = self.histories.to_item_sets()
        is_repeat = np.isin(
            encode_pairs(self.targets.query_indices, target_items),
            encode_pairs(seen.query_indices, seen.item_indices),
        )
        history_lengths = self.histories.lengths[self.targets.query_indices]
        has_history = history_lengths > 0
        is_new_item = (target_items == UNKNOWN_ITEM) | (snapshot.popularity[target_items] == 0)
        is_head_item = snapshot.is_head_item[target_items]
        return {
            "all": np.ones_like(is_repeat),
            "users_with_history": has_history,
            "new_users": ~has_history,
            "short_histories": has_history & (history_lengths <= MAX_SHORT_HISTORY_LENGTH),
            "long_histories": history_lengths > MAX_SHORT_HISTORY_LENGTH,
            "repeat_targets": is_repeat,
            "first_time_targets": has_history & ~is_repeat,
            "popular_items": ~is_new_item & is_head_item,
            "rare_items": ~is_new_item & ~is_head_item,
            "new_items": is_new_item,
        }


def build_day_batch(
    statistics: ItemStatistics, day_start: int, event_types: EventTypes
) -> EvaluationBatch:
    """Make a query of each sampled user who has a target on a day, and an event before it.

    Args:
        statistics: Statistics that include the day.
        day_start: The day's first second, which is the query time.
        event_types: Says which events are targets.

    Returns:
        The queries, which may be none.
    """
    sample = statistics.sample
    event_users, _ = sample.enumerate_events()
    is_earlier = sample.times < day_start
    is_on_day = ~is_earlier & (sample.times < day_start + SECONDS_PER_DAY)
    is_target = is_on_day & event_types.is_target(sample.types)
    target_keys = find_unique_values(encode_pairs(event_users[is_target], sample.items[is_target]))
    targets = ItemSets(*decode_pairs(target_keys))
    histories = sample.select_events(is_earlier).with_query_times(np.full(len(sample), day_start))
    users = find_unique_values(targets.query_indices)
    batch = EvaluationBatch(statistics.sample_user_ids, histories, targets)
    return batch[users[histories.lengths[users] > 0]]


def iterate_evaluation_batches(
    dataset: Dataset, id_map: ItemIdMap, batch_size: int = USERS_PER_BATCH
) -> Iterator[EvaluationBatch]:
    """Stream an evaluation table.

    Args:
        dataset: The table.
        id_map: The catalogue's ids.
        batch_size: The rows in each batch but the last.

    Yields:
        Non-empty batches.
    """
    for table in iterate_tables(dataset, batch_size):
        yield EvaluationBatch(
            user_ids=table["user_id"],
            histories=Histories.from_table(table, id_map),
            targets=ItemSets.from_column(table["targets"], id_map),
        )
