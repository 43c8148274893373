"""Ranking metrics, with one value per query."""

import numpy as np
from scipy.special import stdtrit

from cobra_model.data.ragged import BoolArray, FloatArray, IntArray


def compute_recall(hits: BoolArray, target_counts: IntArray, k: int) -> FloatArray:
    """Compute Recall@k. Finding two of four targets gives 0.5, whatever `k` is.

    Args:
        hits: [Q, K] whether the item at each rank is a target.
        target_counts: [Q] the number of targets, at least 1.
        k: The cutoff.

    Returns:
        [Q] the hits in the top `k`, divided by the number of targets.
    """
    return hits[:, :k].sum(1) / target_counts


def compute_ndcg(hits: BoolArray, target_counts: IntArray, k: int) -> FloatArray:
    """Compute NDCG@k with binary gains. A single target at rank 3 gives 0.5.

    Args:
        hits: [Q, K] whether the item at each rank is a target.
        target_counts: [Q] the number of targets, at least 1.
        k: The cutoff.

    Returns:
        [Q] the sum of 1 / log2(1 + rank) over the hits in the top `k`, divided by its maximum.
    """
    discounts = 1 / np.log2(np.arange(k) + 2)
    dcg = hits[:, :k] @ discounts[: hits.shape[1]]
    ideal_dcg = discounts.cumsum()[np.minimum(target_counts, k) - 1]
    return dcg / ideal_dcg


def compute_diversity(shards: IntArray, k: int) -> IntArray:
    """Compute Diversity@k. The shards 4, 4, 7 give 2.

    Args:
        shards: [Q, K] the shard of the item at each rank, or -1 for no item.
        k: The cutoff.

    Returns:
        [Q] the number of distinct semantic IDs in the top `k`.
    """
    sorted_shards = np.sort(shards[:, :k])
    return np.count_nonzero(np.diff(sorted_shards, prepend=-1), axis=1)


def compute_margin_of_error(variance: float, user_count: int) -> float:
    """Compute half the width of the 95% t interval of a mean over users.

    Args:
        variance: The variance of the mean.
        user_count: The sample size.

    Returns:
        The margin of error.
    """
    degrees_of_freedom = max(user_count - 1, 1)
    return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))
