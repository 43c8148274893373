"""Choosing the baselines' half-lives and weights on validation data."""

from collections import defaultdict
from itertools import product

import numpy as np

from cobra_model.data.item_signals import COUNT_NAMES
from cobra_model.data.pair_values import NO_ITEM, find_largest_columns
from cobra_model.data.ragged import find_unique_values
from cobra_model.evaluation.batch import EvaluationBatch
from cobra_model.evaluation.metrics import compute_ndcg
from cobra_model.model import BaselineWeights
from cobra_model.recommender import Recommender
from cobra_model.retrieval.baselines import MIN_CANDIDATE_COUNT, BaselineGenerator
from cobra_model.training.tuning import NDCG_CUTOFF

MAX_USERS = 2048  # Over all validation days.
# The weights of popularity, item_knn and repeat. A ratio of 0 makes `blend` contain `trending`.
BLEND_WEIGHTS = [
    *product((0.5, 0.15, 2), (0.5, 0.15, 2), [1]),
    *product([1], (0, 0.15, 0.5, 2), [0]),
]
COUNT_CHOICES = ["7d", *(name for name in COUNT_NAMES if name != "7d")]
# The rules that each baseline chooses from. The first one is used if there is no evidence.
BASELINE_CHOICES = {
    "blend": [
        BaselineWeights(name, *weights) for name in COUNT_CHOICES for weights in BLEND_WEIGHTS
    ],
    "trending": [BaselineWeights(name, popularity=1) for name in COUNT_CHOICES],
    "popular": [BaselineWeights(popularity=1)],
    "repeat": [BaselineWeights(repeat=1, popularity=0.3)],
    "item_knn": [BaselineWeights(item_knn=1)],
}


class BaselineTuner:
    """Adds up the validation NDCG@50 of every rule."""

    def __init__(self) -> None:
        self._totals: dict[BaselineWeights, float] = defaultdict(float)

    def add_users(self, recommender: Recommender, batch: EvaluationBatch) -> None:
        """Score every rule on some users.

        Args:
            recommender: Has a snapshot from before the users' targets.
            batch: Users who have a history.
        """
        snapshot = recommender.snapshot
        signals = snapshot.require_signals()
        available = snapshot.metadata.available
        best_items = find_largest_columns(signals.counts * available, MIN_CANDIDATE_COUNT)
        popular_items = find_unique_values(best_items[available[best_items]])
        generator = BaselineGenerator(BaselineWeights(), signals, available)
        inputs = generator.collect_inputs(batch.histories, popular_items, MIN_CANDIDATE_COUNT)
        is_excluded = inputs.items == NO_ITEM
        if recommender.excludes_seen():
            is_excluded |= inputs.repeat_counts > 0
        is_target, target_counts = batch.find_hits(inputs.items)
        is_target &= ~is_excluded
        for weights in set().union(*BASELINE_CHOICES.values()):
            scores = np.where(is_excluded, -1, inputs.compute_scores(weights, signals))
            columns = np.argsort(-scores, axis=1)[:, :NDCG_CUTOFF]
            hits = np.take_along_axis(is_target, columns, axis=1)
            self._totals[weights] += float(compute_ndcg(hits, target_counts, NDCG_CUTOFF).sum())

    def choose_baselines(self) -> dict[str, BaselineWeights]:
        """Return each baseline's best rule, by name, with the best baseline first."""
        best_rules = {
            name: max(choices, key=self._totals.__getitem__)
            for name, choices in BASELINE_CHOICES.items()
        }
        names = sorted(best_rules, key=lambda name: -self._totals[best_rules[name]])
        return {name: best_rules[name] for name in names}
