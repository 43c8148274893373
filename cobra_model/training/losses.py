"""The losses of one training step."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cobra_model.model import Model
from cobra_model.network.cobra import CobraNetwork, PrefillOutput
from cobra_model.network.history_encoder import HistoryEncoderOutput
from cobra_model.network.inputs import EncodedItems
from cobra_model.network.layers import gather_rows
from cobra_model.network.sampled_softmax import (
    SampledItems,
    compute_grouped_softmax_losses,
    compute_softmax_loss,
)
from cobra_model.training.collation import Batch, Branches, RepeatTargets


def compute_losses(model: Model, batch: Batch) -> dict[str, Tensor]:
    """Run the forward pass.

    Args:
        model: The model.
        batch: A batch on the network's device.

    Returns:
        The scalar losses that apply to the model and the batch: `repeat` of the history encoder,
        `early_vector` of the vector before the ID, `id` of the codes, and `vector` of the vector
        after the ID.
    """
    network = model.network
    items = EncodedItems(
        semantic_ids=batch.semantic_ids,
        vectors=network.item_encoder(batch.item_inputs),
        trend_logits=network.compute_trend_logits(batch.trend_features),
    )
    prefill = network.run_prefill(batch.prefill_inputs, items)
    losses = {}
    if prefill.history is not None and batch.repeat_targets is not None:
        losses["repeat"] = _compute_repeat_loss(prefill.history, batch.repeat_targets)
    if len(batch.targets.weights) == 0:
        return losses

    sampled_items = _build_sampled_items(batch, items, model)
    if model.settings.training.early_vector or network.dimensions.level_count == 0:
        all_examples = torch.arange(len(prefill.states), device=network.device)
        vectors = network.predict_vectors(prefill.states, prefill, all_examples)
        pairs = (batch.targets.example_indices, batch.targets.item_rows)
        losses["early_vector"] = compute_softmax_loss(
            vectors, sampled_items, pairs, batch.targets.weights
        )
    if batch.branches is None:
        return losses

    targets = batch.branches.targets
    code_losses, states = _compute_teacher_forced_loss(
        network, prefill, batch.branches, batch.semantic_ids[targets.item_rows]
    )
    losses["id"] = code_losses @ targets.weights
    if network.settings.dense:
        vectors = network.predict_vectors(states, prefill, targets.example_indices)
        # A target competes only within its first code, except in the paper's in-batch loss.
        item_groups = batch.semantic_ids[:, 0]
        if model.settings.training.negatives == 0:
            item_groups = torch.zeros_like(item_groups)
        pairs = (targets.example_indices, targets.item_rows)
        vector_losses = compute_grouped_softmax_losses(vectors, sampled_items, pairs, item_groups)
        losses["vector"] = vector_losses @ targets.weights
    return losses


def _build_sampled_items(batch: Batch, items: EncodedItems, model: Model) -> SampledItems:
    history = batch.prefill_inputs.history
    if history is None:
        no_indices = batch.semantic_ids.new_empty(0)
        excluded = (no_indices, no_indices)
    else:
        # The history encoder scores a user's own items, and the cascade scores all others.
        excluded = (history.query_indices, history.item_rows)
    first_time_trends = items.trend_logits[:, 0]
    if model.defaults.masks_future_items:
        first_time_trends = first_time_trends.detach()
    return SampledItems(
        vectors=items.vectors / model.temperature,
        # Without the logQ correction, in-batch negatives would penalize popular items.
        biases=first_time_trends + batch.logit_offsets,
        period_indices=batch.prefill_inputs.period_indices,
        excluded=excluded,
    )


def _compute_repeat_loss(history: HistoryEncoderOutput, targets: RepeatTargets) -> Tensor:
    """Compute the cross-entropy over each history's items and one class for any new item."""
    log_probs = torch.cat([history.repeat_log_probs, history.new_item_log_prob])
    return -gather_rows(log_probs, targets.labels) @ targets.weights


def _compute_teacher_forced_loss(
    network: CobraNetwork, prefill: PrefillOutput, branches: Branches, target_codes: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each target's cross-entropy over its L codes, and the hidden state after them."""
    example_indices = branches.targets.example_indices
    states = gather_rows(prefill.states, example_indices)
    beam_cache = None
    level_losses = []
    for level, code_head in enumerate(network.code_heads):
        codes = target_codes[:, level]
        level_losses.append(F.cross_entropy(code_head(states), codes, reduction="none"))
        if level < network.dimensions.level_count - 1 or network.settings.dense:
            branch_states, beam_cache = network.decode_step(
                prefill, example_indices[branches.grid], level, codes[branches.grid], beam_cache
            )
            states = gather_rows(branch_states.flatten(0, 1), branches.grid_indices)
    return torch.stack(level_losses).sum(0), states
