"""The data of the paper's Figures 4, 5 and 6, for any model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from cobra_model.data.histories import Histories
from cobra_model.data.item_ids import UNKNOWN_ITEM
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import IntArray
from cobra_model.errors import ModelError
from cobra_model.evaluation.batch import EvaluationBatch
from cobra_model.evaluation.metrics import compute_diversity, compute_recall
from cobra_model.evaluation.samples import get_largest_shards, get_short_titles
from cobra_model.recommender import Recommender
from cobra_model.retrieval.cascade import BATCH_SIZE, CascadeGenerator
from cobra_model.retrieval.snapshot import Snapshot

SWEEP_TAUS = (0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3)
SWEEP_CUTOFFS = (10, 100, 500, 2000)


def compute_tau_sweep(recommender: Recommender, batch: EvaluationBatch) -> dict[str, Any]:
    """Measure how τ trades recall against diversity, on the users who have a history.

    Args:
        recommender: The recommender.
        batch: The users.

    Returns:
        The number of `users`, the `taus`, the model's `tuned` τ, and for each cutoff the mean
        `recall` and `diversity` at each τ.
    """
    query_indices = np.flatnonzero(batch.histories.lengths)
    recalls: dict[int, list[float]] = {k: [] for k in SWEEP_CUTOFFS}
    diversities: dict[int, list[float]] = {k: [] for k in SWEEP_CUTOFFS}
    for items in _rank_at_each_tau(recommender, batch.histories, query_indices):
        hits, target_counts = batch.find_hits(items)
        shards = recommender.snapshot.get_shards(items[query_indices])
        for k in SWEEP_CUTOFFS:
            recall = compute_recall(hits[query_indices], target_counts[query_indices], k)
            recalls[k].append(float(recall.mean()))
            diversities[k].append(float(compute_diversity(shards, k).mean()))
    return {
        "users": len(query_indices),
        "taus": SWEEP_TAUS,
        "tuned": recommender.model.fusion.tau,
        "recall": recalls,
        "diversity": diversities,
    }


def _rank_at_each_tau(
    recommender: Recommender, histories: Histories, query_indices: IntArray
) -> IntArray:
    """Return [taus, Q, K] items without trending padding. Each history is searched only once."""
    generator = CascadeGenerator(
        recommender.retriever, recommender.model.fusion, recommender.excludes_seen()
    )
    postprocessor = recommender.retrieval_ranker.postprocessor
    k = max(SWEEP_CUTOFFS)
    items = np.full((len(SWEEP_TAUS), len(histories), k), NO_ITEM)
    for start in range(0, len(query_indices), BATCH_SIZE):
        rows = query_indices[start : start + BATCH_SIZE]
        results = generator.retrieve(histories[rows], k)
        for tau_index, tau in enumerate(SWEEP_TAUS):
            fusion = replace(generator.fusion, tau=tau)
            candidates = replace(generator, fusion=fusion).fuse(results)
            items[tau_index, rows] = postprocessor.select_top_k(
                candidates, histories[rows], k
            ).items
    return items


def compute_cosine_matrices(
    snapshot: Snapshot, snapshot_without_ids: Snapshot | None
) -> dict[str, Any]:
    """Compute the cosine similarities between sampled items of the largest semantic IDs.

    Args:
        snapshot: The catalogue under the model.
        snapshot_without_ids: The same catalogue under a model that has no IDs, for comparison.

    Returns:
        The semantic ID of each row as `ids`, and the `matrices` by title.

    Raises:
        ModelError: If `snapshot_without_ids` lacks a sampled item.
    """
    items, labels = _sample_items(snapshot, shard_count=6, items_per_shard=25)
    vectors = snapshot.get_vectors(items)
    matrices = {"With IDs": (vectors @ vectors.T).astype(float)}
    if snapshot_without_ids is not None:
        item_ids = snapshot.id_map.ids.take(items)
        other_items = snapshot_without_ids.id_map.get_indices(item_ids)
        missing_ids = item_ids.filter(other_items == UNKNOWN_ITEM).to_pylist()
        if missing_ids:
            raise ModelError(f"`snapshot_without_ids` has no item {missing_ids[0]!r}.")
        other_vectors = snapshot_without_ids.get_vectors(other_items)
        matrices["Without IDs"] = (other_vectors @ other_vectors.T).astype(float)
        matrices["The difference"] = matrices["With IDs"] - matrices["Without IDs"]
    rounded = {title: matrix.round(2).tolist() for title, matrix in matrices.items()}
    return {"ids": labels, "matrices": rounded}


def compute_item_projection(snapshot: Snapshot) -> dict[str, Any]:
    """Project sampled items of the largest semantic IDs to two dimensions with t-SNE.

    Args:
        snapshot: The catalogue.

    Returns:
        The lists `x`, `y`, `ids` (semantic IDs) and `titles`, with one element per item.
    """
    items, labels = _sample_items(snapshot, shard_count=12, items_per_shard=100)
    tsne = TSNE(perplexity=min(30, len(items) / 4), max_iter=500, random_state=0)
    # t-SNE calls BLAS inside OpenMP loops, where a multithreaded OpenBLAS warns that it may hang.
    with threadpool_limits(1, "blas"):
        points = tsne.fit_transform(snapshot.get_vectors(items)).astype(float).round(2)
    return {
        "x": points[:, 0].tolist(),
        "y": points[:, 1].tolist(),
        "ids": labels,
        "titles": get_short_titles(snapshot, items),
    }


def _sample_items(
    snapshot: Snapshot, shard_count: int, items_per_shard: int
) -> tuple[IntArray, list[str]]:
    """Return random items, grouped by semantic ID, and the formatted ID of each."""
    rng = np.random.default_rng(0)
    samples = []
    labels = []
    for label, items in get_largest_shards(snapshot, shard_count).items():
        sample = rng.permutation(items)[:items_per_shard]
        samples.append(sample)
        labels.extend([label] * len(sample))
    return np.concatenate(samples), labels
