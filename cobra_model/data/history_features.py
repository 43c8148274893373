"""Count and recency features of each history, and of each distinct item in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import SECONDS_PER_DAY, SECONDS_PER_HOUR, Histories
from cobra_model.data.ragged import FloatArray, IntArray, encode_pairs, find_segment_starts

HALF_LIVES_IN_DAYS = (3, 14, 60)
EVENT_HALF_LIVES_IN_DAYS = (2, 10, np.inf)
HALF_LIVES_IN_VISITS = (2, 8)
USER_FEATURE_COUNT = 5
# The columns of `pair_features` that other code reads.
LOG_EVENTS_SINCE_LAST = 4
LOG_DECAYED_COUNTS = slice(7, 7 + len(HALF_LIVES_IN_DAYS))


def get_pair_feature_count(type_count: int) -> int:
    """Return the number of features of a history's item.

    Args:
        type_count: The number of event types that the model knows.

    Returns:
        The number of columns of `HistoryFeatures.pair_features`.
    """
    return LOG_DECAYED_COUNTS.stop + type_count


@dataclass(frozen=True)
class HistoryFeatures:
    """The history encoder's features. A visit is an active day; an item counts once per visit.

    Attributes:
        query_indices: [E] the query of each pair, in ascending order.
        item_indices: [E] the item of each pair, in ascending order within a query.
        pair_features: [E, features] of a query's item. The last ones count each event type.
        user_features: [Q, USER_FEATURE_COUNT] features of a whole history.
        event_features: [features, E] for the reranker, the log counts of a pair's single
            events, its log counts decayed by visits, and the log hours since its last event.
    """

    query_indices: IntArray
    item_indices: IntArray
    pair_features: FloatArray
    user_features: FloatArray
    event_features: FloatArray

    @property
    def decayed_counts(self) -> FloatArray:
        """[E] log(1 + the item's visit count), decayed with the longest half-life."""
        return self.pair_features[:, LOG_DECAYED_COUNTS.stop - 1].copy()

    @classmethod
    def from_histories(cls, histories: Histories, event_types: EventTypes) -> Self:
        """Compute the features at each history's query time.

        Args:
            histories: Non-empty histories.
            event_types: The types to count.

        Returns:
            The features.
        """
        # Per event.
        event_queries, event_indices = histories.enumerate_events()
        items = histories.items[event_indices]
        days = histories.times[event_indices] // SECONDS_PER_DAY
        ages = np.maximum(histories.query_times[event_queries] // SECONDS_PER_DAY - days, 0)
        visits = find_segment_starts(event_queries, days).cumsum() - 1

        # Per history.
        newest_events = histories.lengths.cumsum() - 1
        oldest_events = newest_events + 1 - histories.lengths
        visit_counts = visits[newest_events] - visits[oldest_events] + 1

        # Per occurrence, which is the last event of a pair within a visit.
        pair_keys = encode_pairs(event_queries, items)
        order = np.argsort(pair_keys, kind="stable")
        is_first_in_visit = find_segment_starts(pair_keys[order], visits[order])
        occurrences = order[np.roll(is_first_in_visit, -1)]
        is_first_in_pair = find_segment_starts(pair_keys[occurrences])
        pair_indices = is_first_in_pair.cumsum() - 1

        # Per pair.
        first_events = occurrences[is_first_in_pair]
        last_events = occurrences[np.roll(is_first_in_pair, -1)]
        query_indices = event_queries[last_events]
        occurrence_counts = np.bincount(pair_indices)
        events_since_last = newest_events[query_indices] - last_events
        visits_since_last = visits[newest_events][query_indices] - visits[last_events]
        last_visit_sizes = np.bincount(visits)[visits[last_events]]
        pair_features = [
            np.log(occurrence_counts),
            occurrence_counts / visit_counts[query_indices],
            np.log1p(ages[last_events]),
            np.log1p(ages[first_events]),
            np.log1p(events_since_last),
            np.log1p(visits_since_last),
            np.log(last_visit_sizes),
        ]
        for half_life in HALF_LIVES_IN_DAYS:
            decay = 0.5 ** (ages[occurrences] / half_life)
            pair_features.append(np.log1p(np.bincount(pair_indices, weights=decay)))
        pair_offsets = np.flatnonzero(find_segment_starts(pair_keys[order]))
        for has_type in event_types.encode_one_hot(histories.types[event_indices[order]]):
            pair_features.append(np.log1p(np.add.reduceat(has_type, pair_offsets, dtype=float)))
        event_features = [
            np.log1p(np.add.reduceat(0.5 ** (ages[order] / half_life), pair_offsets))
            for half_life in EVENT_HALF_LIVES_IN_DAYS
        ]
        visits_ago = visits[newest_events][event_queries[occurrences]] - visits[occurrences]
        for half_life in HALF_LIVES_IN_VISITS:
            decay = 0.5 ** (visits_ago / half_life)
            event_features.append(np.log1p(np.bincount(pair_indices, weights=decay)))
        last_times = histories.times[event_indices[last_events]]
        seconds_since_last = histories.query_times[query_indices] - last_times
        event_features.append(np.log1p(seconds_since_last.clip(0) / SECONDS_PER_HOUR))

        distinct_item_counts = np.bincount(query_indices)
        occurrence_totals = np.bincount(query_indices, weights=occurrence_counts)
        user_features = [
            np.log(distinct_item_counts),
            np.log(visit_counts),
            np.log1p(ages[newest_events]),
            np.log1p(ages[oldest_events]),
            np.log(occurrence_totals / distinct_item_counts),
        ]
        return cls(
            query_indices=query_indices,
            item_indices=items[last_events],
            pair_features=np.stack(pair_features, axis=1, dtype=np.float32),
            user_features=np.stack(user_features, axis=1, dtype=np.float32),
            event_features=np.stack(event_features, dtype=np.float32),
        )
