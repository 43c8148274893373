"""The second stage, which gives the candidates of all sources their final probabilities."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cobra_model.data.histories import Histories
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import IntArray
from cobra_model.network.layers import MASKED_LOGIT, compute_segment_logsumexp
from cobra_model.network.reranker import RerankerNetwork
from cobra_model.ranking.features import build_candidate_features
from cobra_model.retrieval.candidates import Candidates
from cobra_model.retrieval.retriever import CascadeRetriever

RERANKED_LENGTH = 100  # A longer list continues with COBRA's own ranking.
BATCH_SIZE = 64  # Small enough for a batch's features to stay in the processor's cache.


@dataclass(frozen=True)
class RerankingGenerator:
    """Scores candidates with the reranker, and applies BeamFusion's two controls to the result.

    Attributes:
        retriever: The search over the allowed items.
        network: The reranker.
        exclude_seen: If true, the probabilities are conditional on the item being new to the user.
        tau: Scales the log-probability of each semantic ID. A value of 1 changes nothing.
        psi_ratio: Scales the log-probabilities of the items within an ID, likewise.
    """

    retriever: CascadeRetriever
    network: RerankerNetwork
    exclude_seen: bool
    tau: float = 1
    psi_ratio: float = 1

    @torch.inference_mode()
    def generate(self, histories: Histories, k: int) -> Candidates:
        """Generate candidates.

        Args:
            histories: Q histories, of which either all or none are empty.
            k: Unused. The candidates are the same for every length.

        Returns:
            The candidates. An empty history has none.
        """
        if not histories.lengths.any():
            return Candidates.create_empty(len(histories))
        items, sources, values = build_candidate_features(
            self.retriever, histories, self.exclude_seen
        )
        if self.exclude_seen:
            items[histories.to_item_sets().contains(items)] = NO_ITEM
        logits = self.network(torch.from_numpy(values))
        logits[torch.from_numpy(items == NO_ITEM)] = MASKED_LOGIT
        probs, id_probs = self._apply_fusion(logits, self.retriever.snapshot.get_shards(items))
        return Candidates(items, probs.numpy(), sources, id_probs.numpy(), may_contain_seen=False)

    def _apply_fusion(self, logits: Tensor, shards: IntArray) -> tuple[Tensor, Tensor]:
        """Return [Q, C]: each item's probability, and that of its semantic ID."""
        group_count = self.retriever.snapshot.shard_count + 1
        # Shard -1, which has the padding, is the first group of each query.
        group_indices = shards + 1 + group_count * np.arange(len(shards))[:, None]
        groups = torch.from_numpy(group_indices.ravel())

        def sum_groups(values: Tensor) -> Tensor:
            sums = compute_segment_logsumexp(values.flatten(), groups, len(shards) * group_count)
            return sums[groups].view_as(values)

        if (self.tau, self.psi_ratio) != (1, 1):
            item_logits = self.psi_ratio * logits
            logits = self.tau * sum_groups(logits) + item_logits - sum_groups(item_logits)
            logits[torch.from_numpy(shards < 0)] = MASKED_LOGIT
        log_probs = logits.log_softmax(1)
        return log_probs.exp(), sum_groups(log_probs).exp()
