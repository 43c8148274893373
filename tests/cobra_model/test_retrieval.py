import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cobra_model.data.packed_sequences import PackedSequences
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.errors import ModelError
from cobra_model.model import FusionParameters
from cobra_model.recommender import Recommender
from cobra_model.retrieval.beam_fusion import apply_beam_fusion
from cobra_model.retrieval.beam_search import run_beam_search
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.retrieval.ivf_pq import IvfPqIndex
from cobra_model.retrieval.shards import ShardIndex
from support import synthetic_data


@pytest.fixture(scope="module")
def three_level_recommender(train_recommender):
    sequences = synthetic_data.generate_sequences(50, 8)
    return train_recommender(sequences, ids={"levels": 3, "codes": 4}, training={"steps": 5})


def decode_without_cache(recommender, history, context, prefix):
    """Return the last hidden state of one full pass over a history and a beam's codes."""
    network = recommender.model.network
    snapshot = recommender.snapshot
    window = PackedSequences.from_histories(history)
    arrays = [
        snapshot.semantic_ids[window.item_indices],
        snapshot.get_vectors(window.item_indices) * network.settings.width**0.5,
        window.positions,
        window.gap_buckets,
    ]
    [tokens] = network.embed_items(*[torch.tensor(x, device=network.device) for x in arrays])
    for level, code in enumerate(prefix):
        code_token = network.embed_codes(level, torch.tensor([code], device=network.device))
        tokens = torch.cat([tokens, code_token + context])
    token_indices = torch.arange(len(tokens), device=network.device)
    slots = token_indices // (network.dimensions.level_count + 1)
    is_causal = token_indices[:, None] >= token_indices
    bias = network.decoder.build_attention_bias((slots[:, None] - slots)[None], is_causal[None])
    states, _ = network.decoder.run_prefill(tokens[None], bias, stride=1)
    return states[0, -1]


def run_reference_beam_search(recommender, history, context, user_state, beam_count):
    """Return the log-probability of each of the best IDs, best first."""
    semantic_ids = [tuple(codes) for codes in recommender.snapshot.semantic_ids.tolist()]
    beams = {(): 0.0}
    for level, code_head in enumerate(recommender.model.network.code_heads):
        valid_prefixes = {codes[: level + 1] for codes in semantic_ids}
        extensions = {}
        for prefix, log_prob in beams.items():
            state = decode_without_cache(recommender, history, context, prefix)
            if level == 0:
                state = state + user_state
            for code, code_log_prob in enumerate(code_head(state).log_softmax(0).tolist()):
                if (*prefix, code) in valid_prefixes:
                    extensions[*prefix, code] = log_prob + code_log_prob
        best_prefixes = sorted(extensions, key=extensions.get, reverse=True)[:beam_count]
        beams = {prefix: extensions[prefix] for prefix in best_prefixes}
    return beams


@pytest.mark.parametrize("beam_count", [1, 5, 100])
@torch.no_grad()
def test_cached_beam_search_equals_a_plain_reference(
    three_level_recommender, build_histories, beam_count
):
    recommender = three_level_recommender
    network = recommender.model.network
    retriever = recommender.retriever
    sequences = synthetic_data.generate_sequences(3, 4)
    histories = build_histories([items[: user + 2] for user, items in enumerate(sequences)])
    prefill, _ = retriever.run_prefill(histories)
    beams = run_beam_search(network, prefill, retriever.prefix_tree, beam_count)
    scaled_user_embedding = prefill.history.user_embedding * network.settings.width**0.5
    user_states = network.user_projection(scaled_user_embedding)

    for row in range(len(histories)):
        query = (recommender, histories[row : row + 1], prefill.context[row])
        expected = run_reference_beam_search(*query, user_states[row], beam_count)
        beam_ids = retriever.shards.semantic_ids[beams.shard_indices[row].tolist()]
        assert [tuple(codes) for codes in beam_ids] == list(expected)
        assert beams.log_probs[row].tolist() == pytest.approx(list(expected.values()), abs=1e-4)
        expected_states = torch.stack([decode_without_cache(*query, codes) for codes in expected])
        torch.testing.assert_close(beams.states[row], expected_states, atol=1e-4, rtol=1e-4)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.integers(0, 1000), st.integers(1, 80), st.integers(1, 12))
def test_shard_search_equals_brute_force(seed, item_count, result_count):
    rng = np.random.default_rng(seed)
    semantic_ids = rng.integers(3, size=(item_count, 2))
    vectors = rng.standard_normal((item_count, 8), np.float32)
    allowed = rng.random(item_count) < 0.9
    allowed[0] = True
    order = np.lexsort(semantic_ids.T[::-1])
    shards = ShardIndex(order, semantic_ids[order], vectors[order], allowed[order])
    shard_indices = rng.integers(len(shards), size=30)
    queries = rng.standard_normal((30, 8), np.float32)

    items, scores = shards.search(shard_indices, queries, result_count)
    for row, shard in enumerate(shard_indices):
        members = np.flatnonzero((semantic_ids == shards.semantic_ids[shard]).all(1) & allowed)
        expected = members[np.argsort(-vectors[members] @ queries[row])][:result_count]
        padding = [NO_ITEM] * (result_count - len(expected))
        assert items[row].tolist() == [*expected, *padding]
        expected_scores = vectors[expected] @ queries[row]
        assert scores[row, : len(expected)] == pytest.approx(expected_scores, abs=1e-5)


@pytest.mark.parametrize("allowed_fraction", [1, 0.5, 0.01])
def test_approximate_search_has_high_recall_and_exact_scores(allowed_fraction):
    rng = np.random.default_rng(0)
    item_shards = np.repeat(np.arange(4), 1000)
    allowed = rng.random(4000) < allowed_fraction
    vectors = rng.standard_normal((4000, 65), np.float32)
    vectors[:, -1] *= 3  # Like the trend dimension.
    queries = rng.standard_normal((40, 65), np.float32)
    shard_indices = rng.integers(4, size=40)
    rows = (np.arange(4000), item_shards[:, None], vectors, allowed)
    approximate_index = IvfPqIndex.from_vectors(vectors, np.full(4, 1000))

    best_items, _ = ShardIndex(*rows).search(shard_indices, queries, 5)
    items, scores = ShardIndex(*rows, approximate_index).search(shard_indices, queries, 40)
    is_retrieved = (best_items[:, :, None] == items[:, None]).any(2)
    assert is_retrieved.mean() > 0.97
    is_item = items != NO_ITEM
    assert allowed[items[is_item]].all()
    assert (item_shards[items] == shard_indices[:, None])[is_item].all()
    exact_scores = np.vecdot(vectors[items], queries[:, None])
    assert scores[is_item] == pytest.approx(exact_scores[is_item], abs=1e-4)


def test_with_an_approximate_index_a_short_list_is_a_prefix_of_a_long_one(
    retrieval_recommender, catalogue, build_training_data, build_histories, tmp_path, monkeypatch
):
    recommender = retrieval_recommender
    monkeypatch.setattr("cobra_model.retrieval.indexing.MAX_EXACT_SEARCH_ITEMS", 100)
    monkeypatch.setattr("cobra_model.retrieval.retriever.FAST_SEARCH_DEPTH", 8)
    statistics = build_training_data(synthetic_data.generate_sequences(200, 6)).item_statistics
    built = Recommender(recommender.model, build_snapshot(recommender.model, catalogue, statistics))
    built.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    assert loaded.default_ranker.prefix_length == 8

    sequences = synthetic_data.generate_sequences(30, 4)
    histories = build_histories([items[:-1] for items in sequences])
    short = built.rank(histories, 5)
    long = loaded.rank(histories, 100)
    assert short.items.tolist() == long.items[:, :5].tolist()
    assert (np.diff(long.scores) <= 0).all()
    assert all(len(set(row)) == 100 for row in long.items.tolist())
    targets = np.array([int(items[-1]) for items in sequences])
    assert (short.items == targets[:, None]).any(1).mean() > 0.8


def test_beam_fusion_is_the_papers_formula():
    torch.manual_seed(0)
    log_probs = torch.randn(2, 3)
    cosines = torch.rand(2, 3, 4)
    expected = (0.9 * log_probs).softmax(1)[..., None] * (16 * cosines).softmax(2)
    actual = apply_beam_fusion(log_probs, cosines, FusionParameters(tau=0.9, psi=16))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("weight", ["vector_head.bias", "code_heads.0.bias", "decoder.norm.bias"])
def test_a_nan_output_is_an_error(recommender, weight):
    network = copy.deepcopy(recommender.model.network)
    network.get_parameter(weight).data[0] = torch.nan
    damaged = Recommender(replace(recommender.model, network=network), recommender.snapshot)
    with pytest.raises(ModelError, match="NaN or infinite"):
        damaged.recommend([["00001"]])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
def test_a_gpu_and_a_cpu_recommend_the_same_items(recommender):
    assert recommender.model.network.device.type == "cuda"
    cpu_model = replace(recommender.model, network=copy.deepcopy(recommender.model.network).cpu())
    histories = synthetic_data.generate_sequences(50, 4)
    on_gpu = recommender.recommend(histories, 3)
    on_cpu = Recommender(cpu_model, recommender.snapshot).recommend(histories, 3)
    assert on_gpu["item_id"] == on_cpu["item_id"]
    assert on_gpu["score"].to_pylist() == pytest.approx(on_cpu["score"].to_pylist(), abs=1e-3)
