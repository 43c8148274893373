"""Collation of training examples into a batch of tensors."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cobra_model.data.catalogue import Catalogue
from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import SECONDS_PER_DAY
from cobra_model.data.history_features import HistoryFeatures
from cobra_model.data.item_sets import ItemSets
from cobra_model.data.item_statistics import ItemStatistics, get_period_indices
from cobra_model.data.packed_sequences import PackedSequences
from cobra_model.data.ragged import (
    BoolArray,
    FloatArray,
    IntArray,
    encode_pairs,
    expand_ranges,
    find_unique_values,
    rank_within_groups,
)
from cobra_model.model import Model
from cobra_model.network.inputs import ItemInputs, PrefillInputs, get_item_rows
from cobra_model.network.layers import MASKED_LOGIT
from cobra_model.objectives import ObjectiveDefaults
from cobra_model.settings import BEHAVIOUR_EMBEDDINGS
from cobra_model.training.dataset_statistics import DatasetStatistics
from cobra_model.training.examples import TrainingExamples
from cobra_model.training.training_data import TrainingData

MAX_BRANCHES_PER_EXAMPLE = 16  # A larger basket is subsampled, which bounds the cost of a step.


class Targets(NamedTuple):
    """Weighted targets. Each field has one element per target."""

    example_indices: Tensor
    item_rows: Tensor
    weights: Tensor


class RepeatTargets(NamedTuple):
    """The labels of the repeat loss, with one element per target.

    Attributes:
        labels: The index of the target's history pair, or E + its example for a first-time item.
        weights: The weight of each target.
    """

    labels: Tensor
    weights: Tensor


class Branches(NamedTuple):
    """Targets that are decoded with teacher forcing, each as a branch of its example's row.

    Attributes:
        targets: The targets.
        grid: [R, M] the target of each branch. Unused branches repeat target 0.
        grid_indices: Each target's index in the flattened grid.
    """

    targets: Targets
    grid: Tensor
    grid_indices: Tensor


class Batch(NamedTuple):
    """The tensors of one training step. Its N items are its histories, targets and negatives.

    Attributes:
        item_inputs: The item encoder's inputs.
        semantic_ids: [N, L] codes.
        trend_features: [P, TREND_FEATURE_COUNT, N] log counts in the examples' periods.
        logit_offsets: [P or 1, N] minus each item's log-probability of being in the batch, or
            `MASKED_LOGIT` in the periods before it existed.
        prefill_inputs: The histories.
        repeat_targets: All targets, if the network has a history encoder.
        targets: The targets of the cascade: those that the history encoder does not score.
        branches: A sample of `targets`, if there are any and the model has semantic IDs.
    """

    item_inputs: ItemInputs
    semantic_ids: Tensor
    trend_features: Tensor
    logit_offsets: Tensor
    prefill_inputs: PrefillInputs
    repeat_targets: RepeatTargets | None
    targets: Targets
    branches: Branches | None


@dataclass(frozen=True)
class _WeightedTargets:
    example_indices: IntArray
    item_indices: IntArray
    weights: FloatArray

    @classmethod
    def from_item_sets(cls, targets: ItemSets) -> Self:
        """Weight targets halfway between equal targets and, as in recall, equal examples."""
        target_counts = np.bincount(targets.query_indices)
        weights = target_counts[targets.query_indices] ** -0.5
        return cls(targets.query_indices, targets.item_indices, weights / weights.sum())

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, selection: IntArray | BoolArray) -> Self:
        return type(self)(
            self.example_indices[selection], self.item_indices[selection], self.weights[selection]
        )

    def subsample(self, limit: int, rng: np.random.Generator) -> Self:
        """Keep at most `limit` targets per example, and preserve each example's total weight."""
        shuffled = self[rng.permutation(len(self))]
        sample = shuffled[rank_within_groups(shuffled.example_indices) < limit]
        scales = np.maximum(np.bincount(self.example_indices) / limit, 1)
        weights = sample.weights * scales[sample.example_indices]
        return type(self)(sample.example_indices, sample.item_indices, weights)

    def to_tensors(self, batch_items: IntArray) -> Targets:
        return Targets(
            example_indices=torch.from_numpy(self.example_indices),
            item_rows=get_item_rows(batch_items, self.item_indices),
            weights=torch.from_numpy(self.weights).float(),
        )


@dataclass(frozen=True)
class Collator:
    """Builds batches on the CPU. It holds the catalogue, and none of the network's parameters.

    Attributes:
        defaults: The defaults of the training objective.
        window: The number of items that the decoder reads.
        has_history_encoder: Whether history features and repeat labels are needed.
        negative_count: The number of uniformly sampled negatives.
        item_inputs: The item encoder's inputs for the whole catalogue.
        semantic_ids: [N, L] the codes of the whole catalogue.
        item_statistics: The source of the trend features.
        item_frequencies: [N] each item's fraction of the training events.
        negative_items: The items that have events, from which negatives are sampled.
        event_types: The types that have features.
    """

    defaults: ObjectiveDefaults
    window: int
    has_history_encoder: bool
    negative_count: int
    item_inputs: ItemInputs
    semantic_ids: IntArray
    item_statistics: ItemStatistics
    item_frequencies: FloatArray
    negative_items: IntArray
    event_types: EventTypes

    @classmethod
    def from_model(cls, model: Model, data: TrainingData, statistics: DatasetStatistics) -> Self:
        """Create the collator of a training run.

        Args:
            model: The model to train.
            data: The training data.
            statistics: The statistics of its sequences.

        Returns:
            The collator.
        """
        return cls(
            defaults=model.defaults,
            window=model.network.dimensions.window,
            has_history_encoder=model.settings.network.memory,
            negative_count=model.settings.training.negatives,
            item_inputs=model.build_item_inputs(data.catalogue),
            semantic_ids=model.rqvae.assign_semantic_ids(data.catalogue),
            item_statistics=data.item_statistics,
            item_frequencies=statistics.item_counts / max(int(statistics.item_counts.sum()), 1),
            negative_items=np.flatnonzero(data.item_statistics.has_events),
            event_types=model.event_types,
        )

    def with_catalogue(self, model: Model, catalogue: Catalogue) -> Self:
        """Use the semantic IDs of another day, which differ if they come from behaviour.

        Args:
            model: The model to train.
            catalogue: The same items, with that day's embeddings.

        Returns:
            A collator.
        """
        if model.settings.text_model != BEHAVIOUR_EMBEDDINGS:
            return self
        return replace(self, semantic_ids=model.rqvae.assign_semantic_ids(catalogue))

    def collate(self, examples: TrainingExamples, rng: np.random.Generator) -> Batch:
        """Build one step's batch.

        Args:
            examples: The step's examples.
            rng: Samples the negatives, and then the branches.

        Returns:
            The batch, on the CPU.
        """
        histories = self.defaults.prepare_histories(examples.histories, self.window)
        row_length = self.window if self.defaults.pack_sequences else None
        sequences = PackedSequences.from_histories(examples.windows, row_length)
        features = None
        input_items = sequences.item_indices.ravel()
        if self.has_history_encoder:
            features = HistoryFeatures.from_histories(histories, self.event_types)
            input_items = features.item_indices
        periods, period_indices = np.unique(
            get_period_indices(self.item_statistics.period_starts, histories.query_times),
            return_inverse=True,
        )

        targets = _WeightedTargets.from_item_sets(examples.get_targets())
        negatives = rng.choice(self.negative_items, self.negative_count)
        items = find_unique_values(np.concatenate([targets.item_indices, input_items, negatives]))
        _, event_indices = expand_ranges(histories.starts, examples.target_stops)
        event_count = len(find_unique_values(event_indices))

        repeat_targets = None
        if features is not None:
            repeat_targets, is_repeat = _label_repeats(targets, features)
            targets = targets[~is_repeat]
        branches = None
        if self.semantic_ids.shape[1] > 0 and len(targets) > 0:
            branch_targets = targets.subsample(MAX_BRANCHES_PER_EXAMPLE, rng)
            branches = _build_branches(branch_targets, sequences, items)
        return Batch(
            item_inputs=self.item_inputs.select(items),
            semantic_ids=torch.from_numpy(self.semantic_ids[items]),
            trend_features=self.item_statistics.compute_trend_features(items, periods),
            logit_offsets=self._compute_logit_offsets(items, periods, event_count),
            prefill_inputs=PrefillInputs.from_arrays(sequences, features, items, period_indices),
            repeat_targets=repeat_targets,
            targets=targets.to_tensors(items),
            branches=branches,
        )

    def _compute_logit_offsets(
        self, items: IntArray, periods: IntArray, event_count: int
    ) -> Tensor:
        offsets = -self._compute_sampling_log_probs(items, event_count)[None]
        if not self.defaults.masks_future_items:
            return offsets
        statistics = self.item_statistics
        # In a long log, a period has several days, and a query can be on the last one.
        day_starts = statistics.days * SECONDS_PER_DAY
        period_ends = statistics.period_starts[periods + 1]
        last_day_starts = day_starts[np.searchsorted(day_starts, period_ends) - 1]
        is_future = statistics.launch_times[items] >= last_day_starts[:, None]
        return torch.where(torch.from_numpy(is_future), MASKED_LOGIT, offsets)

    def _compute_sampling_log_probs(self, items: IntArray, event_count: int) -> Tensor:
        """Compute the logQ correction. The paper's in-batch loss has none."""
        if self.negative_count == 0:
            return torch.zeros(len(items))
        uniform_draws = self.negative_count / len(self.negative_items)
        expected_draws = event_count * self.item_frequencies[items] + uniform_draws
        return torch.from_numpy(np.log(-np.expm1(-expected_draws))).float()


def _label_repeats(
    targets: _WeightedTargets, features: HistoryFeatures
) -> tuple[RepeatTargets, BoolArray]:
    """Return the repeat loss's labels, and a mask of the targets that are in their history."""
    pair_keys = encode_pairs(features.query_indices, features.item_indices)
    target_keys = encode_pairs(targets.example_indices, targets.item_indices)
    pair_indices = np.searchsorted(pair_keys, target_keys).clip(max=len(pair_keys) - 1)
    is_repeat = pair_keys[pair_indices] == target_keys
    labels = np.where(is_repeat, pair_indices, len(pair_keys) + targets.example_indices)
    weights = torch.from_numpy(targets.weights).float()
    return RepeatTargets(torch.from_numpy(labels), weights), is_repeat


def _build_branches(
    targets: _WeightedTargets, sequences: PackedSequences, batch_items: IntArray
) -> Branches:
    rows = sequences.query_rows[targets.example_indices]
    columns = rank_within_groups(rows)
    grid = np.zeros((len(sequences.item_indices), columns.max() + 1), np.int64)
    grid[rows, columns] = np.arange(len(targets))
    return Branches(
        targets=targets.to_tensors(batch_items),
        grid=torch.from_numpy(grid),
        grid_indices=torch.from_numpy(rows * grid.shape[1] + columns),
    )
