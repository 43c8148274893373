"""Scores rankers on a test set."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from pyarrow.dataset import Dataset

from cobra_jobs.registry.gate import GATE_K, MODEL, RETRIEVAL
from cobra_model.data.ragged import FloatArray
from cobra_model.evaluation.accumulator import CUTOFFS, MetricAccumulator
from cobra_model.evaluation.batch import EvaluationBatch, iterate_evaluation_batches
from cobra_model.evaluation.metrics import compute_ndcg
from cobra_model.ranking.pipeline import Ranker
from cobra_model.ranking.ranking import Ranking
from cobra_model.recommender import Recommender
from cobra_model.retrieval.snapshot import Snapshot
from cobra_model.runtime import ProgressCallback

type BatchCallback = Callable[[EvaluationBatch, Mapping[str, Ranking]], None]


class RankerScores(NamedTuple):
    """One ranker's results."""

    metrics: MetricAccumulator
    gate_scores: FloatArray  # each user's NDCG at `GATE_K`


def list_rankers(recommender: Recommender) -> dict[str, Ranker]:
    """List what an evaluation compares.

    Args:
        recommender: A model with its snapshot.

    Returns:
        The model, COBRA's own ranking if a reranker changes it, and the baselines, by name.
    """
    rankers: dict[str, Ranker] = {MODEL: recommender}
    if recommender.model.reranker is not None:
        rankers[RETRIEVAL] = recommender.retrieval_ranker
    for name in sorted(recommender.model.baselines):
        rankers[name] = recommender.with_baseline(name)
    return rankers


def score_rankers(
    rankers: Mapping[str, Ranker],
    test_set: Dataset,
    snapshot: Snapshot,
    progress: ProgressCallback,
    on_batch: BatchCallback | None = None,
) -> dict[str, RankerScores]:
    """Rank every test user with every ranker.

    Args:
        rankers: The rankers, by name.
        test_set: Users' histories and targets.
        snapshot: The catalogue that the rankers share.
        progress: Receives the number of users that are done.
        on_batch: Receives each batch with its rankings.

    Returns:
        The results, by name.
    """
    user_count = test_set.count_rows()
    completed = 0
    accumulators = {name: MetricAccumulator() for name in rankers}
    gate_scores: dict[str, list[FloatArray]] = {name: [] for name in rankers}
    for batch in iterate_evaluation_batches(test_set, snapshot.id_map):
        rankings = {}
        for name, ranker in rankers.items():
            rankings[name] = ranker.rank(batch.histories, max(CUTOFFS))
            accumulators[name].add(batch, rankings[name], snapshot)
            hits, target_counts = batch.find_hits(rankings[name].items)
            gate_scores[name].append(compute_ndcg(hits, target_counts, GATE_K))
        if on_batch:
            on_batch(batch, rankings)
        completed += len(batch.histories)
        progress(completed, user_count)
    return {
        name: RankerScores(accumulators[name], np.concatenate(gate_scores[name]))
        for name in rankers
    }
