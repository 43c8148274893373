"""The cascade's search: encode a history, generate IDs, and search each ID's shard."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cobra_model.data.histories import Histories
from cobra_model.data.history_features import HistoryFeatures
from cobra_model.data.item_statistics import get_period_indices
from cobra_model.data.packed_sequences import PackedSequences
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray, find_unique_values
from cobra_model.errors import NON_FINITE_OUTPUT, ModelError
from cobra_model.model import FusionParameters, Model
from cobra_model.network.cobra import PrefillOutput
from cobra_model.network.inputs import EncodedItems, PrefillInputs
from cobra_model.retrieval.beam_search import Beams, build_prefix_tree, run_beam_search
from cobra_model.retrieval.snapshot import Snapshot
from cobra_model.runtime import move_to_device

# The search is sized for at least this K, so that a shorter list is a prefix of a longer one.
MIN_SEARCH_DEPTH = 800
BEAMS_PER_LEVEL = 32
MAX_BEAMS = 256
# With an approximate index and large shards, a smaller search serves lists up to this length.
FAST_SEARCH_DEPTH = 100
FAST_SEARCH_BEAMS = 24  # 32 beams take a third more time, and add little recall.


class SearchSize(NamedTuple):
    """The size of a search: M and B."""

    beam_count: int
    items_per_beam: int


@dataclass(frozen=True)
class RepeatDistribution:
    """The history encoder's prediction of whether the next item is a repeat.

    Attributes:
        query_indices: [E] the query of each pair, in ascending order.
        item_indices: [E] the item of each pair.
        repeat_probs: [E] the probability that the next item is this one.
        new_item_probs: [Q] the probability that it is not in the history.
    """

    query_indices: IntArray
    item_indices: IntArray
    repeat_probs: FloatArray
    new_item_probs: FloatArray


@dataclass(frozen=True)
class Queries:
    """The network's outputs for a batch of histories, on the CPU.

    Attributes:
        shard_indices: [Q, M] the shard that each beam searches.
        vectors: [Q, M, D + F + P] each beam's query vector.
        id_log_probs: [Q, M] the log-probability of each beam's ID.
        repeats: The distribution over repeats, if the model has a history encoder.
        features: The history encoder's features, likewise.
        user_vectors: [Q, D] the vector that is predicted before the ID.
        user_factors: [Q, F] the direction of the factors of the history's items.
    """

    shard_indices: IntArray
    vectors: FloatArray
    id_log_probs: Tensor
    repeats: RepeatDistribution | None
    features: HistoryFeatures | None
    user_vectors: FloatArray
    user_factors: FloatArray


@dataclass(frozen=True)
class SearchResults:
    """The items that each beam retrieved.

    Attributes:
        queries: The queries.
        items: [Q, M, B] item indices, padded with `NO_ITEM`.
        similarities: [Q, M, B] inner products with the index vectors, padded with `MASKED_LOGIT`.
    """

    queries: Queries
    items: IntArray
    similarities: FloatArray


class CascadeRetriever:
    """Searches the allowed items only, so that no beam is spent on an ID that has none."""

    def __init__(self, model: Model, snapshot: Snapshot, allowed: BoolArray) -> None:
        """Prepare the search, which takes one pass over the catalogue.

        Args:
            model: The model.
            snapshot: A snapshot that was built with `model`.
            allowed: [N] item mask, with at least one allowed item.
        """
        self.model = model
        self.snapshot = snapshot
        self.network = model.network.eval()
        self.allowed = allowed
        self.max_trend_logits = snapshot.trend_logits[:, 0].max(axis=1)
        self.trending_items = snapshot.popularity_order.get_trending_items(allowed)
        # A next-item model's trend is only a correction to its network, and ranks badly alone.
        if model.objective == "next_day":
            trend_logits = snapshot.trend_logits[-1, 0, self.trending_items]
            self.trending_items = self.trending_items[np.argsort(-trend_logits, kind="stable")]
        self.shards = snapshot.build_shard_index(allowed)
        self.prefix_tree = build_prefix_tree(
            self.shards.semantic_ids, self.network.dimensions.codebook_size
        )

    @property
    def fast_search_depth(self) -> int | None:
        """The largest K that the smaller search serves, or `None` if it does not apply."""
        if self.shards.approximate_index is None or self.shards.sizes.mean() < FAST_SEARCH_DEPTH:
            return None
        return FAST_SEARCH_DEPTH

    def get_search_size(self, k: int, min_depth: int = MIN_SEARCH_DEPTH) -> SearchSize:
        """Choose a search that retrieves several times `k` items over all beams.

        Args:
            k: The length of the final lists.
            min_depth: A smaller `k` gets the same search as this one.

        Returns:
            The number of beams, and of items per beam.
        """
        configured_beams = self.model.settings.retrieval.beams
        max_shard_size = int(self.shards.sizes.max())
        fast_depth = self.fast_search_depth
        if fast_depth is not None and k <= fast_depth:
            beam_count = min(configured_beams or FAST_SEARCH_BEAMS, len(self.shards))
            return SearchSize(beam_count, min(fast_depth, max_shard_size))

        depth = max(k, min_depth)
        mean_shard_size = float(self.shards.sizes.mean())
        min_beams = max(BEAMS_PER_LEVEL * self.network.dimensions.level_count, 1)
        default_beams = min(max(int(2 * depth / mean_shard_size), min_beams), MAX_BEAMS)
        beam_count = min(configured_beams or default_beams, len(self.shards))
        items_by_shard_size = int(min(max(mean_shard_size / 4, depth / 4), depth / 2))
        items_per_beam = max(items_by_shard_size, 2 * depth // beam_count)
        return SearchSize(beam_count, min(items_per_beam, max_shard_size))

    def run_prefill(self, histories: Histories) -> tuple[PrefillOutput, HistoryFeatures | None]:
        """Encode histories, with the snapshot's item vectors.

        Args:
            histories: Non-empty histories.

        Returns:
            The network's output, and the history features if the network has a history encoder.
        """
        snapshot = self.snapshot
        period_indices = get_period_indices(snapshot.period_starts, histories.query_times)
        histories = self.model.prepare_histories(histories)
        sequences = PackedSequences.from_histories(
            histories.truncate(self.network.dimensions.window)
        )
        if self.network.history_encoder is None:
            features = None
            batch_items = find_unique_values(sequences.item_indices)
        else:
            features = HistoryFeatures.from_histories(histories, self.model.event_types)
            batch_items = find_unique_values(features.item_indices)
        items = EncodedItems(
            semantic_ids=torch.from_numpy(snapshot.semantic_ids[batch_items]),
            vectors=torch.from_numpy(snapshot.get_vectors(batch_items)),
            trend_logits=torch.from_numpy(snapshot.trend_logits[..., batch_items]),
        )
        inputs = PrefillInputs.from_arrays(sequences, features, batch_items, period_indices)
        device = self.network.device
        prefill = self.network.run_prefill(
            move_to_device(inputs, device), move_to_device(items, device)
        )
        return prefill, features

    @torch.inference_mode()
    def build_queries(
        self, histories: Histories, beam_count: int, fusion: FusionParameters
    ) -> Queries:
        """Run the network: prefill, beam search and vector prediction.

        Args:
            histories: Non-empty histories.
            beam_count: M.
            fusion: Provides the weights of the item vectors and of the item factors.

        Returns:
            The queries.

        Raises:
            ModelError: If an output is NaN or infinite.
        """
        prefill, features = self.run_prefill(histories)
        if not prefill.states.isfinite().all():
            raise ModelError(NON_FINITE_OUTPUT)
        beams = run_beam_search(self.network, prefill, self.prefix_tree, beam_count)
        query_indices = torch.arange(len(histories), device=self.network.device)
        user_vectors = self.network.predict_vectors(prefill.states, prefill, query_indices)
        beam_vectors = self._predict_beam_vectors(prefill, beams, user_vectors).cpu()
        beam_vectors *= fusion.vector_weight
        user_factors = self._sum_user_factors(len(histories), features)
        period_starts = self.snapshot.period_starts
        period_indices = torch.from_numpy(get_period_indices(period_starts, histories.query_times))
        period_weights = F.one_hot(period_indices, len(period_starts))
        context = torch.cat([fusion.factor_weight * user_factors, period_weights], 1)
        context *= self.model.temperature
        beam_context = context[:, None].expand(-1, beam_vectors.shape[1], -1)
        vectors = torch.cat([beam_vectors, beam_context], 2).numpy()
        id_log_probs = beams.log_probs.cpu()
        if not (np.isfinite(vectors).all() and np.isfinite(id_log_probs.numpy()).all()):
            raise ModelError(NON_FINITE_OUTPUT)

        repeats = None
        if features is not None and prefill.history is not None:
            repeats = RepeatDistribution(
                query_indices=features.query_indices,
                item_indices=features.item_indices,
                repeat_probs=prefill.history.repeat_log_probs.cpu().exp().numpy(),
                new_item_probs=prefill.history.new_item_log_prob.cpu().exp().numpy(),
            )
        return Queries(
            shard_indices=beams.shard_indices.cpu().numpy(),
            vectors=vectors,
            id_log_probs=id_log_probs,
            repeats=repeats,
            features=features,
            user_vectors=user_vectors.cpu().numpy(),
            user_factors=user_factors.numpy(),
        )

    def search(self, queries: Queries, items_per_beam: int) -> SearchResults:
        """Search each beam's shard.

        Args:
            queries: A result of `build_queries`.
            items_per_beam: B.

        Returns:
            The best items of each beam.
        """
        shard_indices = queries.shard_indices.ravel()
        vectors = queries.vectors.reshape(len(shard_indices), -1)
        items, similarities = self.shards.search(shard_indices, vectors, items_per_beam)
        shape = (*queries.shard_indices.shape, items_per_beam)
        return SearchResults(queries, items.reshape(shape), similarities.reshape(shape))

    def _predict_beam_vectors(
        self, prefill: PrefillOutput, beams: Beams, early_vectors: Tensor
    ) -> Tensor:
        """Return [Q, M, D]: each beam's predicted vector, averaged with the early vector."""
        network = self.network
        query_indices = torch.arange(len(prefill.states), device=network.device)[:, None]
        if network.settings.dense:
            vectors = network.predict_vectors(beams.states, prefill, query_indices)
        else:
            vectors = torch.zeros_like(beams.states)
        if not self.model.settings.training.early_vector:
            return vectors
        return (vectors + early_vectors[:, None]) / 2

    def _sum_user_factors(self, query_count: int, features: HistoryFeatures | None) -> Tensor:
        """Return [Q, F] unit vectors. F is 0 for a model that has no history encoder."""
        if features is None:
            return torch.empty(query_count, 0)
        items, item_rows = np.unique(features.item_indices, return_inverse=True)
        offsets = np.searchsorted(features.query_indices, np.arange(query_count))
        user_factors = F.embedding_bag(
            torch.from_numpy(item_rows),
            torch.from_numpy(self.snapshot.get_factors(items)),
            torch.from_numpy(offsets),
            mode="sum",
            per_sample_weights=torch.from_numpy(features.decayed_counts),
        )
        return F.normalize(user_factors)
