"""Sampled softmax losses: the cross-entropy of a target among the items of its batch."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from cobra_model.network.layers import MASKED_LOGIT, gather_rows

type QueryItemPairs = tuple[Tensor, Tensor]  # Query indices and item rows.


class SampledItems(NamedTuple):
    """The classes of a softmax. A logit is an inner product plus a bias.

    Attributes:
        vectors: [N, D] item vectors, divided by the temperature.
        biases: [P, N] the bias of each item in each period.
        period_indices: [Q] each query's row of `biases`.
        excluded: The pairs whose logits are masked.
    """

    vectors: Tensor
    biases: Tensor
    period_indices: Tensor
    excluded: QueryItemPairs


def compute_softmax_loss(
    predictions: Tensor, items: SampledItems, targets: QueryItemPairs, weights: Tensor
) -> Tensor:
    """Compute the cross-entropy of targets among all sampled items.

    Args:
        predictions: [Q, D] one predicted vector per query.
        items: The sampled items.
        targets: Distinct pairs of a query and a target.
        weights: The weight of each target.

    Returns:
        The weighted sum of the targets' losses.
    """
    return _FusedSoftmaxLoss.apply(predictions, *items, targets, weights)


class _FusedSoftmaxLoss(torch.autograd.Function):
    """One [Q, N] buffer holds the logits and then their gradient. Autograd would need a dozen."""

    @staticmethod
    def forward(
        ctx: Any,
        predictions: Tensor,
        vectors: Tensor,
        biases: Tensor,
        period_indices: Tensor,
        excluded: QueryItemPairs,
        targets: QueryItemPairs,
        weights: Tensor,
    ) -> Tensor:
        logits = biases.index_select(0, period_indices).addmm_(predictions, vectors.T)
        logits[excluded] = MASKED_LOGIT
        target_logits = logits[targets]
        max_logits = logits.amax(1)
        exponentials = logits.sub_(max_logits[:, None]).exp_()
        normalizers = exponentials.sum(1)
        target_queries, _ = targets
        query_weights = torch.zeros_like(normalizers).index_add_(0, target_queries, weights)

        grad_logits = exponentials.mul_((query_weights / normalizers)[:, None])
        grad_logits[targets] -= weights
        grad_biases = torch.zeros_like(biases).index_add_(0, period_indices, grad_logits)
        ctx.save_for_backward(grad_logits @ vectors, grad_logits.T @ predictions, grad_biases)
        return query_weights @ (normalizers.log() + max_logits) - weights @ target_logits

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [grad_output * gradient for gradient in ctx.saved_tensors]
        return *gradients, None, None, None, None


def compute_grouped_softmax_losses(
    predictions: Tensor, items: SampledItems, targets: QueryItemPairs, item_groups: Tensor
) -> Tensor:
    """Compute the cross-entropy of each target among the sampled items of its own group.

    Args:
        predictions: [targets, D] one predicted vector per target.
        items: The sampled items.
        targets: Pairs of a query and a target.
        item_groups: [N] the group of each item.

    Returns:
        [targets] losses.
    """
    target_queries, target_rows = targets
    target_groups = item_groups[target_rows]
    item_order = item_groups.argsort(stable=True)
    target_order = target_groups.argsort(stable=True)
    group_sizes = item_groups.bincount()
    item_counts = group_sizes.tolist()
    target_counts = target_groups.bincount(minlength=len(group_sizes)).tolist()
    group_offsets = group_sizes.cumsum(0) - group_sizes
    index_in_group = item_order.argsort() - group_offsets[item_groups]

    group_biases = _gather_group_biases(
        items, target_queries[target_order].split(target_counts), item_order.split(item_counts)
    )
    group_predictions = gather_rows(predictions, target_order).split(target_counts)
    group_vectors = gather_rows(items.vectors, item_order).split(item_counts)
    group_labels = index_in_group[target_rows[target_order]].split(target_counts)
    losses = []
    for group, labels in enumerate(group_labels):
        biases = group_biases[group].view(target_counts[group], item_counts[group])
        logits = biases.addmm(group_predictions[group], group_vectors[group].T)
        losses.append(F.cross_entropy(logits, labels, reduction="none"))
    return gather_rows(torch.cat(losses), target_order.argsort())


def _gather_group_biases(
    items: SampledItems, group_queries: tuple[Tensor, ...], group_items: tuple[Tensor, ...]
) -> tuple[Tensor, ...]:
    """Return each group's flattened [targets, items] block of biases, with exclusions masked."""
    item_count = len(items.vectors)
    query_count = len(items.period_indices)
    bias_offsets = items.period_indices * item_count
    mask_offsets = torch.arange(query_count, device=bias_offsets.device) * item_count
    bias_blocks = []
    mask_blocks = []
    for query_indices, item_rows in zip(group_queries, group_items, strict=True):
        bias_blocks.append((bias_offsets[query_indices, None] + item_rows).flatten())
        mask_blocks.append((mask_offsets[query_indices, None] + item_rows).flatten())

    is_excluded = bias_offsets.new_zeros(query_count, item_count, dtype=torch.bool)
    is_excluded[items.excluded] = True
    biases = gather_rows(items.biases.flatten(), torch.cat(bias_blocks))
    biases = biases.masked_fill(is_excluded.take(torch.cat(mask_blocks)), MASKED_LOGIT)
    return biases.split([len(block) for block in bias_blocks])
