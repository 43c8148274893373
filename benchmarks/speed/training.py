"""Training on real data: time to a peer's best NDCG, and a step's share of the peak FLOP rate."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmark_context import BenchmarkContext
from cobra_jobs.pipeline.stages.train import load_training_data
from cobra_jobs.workspace.outputs import AssignIdsOutput
from cobra_model.evaluation.batch import iterate_evaluation_batches
from cobra_model.evaluation.metrics import compute_ndcg
from cobra_model.items.rqvae import RqVae
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.runtime import get_device
from cobra_model.settings import ModelSettings
from cobra_model.training.examples import iterate_training_batches
from cobra_model.training.train import create_trainer, train_model
from cobra_model.training.training_data import TrainingData
from markdown_tables import print_header, print_row
from measurement import measure_seconds

K = 10
OBJECTIVE = "next_item"
STEP_COUNTS = range(20, 401, 20)  # Tried in order, until one reaches the peer's NDCG.
TIMED_STEP_COUNT = 30
MATRIX_SIZE = 2048


def run_benchmark(context: BenchmarkContext) -> None:
    """Print a step's FLOP rate, then the NDCG and CPU time of SASRec and of COBRA.

    Args:
        context: Provides the real data set and the peers' environment.
    """
    run = context.run_on_real_log("assign-ids")
    data = load_training_data(run)
    rqvae = RqVae.load(run.results[AssignIdsOutput].directory)
    _print_step_flop_rate(data, rqvae)

    peer_results = context.get_or_measure("sasrec", partial(_train_peer, context, data))
    print_header("System, on one thread", f"Validation NDCG@{K}", "CPU seconds")
    for result in peer_results:
        name = f"RecTools SASRec, {result['settings']}"
        print_row(name, f"{result['ndcg']:.4f}", f"{result['seconds']:.0f}")
    best_peer_ndcg = max(result["ndcg"] for result in peer_results)

    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    for step_count in STEP_COUNTS:
        recommender, cpu_seconds = _train_recommender(data, rqvae, step_count)
        ndcg = _compute_validation_ndcg(recommender, data.validation)
        print_row(f"COBRA, {step_count} steps", f"{ndcg:.4f}", f"{cpu_seconds:.1f}")
        if ndcg >= best_peer_ndcg:
            break
    torch.set_num_threads(original_thread_count)


def _train_peer(context: BenchmarkContext, data: TrainingData) -> list[dict[str, Any]]:
    """Export the validation histories and targets, and train SASRec on them."""
    users = data.validation.to_table().to_pandas()
    events = users[["user_id", "items"]].explode("items").rename(columns={"items": "item_id"})
    # RecTools orders a history by time, so each event's position becomes its timestamp.
    positions = events.groupby("user_id").cumcount()
    events["datetime"] = positions.astype("datetime64[s]")
    targets = users[["user_id"]].assign(item_id=users["targets"].str[0])

    training_path = context.directory / "training.parquet"
    validation_path = context.directory / "validation.parquet"
    events.to_parquet(training_path, index=False)
    targets.to_parquet(validation_path)
    return context.run_peer("sasrec.py", training_path, validation_path, thread_count=1)


def _train_recommender(
    data: TrainingData, rqvae: RqVae, step_count: int
) -> tuple[Recommender, float]:
    """Return an untuned recommender and its CPU seconds.

    The time includes set-up and the snapshot, whose item factors are learned too.
    """
    settings = ModelSettings.model_validate({"training": {"steps": step_count}})
    data_without_validation = replace(data, validation=ds.dataset(pa.table({"user_id": []})))
    start_time = time.process_time()
    model = train_model(data_without_validation, settings, OBJECTIVE, rqvae=rqvae).model
    snapshot = build_snapshot(model, data.catalogue, data.item_statistics, earliest_query_time=0)
    cpu_seconds = time.process_time() - start_time
    return Recommender(model, snapshot, "exclude"), cpu_seconds


def _compute_validation_ndcg(recommender: Recommender, validation: ds.Dataset) -> float:
    user_scores = []
    for batch in iterate_evaluation_batches(validation, recommender.snapshot.id_map):
        ranking = recommender.rank(batch.histories, K)
        hits, target_counts = batch.find_hits(ranking.items)
        user_scores.append(compute_ndcg(hits, target_counts, K))
    return np.concatenate(user_scores).mean()


def _print_step_flop_rate(data: TrainingData, rqvae: RqVae) -> None:
    trainer = create_trainer(data, ModelSettings(), OBJECTIVE, rqvae=rqvae)
    rng = np.random.default_rng(0)
    batch_iterator = iterate_training_batches(trainer.model, data, -np.inf, np.inf, rng)
    batches = list(islice(batch_iterator, TIMED_STEP_COUNT))

    def run_steps() -> None:
        for batch in batches:
            trainer.run_step(batch)

    # PyTorch has no FLOP formula for the in-place `addmm_`.
    flop_formulas = {torch.ops.aten.addmm_: _count_addmm_flops}
    with FlopCounterMode(display=False, custom_mapping=flop_formulas) as flop_counter:
        run_steps()
    seconds = measure_seconds(run_steps)
    flop_rate = flop_counter.get_total_flops() / seconds
    peak_flop_rate = _measure_peak_flop_rate()
    print(
        f"A step on {get_device()}: {1000 * seconds / TIMED_STEP_COUNT:.0f} ms, "
        f"{flop_rate / 1e9:.0f} GFLOP/s, which is {flop_rate / peak_flop_rate:.0%} of a matrix "
        f"product's {peak_flop_rate / 1e9:.0f}.\n"
    )


def _count_addmm_flops(
    bias_shape: Sequence[int], left_shape: Sequence[int], right_shape: Sequence[int], **_: object
) -> int:
    return 2 * left_shape[0] * left_shape[1] * right_shape[1]


def _measure_peak_flop_rate() -> float:
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=get_device())

    def multiply_matrices() -> None:
        product = matrix @ matrix
        product[0, 0].item()  # Waits for the device.

    return 2 * MATRIX_SIZE**3 / measure_seconds(multiply_matrices, repeat_count=10)
