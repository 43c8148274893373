"""The network's inputs, as tensors.

The network sees only the N items of a batch. An item row is an index into those.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cobra_model.data.history_features import HistoryFeatures
from cobra_model.data.packed_sequences import PackedSequences
from cobra_model.data.ragged import IntArray


def get_item_rows(batch_items: IntArray, item_indices: IntArray) -> Tensor:
    """Convert indices into the catalogue to item rows.

    Args:
        batch_items: [N] the item indices of the batch, in ascending order.
        item_indices: An array of any shape, whose values are in `batch_items`.

    Returns:
        Item rows, in the shape of `item_indices`.
    """
    return torch.from_numpy(np.searchsorted(batch_items, item_indices))


class ItemInputs(NamedTuple):
    """The item encoder's inputs.

    Attributes:
        tokens: [N, T] token ids.
        token_types: [N, T] the text field of each token.
        pretrained_embeddings: [N, WHITENED_SIZE] whitened text embeddings.
        id_embedding_indices: [N] rows of the ID embedding table; 0 for an untrained item.
    """

    tokens: Tensor
    token_types: Tensor
    pretrained_embeddings: Tensor
    id_embedding_indices: Tensor

    def select(self, item_indices: IntArray) -> Self:
        """Select items.

        Args:
            item_indices: The items to keep.

        Returns:
            Their inputs.
        """
        indices = torch.from_numpy(item_indices)
        return type(self)._make(tensor.index_select(0, indices) for tensor in self)


class EncodedItems(NamedTuple):
    """The representations of a batch's items.

    Attributes:
        semantic_ids: [N, L] codes.
        vectors: [N, D] unit vectors.
        trend_logits: [P, 2, N] logits of each item as a first-time item and as a repeat.
    """

    semantic_ids: Tensor
    vectors: Tensor
    trend_logits: Tensor


class HistoryInputs(NamedTuple):
    """The history encoder's inputs: `HistoryFeatures`, with item rows for item indices."""

    query_indices: Tensor
    item_rows: Tensor
    pair_features: Tensor
    user_features: Tensor


class PrefillInputs(NamedTuple):
    """A batch of queries. The first five fields are those of `PackedSequences`.

    Attributes:
        item_rows: [R, S] the item in each slot.
        positions: [R, S] the position within the window.
        gap_buckets: [R, S] the bucket of the time since the previous event.
        query_rows: [Q] the decoder row of each query's last item.
        token_offsets: [Q] the slot of each query's last item.
        period_indices: [Q] each query's period in `EncodedItems.trend_logits`.
        history: The history encoder's inputs, or `None` if the network has no history encoder.
    """

    item_rows: Tensor
    positions: Tensor
    gap_buckets: Tensor
    query_rows: Tensor
    token_offsets: Tensor
    period_indices: Tensor
    history: HistoryInputs | None

    @classmethod
    def from_arrays(
        cls,
        sequences: PackedSequences,
        features: HistoryFeatures | None,
        batch_items: IntArray,
        period_indices: IntArray,
    ) -> Self:
        """Convert NumPy arrays.

        Args:
            sequences: The decoder's rows.
            features: The history features, if the network has a history encoder.
            batch_items: [N] the item indices of the batch, in ascending order.
            period_indices: [Q] each query's trend period.

        Returns:
            The inputs, on the CPU.
        """
        history = None
        if features is not None:
            history = HistoryInputs(
                query_indices=torch.from_numpy(features.query_indices),
                item_rows=get_item_rows(batch_items, features.item_indices),
                pair_features=torch.from_numpy(features.pair_features),
                user_features=torch.from_numpy(features.user_features),
            )
        return cls(
            item_rows=get_item_rows(batch_items, sequences.item_indices),
            positions=torch.from_numpy(sequences.positions),
            gap_buckets=torch.from_numpy(sequences.gap_buckets),
            query_rows=torch.from_numpy(sequences.query_rows),
            token_offsets=torch.from_numpy(sequences.token_offsets),
            period_indices=torch.from_numpy(period_indices),
            history=history,
        )
