"""Beam search beside decoding without a KV cache, and shard search beside exhaustive search.

Tensor shapes follow the legend of `cobra_model`.
"""

import copy
import math
from dataclasses import replace

import faiss
import numpy as np
import torch
from torch import Tensor

from benchmark_context import BenchmarkContext
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.workspace.outputs import IndexOutput, SplitOutput
from cobra_model.data.histories import Histories
from cobra_model.data.packed_sequences import PackedSequences
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray
from cobra_model.evaluation.batch import EvaluationBatch, iterate_evaluation_batches
from cobra_model.evaluation.metrics import compute_recall
from cobra_model.recommender import Recommender
from cobra_model.retrieval.beam_search import run_beam_search
from cobra_model.retrieval.cascade import BATCH_SIZE, CascadeGenerator
from cobra_model.retrieval.retriever import CascadeRetriever, SearchResults
from feature_store.storage.arrow_tables import open_dataset
from markdown_tables import print_header, print_row
from measurement import measure_seconds

K = 100
BEAM_COUNT = 32
USER_COUNT = 2048
REPEAT_COUNT = 5
ITEMS_PER_MATRIX_PRODUCT = 65_536
EXACT_SEARCH_BATCH_SIZE = 128
ALL_BEAMS = 2**20  # More than any model has shards.


def run_benchmark(context: BenchmarkContext) -> None:
    """Print the times of beam search and of item search, and the recall that approximation costs.

    Args:
        context: Provides the real and the simulated data set.
    """
    runs = {
        "real": context.run_on_real_log("index"),
        "simulated": context.run_on_simulated_log("index"),
    }
    print_header("Model", "Items in a history", "Beam search, ms", "Decoding again, ms", "Ratio")
    for name, run in runs.items():
        recommender, batch = _load_recommender_and_test_batch(run)
        retriever = recommender.retriever
        window = retriever.network.dimensions.window
        median_length = min(int(np.median(batch.histories.lengths)), window)
        for length in sorted({median_length, window}):
            long_enough_indices = np.flatnonzero(batch.histories.lengths >= length)
            query_indices = np.resize(long_enough_indices, BATCH_SIZE)
            _compare_decoding(name, retriever, batch.histories[query_indices].truncate(length))

    recommender, batch = _load_recommender_and_test_batch(runs["simulated"])
    print()
    _compare_search_times(recommender, batch.histories)
    print()
    _compare_search_recall(recommender, batch)


def _load_recommender_and_test_batch(run: RunContext) -> tuple[Recommender, EvaluationBatch]:
    recommender = Recommender.load(run.results[IndexOutput].directory / "test")
    test = open_dataset(run.results[SplitOutput].directory / "test")
    batch = next(iterate_evaluation_batches(test, recommender.snapshot.id_map, USER_COUNT))
    return recommender, batch


@torch.no_grad()
def _compare_decoding(name: str, retriever: CascadeRetriever, histories: Histories) -> None:
    network = retriever.network
    sequences = PackedSequences.from_histories(histories)
    query_indices = torch.arange(len(histories), device=network.device)[:, None]

    def decode_with_cache() -> Tensor:
        prefill, _ = retriever.run_prefill(histories)
        beams = run_beam_search(network, prefill, retriever.prefix_tree, BEAM_COUNT)
        return network.predict_vectors(beams.states, prefill, query_indices)

    # The baseline is given the beams, so it does not pay for selecting them.
    beam_ids = _find_beam_ids(retriever, histories)

    def decode_without_cache() -> Tensor:
        prefill, _ = retriever.run_prefill(histories)
        history_tokens = _embed_histories(retriever, sequences)
        states = [
            _decode_id_without_cache(retriever, history_tokens, prefill.context, semantic_ids)
            for semantic_ids in beam_ids.unbind(1)
        ]
        return network.predict_vectors(torch.cat(states, 1), prefill, query_indices)

    torch.testing.assert_close(decode_with_cache(), decode_without_cache(), atol=1e-3, rtol=0)
    cached_seconds = measure_seconds(decode_with_cache, REPEAT_COUNT)
    uncached_seconds = measure_seconds(decode_without_cache, REPEAT_COUNT)
    print_row(
        name,
        histories.lengths[0],
        f"{1000 * cached_seconds:.0f}",
        f"{1000 * uncached_seconds:.0f}",
        f"{uncached_seconds / cached_seconds:.1f}",
    )


def _find_beam_ids(retriever: CascadeRetriever, histories: Histories) -> Tensor:
    """Return [Q, M, L]: the semantic IDs that beam search selects."""
    prefill, _ = retriever.run_prefill(histories)
    beams = run_beam_search(retriever.network, prefill, retriever.prefix_tree, BEAM_COUNT)
    semantic_ids = retriever.shards.semantic_ids[beams.shard_indices.cpu()]
    return torch.as_tensor(semantic_ids, device=retriever.network.device)


def _embed_histories(retriever: CascadeRetriever, sequences: PackedSequences) -> Tensor:
    """Return [Q, T, D]: the decoder's input for histories of equal length."""
    network = retriever.network
    snapshot = retriever.snapshot
    vectors = snapshot.get_vectors(sequences.item_indices) * math.sqrt(network.settings.width)
    semantic_ids = snapshot.semantic_ids[sequences.item_indices]
    arrays = [semantic_ids, vectors, sequences.positions, sequences.gap_buckets]
    tensors = [torch.as_tensor(array, device=network.device) for array in arrays]
    return network.embed_items(*tensors)


def _decode_id_without_cache(
    retriever: CascadeRetriever, history_tokens: Tensor, user_context: Tensor, semantic_ids: Tensor
) -> Tensor:
    """Return [Q, 1, D]: the state after [Q, L] `semantic_ids`, with a full pass for each code."""
    network = retriever.network
    tokens_per_item = semantic_ids.shape[1] + 1
    tokens = history_tokens
    for level, codes in enumerate(semantic_ids.T):
        code_tokens = network.embed_codes(level, codes) + user_context
        tokens = torch.cat([tokens, code_tokens[:, None]], 1)
        token_count = tokens.shape[1]
        token_indices = torch.arange(token_count, device=network.device)
        item_positions = token_indices // tokens_per_item
        distances = item_positions[:, None] - item_positions
        causal_mask = token_indices[:, None] >= token_indices
        bias = network.decoder.build_attention_bias(distances[None], causal_mask[None])
        states, _ = network.decoder.run_prefill(tokens, bias, stride=token_count)
    return states


def _compare_search_times(recommender: Recommender, histories: Histories) -> None:
    ranker = recommender.default_ranker
    retriever = recommender.retriever
    index_vectors = retriever.snapshot.index_vectors
    histories = histories[histories.lengths > 0][:BATCH_SIZE]
    search_size = retriever.get_search_size(K)
    queries = retriever.build_queries(histories, search_size.beam_count, retriever.model.fusion)
    first_beam_vectors = np.ascontiguousarray(queries.vectors[:, 0])

    def search_with_faiss() -> None:
        faiss.knn(first_beam_vectors, index_vectors, K, faiss.METRIC_INNER_PRODUCT)

    def search_with_torch() -> None:
        _find_top_scores(first_beam_vectors, index_vectors)

    def search_shards() -> None:
        results = retriever.search(queries, search_size.items_per_beam)
        _select_top_items(recommender, results, histories)

    exact_seconds = {
        "Exact search, FAISS": measure_seconds(search_with_faiss, repeat_count=2),
        "Exact search, torch": measure_seconds(search_with_torch, REPEAT_COUNT),
    }
    cobra_seconds = {
        "Shard search and BeamFusion": measure_seconds(search_shards, REPEAT_COUNT),
        "Whole recommendation": measure_seconds(lambda: ranker.rank(histories, K), REPEAT_COUNT),
    }
    best_exact_seconds = min(exact_seconds.values())
    print_header(f"{len(index_vectors):,} simulated items", "ms a user", "Times as fast as exact")
    for name, seconds in (exact_seconds | cobra_seconds).items():
        milliseconds_per_user = 1000 * seconds / len(histories)
        print_row(name, f"{milliseconds_per_user:.2f}", f"{best_exact_seconds / seconds:.1f}")
    single_user_seconds = measure_seconds(lambda: ranker.rank(histories[:1], K), repeat_count=20)
    print(f"\nOne user alone: {1000 * single_user_seconds:.1f} ms")


def _find_top_scores(query_vectors: FloatArray, index_vectors: FloatArray) -> Tensor:
    queries = torch.from_numpy(query_vectors)
    chunk_top_scores = []
    for chunk in torch.from_numpy(index_vectors).split(ITEMS_PER_MATRIX_PRODUCT):
        scores = queries @ chunk.T
        chunk_top_scores.append(scores.topk(K, sorted=False).values)
    return torch.cat(chunk_top_scores, 1).topk(K).values


def _select_top_items(
    recommender: Recommender, results: SearchResults, histories: Histories
) -> IntArray:
    fusion = recommender.model.fusion
    generator = CascadeGenerator(recommender.retriever, fusion, recommender.excludes_seen())
    generator.mask_seen_items(results, histories)
    candidates = generator.fuse(results)
    return recommender.default_ranker.postprocessor.select_top_k(candidates, histories, K).items


def _compare_search_recall(recommender: Recommender, batch: EvaluationBatch) -> None:
    retriever = recommender.retriever
    beam_count, items_per_beam = retriever.get_search_size(K)
    exact_snapshot = replace(retriever.snapshot, approximate_index=None)
    exact_retriever = copy.copy(retriever)
    exact_retriever.shards = exact_snapshot.build_shard_index(retriever.allowed)

    def rank_with_exact_search(searched_beam_count: int) -> IntArray:
        items = np.full((len(batch.histories), K), NO_ITEM)
        nonempty_indices = np.flatnonzero(batch.histories.lengths)
        for start in range(0, len(nonempty_indices), EXACT_SEARCH_BATCH_SIZE):
            query_indices = nonempty_indices[start : start + EXACT_SEARCH_BATCH_SIZE]
            histories = batch.histories[query_indices]
            queries = exact_retriever.build_queries(
                histories, searched_beam_count, retriever.model.fusion
            )
            results = exact_retriever.search(queries, items_per_beam)
            items[query_indices] = _select_top_items(recommender, results, histories)
        return items

    rankings = {
        "The default": recommender.retrieval_ranker.rank(batch.histories, K).items,
        "Its shards, exactly": rank_with_exact_search(beam_count),
        "Every shard, exactly": rank_with_exact_search(ALL_BEAMS),
    }
    group_masks = batch.build_group_masks(retriever.snapshot)
    print_header("Search", f"R@{K}", f"First-time R@{K}")
    for name, items in rankings.items():
        recall = _compute_mean_recall(batch, items, group_masks["users_with_history"])
        first_time_recall = _compute_mean_recall(batch, items, group_masks["first_time_targets"])
        print_row(name, f"{recall:.4f}", f"{first_time_recall:.4f}")


def _compute_mean_recall(batch: EvaluationBatch, items: IntArray, target_mask: BoolArray) -> float:
    hits, target_counts = batch.find_hits(items, target_mask)
    has_targets = target_counts > 0
    return compute_recall(hits[has_targets], target_counts[has_targets], K).mean()
