"""The COBRA candidate generator: BeamFusion of the retrieved items, mixed with repeats."""

from dataclasses import dataclass

import numpy as np
import torch

from cobra_model.data.histories import Histories
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import FloatArray, IntArray, rank_within_groups
from cobra_model.model import FusionParameters
from cobra_model.network.layers import MASKED_LOGIT
from cobra_model.retrieval.beam_fusion import apply_beam_fusion
from cobra_model.retrieval.candidates import Candidates, Source
from cobra_model.retrieval.retriever import (
    MIN_SEARCH_DEPTH,
    CascadeRetriever,
    RepeatDistribution,
    SearchResults,
)

BATCH_SIZE = 256  # Histories per call of `generate`.


@dataclass(frozen=True)
class CascadeGenerator:
    """Scores each candidate by its probability of being the next item.

    Attributes:
        retriever: The search over the allowed items.
        fusion: The parameters of BeamFusion.
        exclude_seen: If true, the probabilities are conditional on the item being new to the user.
        min_depth: The search is sized for lists of at least this length.
    """

    retriever: CascadeRetriever
    fusion: FusionParameters
    exclude_seen: bool
    min_depth: int = MIN_SEARCH_DEPTH

    def generate(self, histories: Histories, k: int) -> Candidates:
        """Generate candidates.

        Args:
            histories: Q histories, of which either all or none are empty.
            k: The length of the final lists.

        Returns:
            The candidates. An empty history has none.
        """
        if not histories.lengths.any():
            return Candidates.create_empty(len(histories))
        return self.fuse(self.retrieve(histories, k))

    def retrieve(self, histories: Histories, k: int) -> SearchResults:
        """Run the part of `generate` that depends on neither τ, ψ nor the repeat boost.

        Args:
            histories: Non-empty histories.
            k: The length of the final lists.

        Returns:
            The search results, after `mask_seen_items`.
        """
        search_size = self.retriever.get_search_size(k, self.min_depth)
        queries = self.retriever.build_queries(histories, search_size.beam_count, self.fusion)
        results = self.retriever.search(queries, search_size.items_per_beam)
        self.mask_seen_items(results, histories)
        return results

    def mask_seen_items(self, results: SearchResults, histories: Histories) -> None:
        """Mask history items if `exclude_seen` is set or the repeat head scores them.

        This precedes BeamFusion, so that its softmax gives them no probability.

        Args:
            results: The search results, which are modified in place.
            histories: The histories that they are for.
        """
        if not self.exclude_seen:
            if results.queries.repeats is None:
                return
            histories = self.retriever.model.prepare_histories(histories)
        is_seen = histories.to_item_sets().contains(results.items)
        results.items[is_seen] = NO_ITEM
        results.similarities[is_seen] = MASKED_LOGIT

    def fuse(self, results: SearchResults) -> Candidates:
        """Convert similarities to probabilities, and add the repeats.

        Args:
            results: A result of `retrieve`.

        Returns:
            The candidates.
        """
        query_count, _, items_per_beam = results.items.shape
        similarities = torch.from_numpy(results.similarities)
        probs = apply_beam_fusion(results.queries.id_log_probs, similarities, self.fusion).numpy()
        items = results.items.reshape(query_count, -1)
        scores = probs.reshape(query_count, -1)
        beam_probs = probs.sum(2)
        repeats = results.queries.repeats
        if repeats is None or self.exclude_seen:
            return Candidates(
                items=items,
                scores=scores,
                sources=np.full(items.shape, Source.CASCADE, np.int8),
                id_scores=beam_probs.repeat(items_per_beam, axis=1),
                may_contain_seen=not self.exclude_seen,
            )

        repeat_items, repeat_weights = self._pad_repeats(repeats)
        new_item_probs = repeats.new_item_probs[:, None]
        normalizers = new_item_probs + repeat_weights.sum(1, keepdims=True)
        mixed_items = np.hstack([items, repeat_items])
        mixed_scores = np.hstack([scores * new_item_probs, repeat_weights])
        mixed_scores /= normalizers
        cascade_columns = slice(items.shape[1])
        sources = np.full(mixed_items.shape, Source.REPEAT, np.int8)
        sources[:, cascade_columns] = Source.CASCADE
        beam_scores = beam_probs * new_item_probs / normalizers
        id_scores = np.zeros_like(mixed_scores)
        id_scores[:, cascade_columns] = beam_scores.repeat(items_per_beam, axis=1)
        return Candidates(mixed_items, mixed_scores, sources, id_scores)

    def _pad_repeats(self, repeats: RepeatDistribution) -> tuple[IntArray, FloatArray]:
        """Return each query's allowed history items and all boosted probabilities, in rows."""
        columns = rank_within_groups(repeats.query_indices)
        shape = (len(repeats.new_item_probs), columns.max() + 1)
        is_allowed = self.retriever.allowed[repeats.item_indices]
        items = np.full(shape, NO_ITEM)
        items[repeats.query_indices, columns] = np.where(is_allowed, repeats.item_indices, NO_ITEM)
        weights = np.zeros(shape, np.float32)
        weights[repeats.query_indices, columns] = self.fusion.repeat_boost * repeats.repeat_probs
        return items, weights
