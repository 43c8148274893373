"""Means and confidence intervals of metrics, accumulated over batches."""

from collections import defaultdict

import numpy as np

from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import FloatArray, IntArray, find_unique_values
from cobra_model.evaluation.batch import EvaluationBatch
from cobra_model.evaluation.metrics import (
    compute_diversity,
    compute_margin_of_error,
    compute_ndcg,
    compute_recall,
)
from cobra_model.ranking.ranking import Ranking
from cobra_model.retrieval.snapshot import Snapshot

CUTOFFS = (5, 10, 50, 100, 200, 500, 800)
SUMMARY_CUTOFF = 50  # The cutoff of coverage, and of each group's estimate.

# By group and by metric: the mean, and its margin of error at 95%.
type MetricEstimates = dict[str, dict[str, tuple[float, float]]]


class MetricAccumulator:
    """Accumulates one ranker's metrics for each group of targets.

    Attributes:
        user_counts: For each group, the number of users who have a target in it.
    """

    def __init__(self) -> None:
        self.user_counts: dict[str, int] = defaultdict(int)
        # By group and by metric: the sum of the users' values, and the sum of their squares.
        self._moments: dict[str, dict[str, FloatArray]] = defaultdict(dict)
        self._covered_items: set[int] = set()

    def add(self, batch: EvaluationBatch, ranking: Ranking, snapshot: Snapshot) -> None:
        """Add one batch.

        Args:
            batch: The queries and their targets.
            ranking: The ranker's lists for them.
            snapshot: Provides each item's popularity and semantic ID.
        """
        for group, target_mask in batch.build_group_masks(snapshot).items():
            if not target_mask.any():
                continue
            hits, target_counts = batch.find_hits(ranking.items, target_mask)
            has_targets = target_counts > 0
            hits = hits[has_targets]
            target_counts = target_counts[has_targets]
            self.user_counts[group] += len(target_counts)
            for k in CUTOFFS:
                self._add_values(group, f"recall_at_{k}", compute_recall(hits, target_counts, k))
                self._add_values(group, f"ndcg_at_{k}", compute_ndcg(hits, target_counts, k))
        shards = snapshot.get_shards(ranking.items)
        for k in CUTOFFS:
            self._add_values("all", f"diversity_at_{k}", compute_diversity(shards, k))
        self._covered_items.update(find_unique_values(ranking.items[:, :SUMMARY_CUTOFF]).tolist())
        self._covered_items.discard(NO_ITEM)

    def get_means(self, group: str = "all") -> dict[str, float]:
        """Return one group's means over users.

        Args:
            group: A key of `user_counts`.

        Returns:
            The mean of each metric, by names such as `recall_at_10`.
        """
        means = {}
        for metric, (total, _) in self._moments[group].items():
            means[metric] = float(total / self.user_counts[group])
        return means

    def get_estimates(self, snapshot: Snapshot) -> MetricEstimates:
        """Return means with their margins of error.

        Args:
            snapshot: Provides the number of available items.

        Returns:
            Every metric and `coverage` for the group `all`, and recall for each other group.
        """
        estimates: MetricEstimates = {}
        for group in self.user_counts:
            metrics = self._moments[group] if group == "all" else [f"recall_at_{SUMMARY_CUTOFF}"]
            estimates[group] = {metric: self._estimate(group, metric) for metric in metrics}
        available_count = int(snapshot.metadata.available.sum())
        estimates["all"]["coverage"] = (len(self._covered_items) / available_count, 0)
        return estimates

    def _estimate(self, group: str, metric: str) -> tuple[float, float]:
        user_count = self.user_counts[group]
        mean, mean_square = self._moments[group][metric] / user_count
        variance_of_mean = max(mean_square - mean**2, 0) / max(user_count - 1, 1)
        return float(mean), compute_margin_of_error(variance_of_mean, user_count)

    def _add_values(self, group: str, metric: str, values: FloatArray | IntArray) -> None:
        moments = np.array([values.sum(), values @ values], float)
        self._moments[group][metric] = moments + self._moments[group].get(metric, 0)
