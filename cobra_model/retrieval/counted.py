"""Candidates that come from counting: a user's own items, and the items co-visited with them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cobra_model.data.history_features import (
    LOG_DECAYED_COUNTS,
    LOG_EVENTS_SINCE_LAST,
    HistoryFeatures,
)
from cobra_model.data.item_signals import ItemSignals
from cobra_model.data.pair_values import PairValues
from cobra_model.data.ragged import FloatArray, IntArray, encode_pairs, rank_within_groups

MAX_SEED_ITEMS = 40  # The history items whose neighbours are read.
POSITION_DECAY = 0.7
# The channels of `CountedScores.own_items`, and the one that weights each relation of neighbours.
LONG_TERM = 0
SHORT_TERM = 1
RELATION_CHANNELS = [LONG_TERM, LONG_TERM, SHORT_TERM, SHORT_TERM]


@dataclass(frozen=True)
class CountedScores:
    """Scores of the items that histories contain or lead to.

    Attributes:
        own_items: The `LONG_TERM` and the `SHORT_TERM` weight of each item of a history.
        neighbours: For each relation of `Neighbours`, its weighted mean over a history's items.
    """

    own_items: PairValues
    neighbours: PairValues

    @classmethod
    def from_features(cls, features: HistoryFeatures, signals: ItemSignals) -> Self:
        """Weight each history's items, and sum their neighbours.

        Args:
            features: The features of Q histories.
            signals: The neighbours of all items.

        Returns:
            The scores.
        """
        query_count = len(features.user_features)
        short_counts, _, long_counts = np.expm1(features.pair_features[:, LOG_DECAYED_COUNTS]).T
        events_since_last = np.expm1(features.pair_features[:, LOG_EVENTS_SINCE_LAST])
        position_weights = POSITION_DECAY ** events_since_last.clip(max=60)
        weights = np.stack([long_counts, short_counts + position_weights])
        keys = encode_pairs(features.query_indices, features.item_indices)

        by_weight = np.argsort(-weights.sum(axis=0), kind="stable")
        is_seed = rank_within_groups(features.query_indices[by_weight]) < MAX_SEED_ITEMS
        seeds = np.sort(by_weight[is_seed])
        seed_queries = features.query_indices[seeds]
        seed_items = signals.proxy_items[features.item_indices[seeds]]
        shares = _compute_shares(weights[:, seeds], seed_queries)
        neighbours = signals.neighbours.sum_weights(
            query_count, seed_queries, seed_items, shares[RELATION_CHANNELS]
        )
        return cls(PairValues(query_count, keys, weights), neighbours)


def _compute_shares(weights: FloatArray, query_indices: IntArray) -> FloatArray:
    """Scale each query's [channels, E] weights to a sum of 1."""
    totals = np.stack([np.bincount(query_indices, channel) for channel in weights])
    return (weights / totals.clip(1e-12)[:, query_indices]).astype(np.float32)
