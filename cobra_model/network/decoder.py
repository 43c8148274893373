"""The causal Transformer. Prefill reads each history once, and branches then decode from it."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cobra_model.network.layers import Dropout, create_feed_forward
from cobra_model.runtime import supports_bf16
from cobra_model.settings import NetworkSettings

INPUT_DROPOUT_FACTOR = 1.5
MAX_ALIBI_EXPONENT = 4.5


class LayerCache(NamedTuple):
    """One layer's keys and values: [R, H, T, D / H] in prefill, [R, H, M, steps, D / H] after."""

    keys: Tensor
    values: Tensor


type KVCache = list[LayerCache]


class DecoderLayer(nn.Module):
    """A pre-norm Transformer layer."""

    def __init__(self, settings: NetworkSettings) -> None:
        """Create the layer.

        Args:
            settings: The network's settings.
        """
        super().__init__()
        hidden_size = settings.width
        self.head_count = settings.heads
        self.norm = nn.LayerNorm(hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.key = nn.Linear(hidden_size, hidden_size, bias=False)
        self.value = nn.Linear(hidden_size, hidden_size, bias=False)
        self.out = nn.Linear(hidden_size, hidden_size, bias=False)
        self.feed_forward = create_feed_forward(hidden_size)
        self.dropout = Dropout(settings.dropout)

    def run_prefill(
        self, hidden: Tensor, bias: Tensor, output_tokens: slice
    ) -> tuple[Tensor, LayerCache]:
        """Process whole rows.

        Args:
            hidden: [R, T, D] inputs.
            bias: [R, H, T, T] attention bias.
            output_tokens: The tokens whose outputs are needed.

        Returns:
            The outputs of `output_tokens`, and the keys and values of all tokens.
        """
        normalized = self.norm(hidden)
        keys = self._split_heads(self.key(normalized))
        values = self._split_heads(self.value(normalized))
        queries = self._split_heads(self.query(normalized[:, output_tokens]))
        attended = F.scaled_dot_product_attention(
            queries, keys, values, attn_mask=bias[:, :, output_tokens]
        )
        return self._add_residuals(hidden[:, output_tokens], attended), LayerCache(keys, values)

    def decode_step(
        self, hidden: Tensor, bias: Tensor, cache: LayerCache, beam_cache: LayerCache | None
    ) -> tuple[Tensor, LayerCache]:
        """Process one new token per branch.

        Args:
            hidden: [R, M, D] inputs.
            bias: [R, H, M or 1, T] attention bias toward the prefilled tokens.
            cache: The keys and values from prefill, which all branches of a row share.
            beam_cache: Those of each branch's earlier steps; `None` in the first step.

        Returns:
            [R, M, D] outputs, and `beam_cache` with this step appended.
        """
        normalized = self.norm(hidden)
        keys = self._split_heads(self.key(normalized))[:, :, :, None]
        values = self._split_heads(self.value(normalized))[:, :, :, None]
        if beam_cache is not None:
            keys = torch.cat([beam_cache.keys, keys], 3)
            values = torch.cat([beam_cache.values, values], 3)
        scaled_query_weight = self.query.weight * keys.shape[-1] ** -0.5
        queries = self._split_heads(F.linear(normalized, scaled_query_weight))

        # Branches are the last axis, because a softmax over a short last axis is much slower.
        prefill_logits = cache.keys @ queries.mT + bias.mT  # [R, H, T, M]
        beam_logits = (queries[:, :, :, None] * keys).sum(-1).mT  # [R, H, steps, M]
        weights = torch.cat([prefill_logits, beam_logits], 2).softmax(2)
        prefill_weights, beam_weights = weights.tensor_split([bias.shape[-1]], 2)
        attended = prefill_weights.mT @ cache.values
        for step_weights, step_values in zip(beam_weights.unbind(2), values.unbind(3), strict=True):
            attended.addcmul_(step_weights[..., None], step_values)
        return self._add_residuals(hidden, attended), LayerCache(keys, values)

    def _split_heads(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(2, (self.head_count, -1)).transpose(1, 2)

    def _add_residuals(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = hidden + self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.feed_forward(hidden.flatten(0, 1)).view_as(hidden))


class Decoder(nn.Module):
    """A stack of decoder layers, with an ALiBi bias over distances in items."""

    alibi_slopes: Tensor

    def __init__(self, settings: NetworkSettings) -> None:
        """Create the decoder.

        Args:
            settings: The network's settings.
        """
        super().__init__()
        layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.layers))
        self.layers = cast(list[DecoderLayer], layers)  # `ModuleList` is not generic.
        self.dropout = Dropout(INPUT_DROPOUT_FACTOR * settings.dropout)
        self.norm = nn.LayerNorm(settings.width)
        if settings.recency:
            alibi_slopes = 0.5 ** torch.linspace(0, MAX_ALIBI_EXPONENT, settings.heads)
        else:
            alibi_slopes = torch.zeros(settings.heads)
        self.register_buffer("alibi_slopes", alibi_slopes[:, None, None], persistent=False)

    def build_attention_bias(self, distances: Tensor, is_visible: Tensor) -> Tensor:
        """Combine the ALiBi bias with an attention mask.

        Args:
            distances: [R or 1, tokens, T] distances in items.
            is_visible: [R, tokens, T] mask of the tokens that may be attended to.

        Returns:
            [R, H, tokens, T] bias.
        """
        alibi_bias = -self.alibi_slopes * distances[:, None]
        return torch.where(is_visible[:, None], alibi_bias, -torch.inf)

    def run_prefill(self, tokens: Tensor, bias: Tensor, stride: int) -> tuple[Tensor, KVCache]:
        """Process whole rows.

        Args:
            tokens: [R, T, D] input embeddings.
            bias: [R, H, T, T] attention bias.
            stride: The last layer computes only the last of every `stride` tokens.

        Returns:
            [R, T / stride, D] hidden states, and the KV cache.
        """
        hidden = self.dropout(tokens)
        cache = []
        for depth, layer in enumerate(self.layers, start=1):
            output_tokens = slice(None)
            if depth == len(self.layers):
                output_tokens = slice(stride - 1, None, stride)
            with self._autocast(hidden.device):
                hidden, layer_cache = layer.run_prefill(hidden, bias, output_tokens)
            cache.append(layer_cache)
        return self.norm(hidden), cache

    def decode_step(
        self, tokens: Tensor, bias: Tensor, cache: KVCache, beam_cache: KVCache | None
    ) -> tuple[Tensor, KVCache]:
        """Append a token to each branch, which attends to its history and to its own tokens.

        Args:
            tokens: [R, M, D] input embeddings.
            bias: [R, H, M or 1, T] attention bias toward the prefilled tokens.
            cache: The KV cache from prefill.
            beam_cache: The KV cache of the branches' earlier steps; `None` in the first step.

        Returns:
            [R, M, D] hidden states, and `beam_cache` with this step appended.
        """
        hidden = self.dropout(tokens)
        new_beam_cache = []
        for index, layer in enumerate(self.layers):
            earlier_steps = None if beam_cache is None else beam_cache[index]
            with self._autocast(hidden.device):
                hidden, all_steps = layer.decode_step(hidden, bias, cache[index], earlier_steps)
            new_beam_cache.append(all_steps)
        return self.norm(hidden), new_beam_cache

    def _autocast(self, device: torch.device) -> torch.autocast:
        """Use bfloat16 in training only, so that recommendations do not depend on the device."""
        enabled = self.training and supports_bf16(device)
        return torch.autocast(device.type, dtype=torch.bfloat16, enabled=enabled)
