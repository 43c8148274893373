"""Samples of a model's semantic IDs and recommendations, as item titles for a report."""

from typing import Any

import numpy as np

from cobra_model.data.item_ids import UNKNOWN_ITEM
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import IntArray
from cobra_model.evaluation.batch import EvaluationBatch
from cobra_model.recommender import Recommender
from cobra_model.retrieval.snapshot import Snapshot

# These limits keep a report small for any catalogue.
MAX_TITLE_LENGTH = 80
MAX_SHARDS = 1024
TITLES_PER_SHARD = 3
CANDIDATES_PER_TITLE = 4  # Items often share a title.
POPULAR_ITEMS_PER_SHARD = 128
SAMPLED_USER_COUNT = 4
ITEMS_PER_USER = 8


def get_short_titles(snapshot: Snapshot, item_indices: IntArray) -> list[str]:
    """Return labels for items.

    Args:
        snapshot: The catalogue.
        item_indices: The items.

    Returns:
        Each item's truncated title, or its id if it has no text.
    """
    titles = snapshot.metadata.get_titles(item_indices)
    item_ids = snapshot.id_map.ids.take(item_indices).to_pylist()
    labels = []
    for title, item_id in zip(titles, item_ids, strict=True):
        label = title or item_id
        if len(label) > MAX_TITLE_LENGTH:
            label = f"{label[:MAX_TITLE_LENGTH]}…"
        labels.append(label)
    return labels


def get_largest_shards(snapshot: Snapshot, shard_count: int) -> dict[str, IntArray]:
    """Return the items of the semantic IDs that have the most items.

    Args:
        snapshot: The catalogue.
        shard_count: The number of IDs.

    Returns:
        For each ID, formatted like `3-17`, its items by descending popularity.
    """
    sizes = np.bincount(snapshot.item_shards)
    shard_items = np.split(snapshot.item_order, sizes.cumsum()[:-1])
    largest_shards = {}
    for shard in np.argsort(-sizes, kind="stable")[:shard_count]:
        items = shard_items[shard]
        label = "-".join(str(code) for code in snapshot.semantic_ids[items[0]])
        largest_shards[label or "none"] = items
    return largest_shards


def describe_shards(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Describe each semantic ID by the popular items that are nearest to their centroid.

    Args:
        snapshot: The catalogue.

    Returns:
        The `id`, the `size` and a few `titles` of each ID, largest first.
    """
    descriptions = []
    for label, items in get_largest_shards(snapshot, MAX_SHARDS).items():
        vectors = snapshot.get_vectors(items[:POPULAR_ITEMS_PER_SHARD])
        by_centrality = np.argsort(-vectors @ vectors.mean(0))
        central_items = items[by_centrality[: CANDIDATES_PER_TITLE * TITLES_PER_SHARD]]
        distinct_titles = list(dict.fromkeys(get_short_titles(snapshot, central_items)))
        descriptions.append(
            {"id": label, "size": len(items), "titles": distinct_titles[:TITLES_PER_SHARD]}
        )
    return descriptions


def sample_users(recommender: Recommender, batch: EvaluationBatch) -> list[dict[str, Any]]:
    """Show the recommendations of the first users who have a history, without their ids.

    Args:
        recommender: The recommender.
        batch: Users in random order.

    Returns:
        For each user: the counts of `events` and `targets`, the titles of the newest `history`
        items, and the `recommended` and `next` items as pairs of a title and whether it is a hit.
    """
    snapshot = recommender.snapshot
    query_indices = np.flatnonzero(batch.histories.lengths)[:SAMPLED_USER_COUNT]
    ranking = recommender.rank(batch.histories[query_indices], ITEMS_PER_USER)
    users = []
    for query_index, ranked_items in zip(query_indices.tolist(), ranking.items, strict=True):
        history = batch.histories.get_items(query_index)
        recommended = ranked_items[ranked_items != NO_ITEM]
        targets = batch.targets.get_items(query_index)
        known_targets = targets[targets != UNKNOWN_ITEM]
        is_missed = ~np.isin(known_targets, recommended)
        hits_first = known_targets[np.argsort(is_missed, kind="stable")]
        users.append(
            {
                "events": len(history),
                "targets": len(targets),
                "history": get_short_titles(snapshot, history[::-1][:ITEMS_PER_USER]),
                "recommended": _mark_hits(snapshot, recommended, known_targets),
                "next": _mark_hits(snapshot, hits_first[:ITEMS_PER_USER], recommended),
            }
        )
    return users


def _mark_hits(snapshot: Snapshot, items: IntArray, hit_items: IntArray) -> list[tuple[str, bool]]:
    is_hit = np.isin(items, hit_items).tolist()
    return list(zip(get_short_titles(snapshot, items), is_hit, strict=True))
