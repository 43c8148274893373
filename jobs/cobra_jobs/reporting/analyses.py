"""Computes the paper's analyses for a run's report."""

import json

from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import ANALYSES_FILE, EvaluateOutput, IndexOutput, SplitOutput
from cobra_jobs.workspace.run_results import RunResults
from cobra_model.evaluation.analyses import (
    compute_cosine_matrices,
    compute_item_projection,
    compute_tau_sweep,
)
from cobra_model.evaluation.batch import iterate_evaluation_batches
from cobra_model.recommender import Recommender
from cobra_model.retrieval.snapshot import Snapshot
from feature_store.storage.arrow_tables import open_dataset

TAU_SWEEP_USERS = 1024


def write_analyses(results: RunResults, workspace: Workspace) -> None:
    """Compute the data of the paper's Figures 4, 5 and 6, and store it with the evaluation.

    Args:
        results: The results of a run that has reached `evaluate`.
        workspace: Its workspace, which may also hold a `without_id` model of the same split.
    """
    split = results[SplitOutput]
    recommender = Recommender.load(results[IndexOutput].directory / "test")
    snapshot = recommender.snapshot
    test_set = open_dataset(split.directory / "test")
    batch = next(iterate_evaluation_batches(test_set, snapshot.id_map, TAU_SWEEP_USERS))
    ablation = workspace.ledger.find_latest(
        IndexOutput, lambda index: index.preset == "without_id" and index.split_key == split.key
    )
    ablation_snapshot = Snapshot.load(ablation.directory / "test") if ablation else None
    analyses = {
        "taus": compute_tau_sweep(recommender, batch),
        "cosines": compute_cosine_matrices(snapshot, ablation_snapshot),
        "map": compute_item_projection(snapshot),
    }
    (results[EvaluateOutput].directory / ANALYSES_FILE).write_text(json.dumps(analyses))
