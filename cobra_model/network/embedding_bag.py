"""A weighted embedding bag for several attention heads that share the same indices."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def sum_embedding_bags(
    tables: Tensor, weights: Tensor, indices: Tensor, segment_ids: Tensor
) -> Tensor:
    """Sum weighted table rows by segment, for each head.

    Args:
        tables: [H, rows, size] one table per head.
        weights: [H, elements] the weight of each element.
        indices: [elements] the table row of each element.
        segment_ids: [elements] the bag of each element: ascending from 0, with no gap.

    Returns:
        [H, bags, size] sums.
    """
    return _MultiHeadEmbeddingBag.apply(tables, weights, indices, segment_ids)


class _MultiHeadEmbeddingBag(torch.autograd.Function):
    """The tables' gradient is the same sum with indices and segments swapped: one sort in all."""

    @staticmethod
    def forward(
        ctx: Any, tables: Tensor, weights: Tensor, indices: Tensor, segment_ids: Tensor
    ) -> Tensor:
        ctx.save_for_backward(tables, weights, indices, segment_ids)
        return _sum_bags(tables, weights, indices, segment_ids.bincount())

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        tables, weights, indices, segment_ids = (tensor.detach() for tensor in ctx.saved_tensors)
        order = indices.argsort(stable=True)
        row_counts = indices.bincount(minlength=tables.shape[1])
        sorted_weights = weights.index_select(1, order)
        grad_tables = _sum_bags(grad_output, sorted_weights, segment_ids[order], row_counts)
        with torch.enable_grad():
            output = _sum_bags(tables, weights.requires_grad_(), indices, segment_ids.bincount())
        [grad_weights] = torch.autograd.grad(output, weights, grad_output)
        return grad_tables, grad_weights, None, None


def _sum_bags(tables: Tensor, weights: Tensor, indices: Tensor, bag_sizes: Tensor) -> Tensor:
    offsets = bag_sizes.cumsum(0) - bag_sizes
    head_sums = []
    for table, head_weights in zip(tables, weights, strict=True):
        sums = F.embedding_bag(
            indices, table.contiguous(), offsets, mode="sum", per_sample_weights=head_weights
        )
        head_sums.append(sums)
    return torch.stack(head_sums)
