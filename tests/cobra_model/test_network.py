import numpy as np
import pytest
import torch
from torch.nn import functional as F

from cobra_model.data.packed_sequences import PackedSequences
from cobra_model.items.tokenization import CLS_TOKEN_ID, PAD_TOKEN_ID
from cobra_model.network.embedding_bag import sum_embedding_bags
from cobra_model.network.inputs import EncodedItems, PrefillInputs
from cobra_model.network.item_encoder import ClsAttention
from cobra_model.network.sampled_softmax import (
    SampledItems,
    compute_grouped_softmax_losses,
    compute_softmax_loss,
)
from cobra_model.runtime import move_to_device
from support import synthetic_data


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@torch.no_grad()
def test_cls_attention_equals_full_self_attention():
    attention = ClsAttention(vocabulary_size=20, hidden_size=16, head_count=4)
    attention.word_embeddings.normal_()
    attention.position_embeddings.normal_()
    attention.type_embeddings.normal_()
    reference = torch.nn.MultiheadAttention(16, 4, bias=False, batch_first=True)
    projections = [attention.query.weight, attention.key.weight, attention.value.weight]
    reference.in_proj_weight.copy_(torch.cat(projections))
    reference.out_proj.weight.copy_(attention.out.weight)
    tokens = torch.tensor([[CLS_TOKEN_ID, 5, 9, 5], [CLS_TOKEN_ID, 7, PAD_TOKEN_ID, PAD_TOKEN_ID]])
    token_types = torch.tensor([[0, 1, 1, 2], [0, 2, 0, 0]])

    inputs = attention.word_embeddings[tokens] + attention.position_embeddings[:4]
    inputs += attention.type_embeddings[token_types]
    attended, _ = reference(inputs, inputs, inputs, key_padding_mask=tokens == PAD_TOKEN_ID)
    expected = (inputs + attended)[:, 0]
    torch.testing.assert_close(attention(tokens, token_types), expected, atol=1e-5, rtol=1e-4)


def test_embedding_bags_have_the_right_gradients():
    tables = torch.randn(2, 5, 3, dtype=torch.float64, requires_grad=True)
    weights = torch.randn(2, 6, dtype=torch.float64, requires_grad=True)
    indices = torch.tensor([3, 0, 3, 1, 1, 0])
    segment_ids = torch.tensor([0, 0, 1, 1, 1, 2])
    assert torch.autograd.gradcheck(sum_embedding_bags, (tables, weights, indices, segment_ids))


@pytest.mark.parametrize("grouped", [False, True])
def test_a_sampled_softmax_and_its_gradients_equal_plain_cross_entropy(grouped):
    predictions = torch.randn(5, 8, requires_grad=True)
    items = SampledItems(
        vectors=torch.randn(12, 8, requires_grad=True),
        biases=torch.randn(2, 12, requires_grad=True),
        period_indices=torch.tensor([0, 1, 1, 0, 1]),
        excluded=(torch.tensor([0, 0, 3]), torch.tensor([4, 5, 2])),
    )
    target_queries = torch.tensor([0, 0, 2, 3])
    target_rows = torch.tensor([1, 6, 6, 11])
    targets = (target_queries, target_rows)
    weights = torch.rand(4)

    logits = predictions @ items.vectors.T + items.biases[items.period_indices]
    logits = logits.index_put(items.excluded, torch.tensor(-torch.inf))[target_queries]
    if grouped:
        groups = torch.arange(12) % 3
        logits = logits.where(groups[target_rows, None] == groups, -torch.inf)
        losses = compute_grouped_softmax_losses(predictions[target_queries], items, targets, groups)
        actual = losses @ weights
    else:
        actual = compute_softmax_loss(predictions, items, targets, weights)
    expected = F.cross_entropy(logits, target_rows, reduction="none") @ weights

    torch.testing.assert_close(actual, expected)
    inputs = [predictions, items.vectors, items.biases]
    torch.testing.assert_close(
        torch.autograd.grad(3 * actual, inputs), torch.autograd.grad(3 * expected, inputs)
    )


@torch.no_grad()
def test_packed_windows_do_not_attend_to_each_other(recommender, build_histories):
    network = recommender.model.network
    snapshot = recommender.snapshot
    sequences = synthetic_data.generate_sequences(4, 4)
    histories = build_histories([items[: user + 1] for user, items in enumerate(sequences)])
    all_items = np.arange(synthetic_data.ITEM_COUNT)
    items = EncodedItems(
        semantic_ids=torch.from_numpy(snapshot.semantic_ids),
        vectors=torch.from_numpy(snapshot.get_vectors(all_items)),
        trend_logits=torch.from_numpy(snapshot.trend_logits),
    )

    def compute_states(rows):
        inputs = PrefillInputs.from_arrays(rows, None, all_items, np.zeros(4, np.int64))
        device = network.device
        prefill = network.run_prefill(move_to_device(inputs, device), move_to_device(items, device))
        return prefill.states

    packed = PackedSequences.from_histories(histories, row_length=5)
    unpacked = PackedSequences.from_histories(histories)
    assert packed.query_rows.tolist() == [0, 1, 1, 0]
    torch.testing.assert_close(
        compute_states(packed), compute_states(unpacked), atol=1e-5, rtol=1e-4
    )
