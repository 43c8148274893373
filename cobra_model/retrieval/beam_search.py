"""Beam search, constrained to the semantic IDs that exist."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cobra_model.data.ragged import IntArray
from cobra_model.network.cobra import CobraNetwork, PrefillOutput
from cobra_model.network.decoder import KVCache, LayerCache

NO_CHILD = -1


class Beams(NamedTuple):
    """The result of beam search, best first.

    Attributes:
        shard_indices: [Q, M] rows of the IDs that the prefix tree was built from.
        log_probs: [Q, M] the log-probability of each ID.
        states: [Q, M, D] the hidden state after the last code.
    """

    shard_indices: Tensor
    log_probs: Tensor
    states: Tensor


def build_prefix_tree(semantic_ids: IntArray, codebook_size: int) -> list[Tensor]:
    """Build the trie of semantic IDs.

    Args:
        semantic_ids: [IDs, L] distinct IDs in lexicographic order.
        codebook_size: The number of codes per level.

    Returns:
        For each level, a [nodes, codebook_size] table of child nodes, or `NO_CHILD`. The children
        of the last level are rows of `semantic_ids`.
    """
    tree = []
    parents = np.zeros(len(semantic_ids), np.int64)
    for codes in semantic_ids.T:
        _, children = np.unique(parents * codebook_size + codes, return_inverse=True)
        child_table = np.full((parents.max() + 1, codebook_size), NO_CHILD)
        child_table[parents, codes] = children
        tree.append(torch.from_numpy(child_table))
        parents = children
    return tree


def run_beam_search(
    network: CobraNetwork, prefill: PrefillOutput, prefix_tree: list[Tensor], beam_count: int
) -> Beams:
    """Find the most probable IDs. All beams of a query share its KV cache, which is never copied.

    Args:
        network: The network.
        prefill: Encoded histories, with one decoder row per query.
        prefix_tree: A result of `build_prefix_tree`.
        beam_count: M. There are fewer beams if there are fewer IDs.

    Returns:
        The beams.
    """
    codebook_size = network.dimensions.codebook_size
    query_indices = torch.arange(len(prefill.states), device=network.device)[:, None]
    nodes = torch.zeros_like(query_indices)
    log_probs = prefill.states.new_zeros(query_indices.shape)
    states = prefill.states[:, None]
    beam_cache = None
    for level, child_table in enumerate(prefix_tree):
        children = child_table.to(network.device)[nodes]  # [Q, M, codebook_size]
        child_log_probs = log_probs[..., None] + network.code_heads[level](states).log_softmax(2)
        child_log_probs = child_log_probs.masked_fill(children == NO_CHILD, -torch.inf)
        # Every node has a child, so there are always this many valid continuations.
        level_beam_count = min(beam_count, int(child_table.max()) + 1)
        log_probs, best_children = child_log_probs.flatten(1).topk(level_beam_count)
        nodes = children.flatten(1).gather(1, best_children)
        parent_beams = best_children // codebook_size
        codes = best_children % codebook_size
        if level == len(prefix_tree) - 1 and not network.settings.dense:
            return Beams(nodes, log_probs, states[query_indices, parent_beams])
        if beam_cache is not None:
            beam_cache = _reorder_beam_cache(beam_cache, query_indices, parent_beams)
        states, beam_cache = network.decode_step(prefill, query_indices, level, codes, beam_cache)
    return Beams(nodes, log_probs, states)


def _reorder_beam_cache(
    beam_cache: KVCache, query_indices: Tensor, parent_beams: Tensor
) -> KVCache:
    reordered = []
    for layer_cache in beam_cache:
        keys = layer_cache.keys[query_indices, :, parent_beams].transpose(1, 2)
        values = layer_cache.values[query_indices, :, parent_beams].transpose(1, 2)
        reordered.append(LayerCache(keys, values))
    return reordered
