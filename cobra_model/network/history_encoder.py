"""The history encoder, which computes a user embedding and repeat probabilities."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cobra_model.data.history_features import USER_FEATURE_COUNT, get_pair_feature_count
from cobra_model.network.inputs import HistoryInputs
from cobra_model.network.layers import Dropout, compute_segment_logsumexp, gather_rows

MLP_SIZE = 32
ITEM_DROPOUT = 0.3


class HistoryEncoderOutput(NamedTuple):
    """The history encoder's output.

    Attributes:
        user_embedding: [Q, D] an attention-weighted mean of the history's item vectors.
        repeat_log_probs: [E] the log-probability that the next item is this history item.
        new_item_log_prob: [Q] the log-probability that the next item is not in the history.
    """

    user_embedding: Tensor
    repeat_log_probs: Tensor
    new_item_log_prob: Tensor


class HistoryEncoder(nn.Module):
    """Encodes the distinct items of a whole history, including those before the window."""

    def __init__(self, hidden_size: int, type_count: int) -> None:
        """Create the encoder.

        Args:
            hidden_size: D.
            type_count: The number of event types that have features.
        """
        super().__init__()
        feature_count = get_pair_feature_count(type_count) + USER_FEATURE_COUNT
        self.feature_projection = nn.Linear(feature_count + 1, MLP_SIZE)
        # The repeat rate depends on the item: milk is bought again, and a kettle is not.
        self.item_projection = nn.Linear(hidden_size, MLP_SIZE, bias=False)
        self.attention = _create_scalar_mlp(feature_count)
        self.repeat_head = nn.Sequential(nn.SiLU(), _create_scalar_mlp(MLP_SIZE))
        self.dropout = Dropout(ITEM_DROPOUT)

    def forward(
        self, inputs: HistoryInputs, item_vectors: Tensor, trend_logits: Tensor
    ) -> HistoryEncoderOutput:
        """Encode histories.

        Args:
            inputs: The features of Q histories and of their E pairs.
            item_vectors: [N, D] the vectors of the batch's items.
            trend_logits: [E] the trend logit of each pair's item as a repeat.

        Returns:
            The user embeddings and the distribution over repeats.
        """
        query_count = len(inputs.user_features)
        query_indices = inputs.query_indices
        user_features = inputs.user_features[query_indices]
        features = torch.cat([inputs.pair_features, user_features], 1) / 2

        attention_logits = self.attention(features)[:, 0]
        log_normalizers = compute_segment_logsumexp(attention_logits, query_indices, query_count)
        weights = (attention_logits - log_normalizers[query_indices]).exp()
        all_queries = torch.arange(query_count, device=query_indices.device)
        offsets = torch.searchsorted(query_indices, all_queries)
        user_embedding = F.embedding_bag(
            inputs.item_rows, item_vectors, offsets, mode="sum", per_sample_weights=weights
        )

        with torch.no_grad():
            user_directions = F.normalize(user_embedding)[query_indices]
            cosines = (user_directions * item_vectors[inputs.item_rows]).sum(1, keepdim=True)
        hidden = self.feature_projection(torch.cat([features, 2 * cosines], 1))
        projected_items = self.item_projection(self.dropout(item_vectors.detach()))
        hidden = hidden + gather_rows(projected_items, inputs.item_rows)

        # The log-odds of each repeat against a new item. Trends bypass the MLP, which would learn
        # that rare items always recur, because the k-core filter keeps only those that did.
        log_distinct_item_counts = user_features[:, 0]
        log_odds = self.repeat_head(hidden)[:, 0] - log_distinct_item_counts + trend_logits
        repeat_log_odds = compute_segment_logsumexp(log_odds, query_indices, query_count)
        new_item_log_prob = F.logsigmoid(-repeat_log_odds)
        repeat_log_probs = log_odds + gather_rows(new_item_log_prob, query_indices)
        return HistoryEncoderOutput(user_embedding, repeat_log_probs, new_item_log_prob)


def _create_scalar_mlp(input_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_size, MLP_SIZE), nn.SiLU(), nn.Linear(MLP_SIZE, 1))
