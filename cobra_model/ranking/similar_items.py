"""Ranking items by their similarity to a given item."""

import numpy as np

from cobra_model.data.ragged import BoolArray, IntArray
from cobra_model.ranking.postprocessing import EXCLUDED_SCORE, find_top_columns
from cobra_model.ranking.ranking import Ranking
from cobra_model.retrieval.snapshot import Snapshot


def rank_similar_items(
    snapshot: Snapshot, item_indices: IntArray, allowed: BoolArray, k: int
) -> Ranking:
    """Find the nearest neighbours of items by exact search.

    Args:
        snapshot: The items and their vectors.
        item_indices: [Q] the items to find neighbours of.
        allowed: [N] mask of the items that may be returned.
        k: K.

    Returns:
        For each item, the nearest other items, with cosine similarities as scores.
    """
    ranking = Ranking.create_empty(len(item_indices), k)
    all_items = np.arange(len(allowed))
    for row, item_index in enumerate(item_indices):
        shifted_cosines = (1 + snapshot.compute_cosines(item_index)).clip(0)  # Non-negative.
        scores = np.where(allowed, shifted_cosines, EXCLUDED_SCORE)
        scores[item_index] = EXCLUDED_SCORE
        [top_items] = find_top_columns(all_items[None], scores[None], k, snapshot.popularity_order)
        top_items = top_items[scores[top_items] != EXCLUDED_SCORE]
        ranking.items[row, : len(top_items)] = top_items
        ranking.scores[row, : len(top_items)] = scores[top_items] - 1
    return ranking
