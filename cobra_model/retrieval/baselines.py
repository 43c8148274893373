"""The baselines' candidate generator: counts, added with fixed weights."""

from typing import NamedTuple

import numpy as np

from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import Histories
from cobra_model.data.history_features import HistoryFeatures
from cobra_model.data.item_signals import COUNT_NAMES, ItemSignals
from cobra_model.data.pair_values import merge_item_rows
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray, decode_pairs
from cobra_model.model import BaselineWeights
from cobra_model.retrieval.candidates import Candidates, Source
from cobra_model.retrieval.counted import LONG_TERM, CountedScores
from cobra_model.retrieval.popularity import PopularityOrder

USER_COSINE = 0  # The relation of `Neighbours` that `item_knn` reads.
MIN_CANDIDATE_COUNT = 100  # Per source, so that a short list is a prefix of one of this length.


class BaselineInputs(NamedTuple):
    """Candidates, with the terms of their scores that depend on the user.

    Attributes:
        items: [Q, C] item indices, with `NO_ITEM` as padding.
        repeat_counts: [Q, C] the user's decayed count of each item.
        similarities: [Q, C] its similarity to the user's items, scaled to a maximum of 1.
    """

    items: IntArray
    repeat_counts: FloatArray
    similarities: FloatArray

    def compute_scores(self, weights: BaselineWeights, signals: ItemSignals) -> FloatArray:
        """Score the candidates.

        Args:
            weights: The scoring rule.
            signals: Provides popularity.

        Returns:
            [Q, C] scores.
        """
        count_index = COUNT_NAMES.index(weights.count_name)
        popularity = signals.counts[count_index, self.items] / signals.max_counts[count_index]
        personal_scores = weights.repeat * self.repeat_counts + weights.item_knn * self.similarities
        return personal_scores + weights.popularity * popularity


class BaselineGenerator:
    """Proposes popular items, the user's own items and their neighbours.

    Attributes:
        trending_items: The allowed items, in descending order of the baseline's popularity.
    """

    def __init__(self, weights: BaselineWeights, signals: ItemSignals, allowed: BoolArray) -> None:
        """Create the generator.

        Args:
            weights: The scoring rule.
            signals: The snapshot's counts.
            allowed: [N] mask of the items that may be proposed.
        """
        self.weights = weights
        self.signals = signals
        self.allowed = allowed
        counts = signals.counts[COUNT_NAMES.index(weights.count_name)]
        self.trending_items = PopularityOrder(counts).get_trending_items(allowed)

    def generate(self, histories: Histories, k: int) -> Candidates:
        """Generate candidates.

        Args:
            histories: Q histories, of which either all or none are empty.
            k: The length of the final lists.

        Returns:
            Enough candidates to leave `k` without each history's own items.
        """
        count = max(k, MIN_CANDIDATE_COUNT) + int(histories.lengths.max())
        is_personal = self.weights.repeat > 0 or self.weights.item_knn > 0
        if is_personal and histories.lengths.any():
            inputs = self.collect_inputs(histories, self.trending_items[:count], count)
        else:
            items = np.tile(self.trending_items[:count], (len(histories), 1))
            zeros = np.zeros(items.shape, np.float32)
            inputs = BaselineInputs(items, zeros, zeros)
        scores = inputs.compute_scores(self.weights, self.signals)
        bounded_scores = scores / (1 + scores)  # Published scores are between 0 and 1.
        candidates = Candidates.from_scores(inputs.items, bounded_scores, Source.TRENDING)
        candidates.sources[self.weights.item_knn * inputs.similarities > 0] = Source.ITEM_KNN
        candidates.sources[inputs.repeat_counts > 0] = Source.REPEAT
        return candidates

    def collect_inputs(
        self, histories: Histories, popular_items: IntArray, count: int
    ) -> BaselineInputs:
        """Run the part of `generate` that does not depend on the weights.

        Args:
            histories: Non-empty histories.
            popular_items: Allowed items, which are candidates for every history.
            count: The most own items, and the most neighbours, of one history.

        Returns:
            The candidates.
        """
        features = HistoryFeatures.from_histories(histories, EventTypes())
        counted = CountedScores.from_features(features, self.signals)
        item_rows = [np.tile(popular_items, (len(histories), 1))]
        for pairs, channel in ((counted.own_items, LONG_TERM), (counted.neighbours, USER_COSINE)):
            _, pair_items = decode_pairs(pairs.keys)
            scores = pairs.values[channel] * self.allowed[pair_items]
            item_rows.append(pairs.select_top_items(scores, count))
        items = merge_item_rows(item_rows)
        similarities = counted.neighbours.get_values(items)[USER_COSINE]
        similarities /= similarities.max(axis=1, keepdims=True, initial=1e-12)
        return BaselineInputs(items, counted.own_items.get_values(items)[LONG_TERM], similarities)
