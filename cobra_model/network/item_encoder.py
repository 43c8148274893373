"""The item encoder, which computes an item's dense vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cobra_model.items.tokenization import CLS_TOKEN_ID, MAX_FIELD_TYPES, MAX_TOKENS, PAD_TOKEN_ID
from cobra_model.network.embedding_bag import sum_embedding_bags
from cobra_model.network.inputs import ItemInputs
from cobra_model.network.layers import create_embedding_table, create_feed_forward
from cobra_model.settings import NetworkSettings

WHITENED_SIZE = 128
ID_EMBEDDING_DROPOUT = 0.5


class ClsAttention(nn.Module):
    """Self-attention over word + position + type embeddings, for the `[CLS]` token only.

    The query is the same for every item, and keys and values are linear in the embeddings. Both
    are therefore computed once per row of the three tables, and not once per token.
    """

    def __init__(self, vocabulary_size: int, hidden_size: int, head_count: int) -> None:
        """Create the layer.

        Args:
            vocabulary_size: The number of token ids.
            hidden_size: D.
            head_count: H.
        """
        super().__init__()
        self.head_count = head_count
        self.word_embeddings = create_embedding_table(vocabulary_size, hidden_size, std=0.1)
        self.position_embeddings = create_embedding_table(MAX_TOKENS, hidden_size)
        self.type_embeddings = create_embedding_table(MAX_FIELD_TYPES + 1, hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.key = nn.Linear(hidden_size, hidden_size, bias=False)
        self.value = nn.Linear(hidden_size, hidden_size, bias=False)
        self.out = nn.Linear(hidden_size, hidden_size, bias=False)

    def forward(self, tokens: Tensor, token_types: Tensor) -> Tensor:
        """Attend from `[CLS]` to each item's tokens.

        Args:
            tokens: [N, T] token ids.
            token_types: [N, T] the text field of each token.

        Returns:
            [N, D] the state of `[CLS]`, including the residual connection.
        """
        tokens = tokens.long()
        token_types = token_types.long()
        item_count, token_count = tokens.shape
        position_embeddings = self.position_embeddings[:token_count]
        cls_embedding = (
            self.word_embeddings[CLS_TOKEN_ID] + position_embeddings[0] + self.type_embeddings[0]
        )
        query = self.query(cls_embedding).view(self.head_count, 1, -1)
        key_weight = self.key.weight.view(self.head_count, -1, len(cls_embedding))
        projected_query = (query @ key_weight)[:, 0] * query.shape[2] ** -0.5  # [H, D]

        is_token = tokens != PAD_TOKEN_ID
        logits = _gather_logits(projected_query @ self.word_embeddings.T, tokens)
        logits = logits + _gather_logits(projected_query @ self.type_embeddings.T, token_types)
        logits = logits + (projected_query @ position_embeddings.T)[:, None]
        weights = logits.masked_fill(~is_token, -torch.inf).softmax(-1)  # [H, N, T]

        type_weights = weights.new_zeros(self.head_count, item_count, len(self.type_embeddings))
        type_weights = type_weights.scatter_add(2, token_types.expand_as(weights), weights)
        token_indices = is_token.flatten().nonzero()[:, 0]
        word_weights = weights.flatten(1).index_select(1, token_indices)
        attended = sum_embedding_bags(
            tables=self._project_values(self.word_embeddings),
            weights=word_weights,
            indices=tokens.flatten()[token_indices],
            segment_ids=token_indices // token_count,
        )
        attended = attended + weights @ self._project_values(position_embeddings)
        attended = attended + type_weights @ self._project_values(self.type_embeddings)
        return cls_embedding + self.out(attended.transpose(0, 1).flatten(1))

    def _project_values(self, embeddings: Tensor) -> Tensor:
        """Project [rows, D] to [H, rows, D / H]."""
        return self.value(embeddings).unflatten(1, (self.head_count, -1)).transpose(0, 1)


def _gather_logits(table_logits: Tensor, indices: Tensor) -> Tensor:
    """Look up [H, rows] logits at [N, T] indices, which gives [H, N, T]."""
    return table_logits.index_select(1, indices.flatten()).view(-1, *indices.shape)


class ItemEncoder(nn.Module):
    """One Transformer layer. The pretrained and ID embeddings are added before the feed-forward."""

    def __init__(
        self, settings: NetworkSettings, vocabulary_size: int, trained_item_count: int
    ) -> None:
        """Create the encoder.

        Args:
            settings: The network's settings.
            vocabulary_size: The number of token ids.
            trained_item_count: The number of items that have an ID embedding.
        """
        super().__init__()
        hidden_size = settings.width
        self.input_names = settings.item_inputs
        if "tokens" in self.input_names:
            self.attention = ClsAttention(vocabulary_size, hidden_size, settings.heads)
        if "pretrained" in self.input_names:
            self.pretrained_projection = nn.Linear(WHITENED_SIZE, hidden_size, bias=False)
        if "own" in self.input_names:
            self.id_embedding = nn.Embedding(
                trained_item_count + 1, hidden_size, padding_idx=0, sparse=True
            )
            initial_std = 0.02 if self.input_names == ("own",) else 0
            with torch.no_grad():
                self.id_embedding.weight.mul_(initial_std)
        self.feed_forward = create_feed_forward(hidden_size)

    def forward(self, inputs: ItemInputs) -> Tensor:
        """Encode items.

        Args:
            inputs: The inputs of N items.

        Returns:
            [N, D] unit vectors.
        """
        terms = []
        if "tokens" in self.input_names:
            terms.append(self.attention(inputs.tokens, inputs.token_types))
        if "pretrained" in self.input_names:
            terms.append(self.pretrained_projection(inputs.pretrained_embeddings) / 2)
        if "own" in self.input_names:
            indices = inputs.id_embedding_indices
            if self.training and terms:
                # Dropping ID embeddings trains the text inputs to represent a new item alone.
                is_dropped = torch.rand(len(indices), device=indices.device) < ID_EMBEDDING_DROPOUT
                indices = indices.masked_fill(is_dropped, 0)
            terms.append(self.id_embedding(indices) * 2)
        hidden = sum(terms[1:], start=terms[0])
        return F.normalize(hidden + self.feed_forward(hidden))
