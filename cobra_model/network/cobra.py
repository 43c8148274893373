"""The COBRA network. It reads and predicts an item as its codes, followed by its vector."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cobra_model.data.item_statistics import TREND_FEATURE_COUNT, TREND_HALF_LIVES_IN_PERIODS
from cobra_model.data.packed_sequences import GAP_BUCKET_COUNT
from cobra_model.network.decoder import Decoder, KVCache
from cobra_model.network.history_encoder import HistoryEncoder, HistoryEncoderOutput
from cobra_model.network.inputs import EncodedItems, PrefillInputs
from cobra_model.network.item_encoder import ItemEncoder
from cobra_model.network.layers import create_embedding_table, gather_rows
from cobra_model.settings import NetworkSettings

ID_EMBEDDING_WEIGHT = "item_encoder.id_embedding.weight"  # The one parameter with a row per item.
TREND_SCALE = 10  # Raises the effective learning rate of the few trend weights.
GAP_EMBEDDING_SCALE = 3
USER_EMBEDDING_SCALE = 4


class NetworkDimensions(NamedTuple):
    """The dimensions that depend on the training data.

    Attributes:
        vocabulary_size: The number of token ids.
        trained_item_count: The number of items that have an ID embedding.
        level_count: L.
        codebook_size: The number of codes per level.
        window: The number of most recent items that the decoder reads.
        type_count: The number of event types that have features.
    """

    vocabulary_size: int
    trained_item_count: int
    level_count: int
    codebook_size: int
    window: int
    type_count: int = 0


@dataclass(frozen=True)
class PrefillOutput:
    """The KV cache, and each query's last hidden state.

    Attributes:
        cache: The keys and values of all rows.
        states: [Q, D] the hidden state after each query's last item.
        context: [Q, D] an embedding that is added to each code token decoded for the query.
        last_slots: [Q] the slot of each query's last item.
        last_positions: [Q] the position of that item in its window.
        token_slots: [T] the slot of each token of a row.
        history: The history encoder's output, if there is a history encoder.
    """

    cache: KVCache
    states: Tensor
    context: Tensor
    last_slots: Tensor
    last_positions: Tensor
    token_slots: Tensor
    history: HistoryEncoderOutput | None


class CobraNetwork(nn.Module):
    """The item encoder, the decoder, the history encoder and the output heads."""

    def __init__(self, settings: NetworkSettings, dimensions: NetworkDimensions) -> None:
        """Create an untrained network.

        Args:
            settings: The network's settings.
            dimensions: The dimensions that depend on the training data.
        """
        super().__init__()
        self.settings = settings
        self.dimensions = dimensions
        hidden_size = settings.width
        level_count = dimensions.level_count
        # Checkpoints identify optimizer state by parameter index, so this order is stored.
        self.item_encoder = ItemEncoder(
            settings, dimensions.vocabulary_size, dimensions.trained_item_count
        )
        self.decoder = Decoder(settings)
        self.code_embeddings = create_embedding_table(
            level_count, dimensions.codebook_size, hidden_size, std=0.5
        )
        self.type_embeddings = create_embedding_table(level_count + 1, hidden_size, std=0.2)
        self.position_embeddings = create_embedding_table(dimensions.window + 1, hidden_size)
        self.gap_embeddings = create_embedding_table(GAP_BUCKET_COUNT, hidden_size)
        self.code_heads = nn.ModuleList(
            nn.Linear(hidden_size, dimensions.codebook_size) for _ in range(level_count)
        )
        self.vector_head = nn.Linear(hidden_size, hidden_size)
        self.trend_weights = nn.Parameter(torch.zeros(2, TREND_FEATURE_COUNT))
        nn.init.constant_(self.trend_weights[:, : len(TREND_HALF_LIVES_IN_PERIODS)], 0.015)
        self.history_encoder = None
        if settings.memory:
            self.history_encoder = HistoryEncoder(hidden_size, dimensions.type_count)
        self.user_projection = nn.Linear(hidden_size, hidden_size, bias=False)

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return self.type_embeddings.device

    def compute_trend_logits(self, trend_features: Tensor) -> Tensor:
        """Compute what an item's recent counts add to its logit.

        Args:
            trend_features: [P, TREND_FEATURE_COUNT, N] log counts.

        Returns:
            [P, 2, N] logits of each item as a first-time item and as a repeat. They are 0 if
            trends are disabled.
        """
        scale = TREND_SCALE if self.settings.trends else 0
        return (scale * self.trend_weights) @ trend_features

    def run_prefill(self, inputs: PrefillInputs, items: EncodedItems) -> PrefillOutput:
        """Encode a batch of histories.

        Args:
            inputs: The queries.
            items: The representations of their items.

        Returns:
            The KV cache and each query's last hidden state.
        """
        embedding_scale = self.settings.width**0.5
        slot_count = inputs.positions.shape[1]
        vectors = gather_rows(items.vectors, inputs.item_rows) * embedding_scale
        tokens = self.embed_items(
            items.semantic_ids[inputs.item_rows], vectors, inputs.positions, inputs.gap_buckets
        )
        tokens_per_item = tokens.shape[1] // slot_count

        token_indices = torch.arange(tokens.shape[1], device=tokens.device)
        token_slots = token_indices // tokens_per_item
        distances = (token_slots[:, None] - token_slots)[None]
        is_same_window = distances <= inputs.positions[:, token_slots, None]
        is_causal = token_indices[:, None] >= token_indices
        bias = self.decoder.build_attention_bias(distances, is_same_window & is_causal)
        slot_states, cache = self.decoder.run_prefill(tokens, bias, tokens_per_item)

        last_indices = inputs.query_rows * slot_count + inputs.token_offsets
        states = gather_rows(slot_states.flatten(0, 1), last_indices)
        last_positions = inputs.positions.flatten()[last_indices]
        context = gather_rows(self.position_embeddings, last_positions + 1)
        if self.settings.recency:
            context = context + gather_rows(vectors.flatten(0, 1), last_indices)

        history = None
        if self.history_encoder is not None and inputs.history is not None:
            pair_periods = inputs.period_indices[inputs.history.query_indices]
            repeat_trend_logits = items.trend_logits[pair_periods, 1, inputs.history.item_rows]
            history = self.history_encoder(inputs.history, items.vectors, repeat_trend_logits)
            user_embedding = self.decoder.dropout(history.user_embedding * embedding_scale)
            user_state = self.user_projection(user_embedding)
            states = states + user_state
            context = context + user_state
        return PrefillOutput(
            cache=cache,
            states=states,
            context=context,
            last_slots=inputs.token_offsets,
            last_positions=last_positions,
            token_slots=token_slots,
            history=history,
        )

    def embed_items(
        self, semantic_ids: Tensor, vectors: Tensor, positions: Tensor, gap_buckets: Tensor
    ) -> Tensor:
        """Build the decoder's input: for each slot, its L code tokens and then its vector token.

        Args:
            semantic_ids: [R, S, L] codes.
            vectors: [R, S, D] item vectors, scaled by the square root of D.
            positions: [R, S] positions within the window.
            gap_buckets: [R, S] buckets of the time since the previous event.

        Returns:
            [R, T, D] token embeddings.
        """
        tokens = [
            self.embed_codes(level, semantic_ids[..., level])
            for level in range(self.dimensions.level_count)
        ]
        if self.settings.recency:
            previous_item_mask = (positions > 0)[..., None].to(vectors.dtype)
            previous_vectors = vectors.roll(1, 1) * previous_item_mask
            tokens = [token + previous_vectors for token in tokens]
            vectors = vectors + gather_rows(self.gap_embeddings, gap_buckets) * GAP_EMBEDDING_SCALE
        if self.settings.dense:
            tokens.append(vectors + self.type_embeddings[-1])
        slot_tokens = torch.stack(tokens, 2)
        slot_tokens = slot_tokens + gather_rows(self.position_embeddings, positions)[:, :, None]
        return slot_tokens.flatten(1, 2)

    def embed_codes(self, level: int, codes: Tensor) -> Tensor:
        """Embed codes of one level.

        Args:
            level: The level, from 0.
            codes: Codes of any shape.

        Returns:
            [*codes.shape, D] token embeddings.
        """
        return gather_rows(self.code_embeddings[level] + self.type_embeddings[level], codes)

    def decode_step(
        self,
        prefill: PrefillOutput,
        query_indices: Tensor,
        level: int,
        codes: Tensor,
        beam_cache: KVCache | None,
    ) -> tuple[Tensor, KVCache]:
        """Append one code to each branch.

        Args:
            prefill: The encoded histories.
            query_indices: [R, M or 1] the query that each branch continues.
            level: The level of `codes`.
            codes: [R, M] the code of each branch.
            beam_cache: The KV cache of the branches' earlier codes; `None` at level 0.

        Returns:
            [R, M, D] hidden states, and `beam_cache` with this step appended.
        """
        distances = prefill.last_slots[query_indices, None] - prefill.token_slots
        is_visible = (distances >= 0) & (distances <= prefill.last_positions[query_indices, None])
        tokens = self.embed_codes(level, codes) + gather_rows(prefill.context, query_indices)
        bias = self.decoder.build_attention_bias(distances + 1, is_visible)
        return self.decoder.decode_step(tokens, bias, prefill.cache, beam_cache)

    def predict_vectors(
        self, states: Tensor, prefill: PrefillOutput, query_indices: Tensor
    ) -> Tensor:
        """Predict the next item's vector.

        Args:
            states: [..., D] hidden states.
            prefill: The encoded histories.
            query_indices: The query of each state, broadcastable to `states.shape[:-1]`.

        Returns:
            [..., D] unit vectors.
        """
        vectors = self.vector_head(states)
        if prefill.history is not None:
            user_embedding = gather_rows(prefill.history.user_embedding, query_indices)
            vectors = vectors + USER_EMBEDDING_SCALE * user_embedding
        return F.normalize(vectors, dim=-1)
