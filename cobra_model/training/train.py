"""A whole training run: size the model for the data, train it, and learn from validation data."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from upath import UPath

from cobra_model.items.rqvae import RqVae
from cobra_model.model import Model
from cobra_model.runtime import ProgressCallback, ignore_progress
from cobra_model.settings import ModelSettings, Objective
from cobra_model.training import distributed
from cobra_model.training.collation import Collator
from cobra_model.training.dataset_statistics import DatasetStatistics
from cobra_model.training.examples import TrainingExamples, iterate_training_batches
from cobra_model.training.initialization import create_untrained_model, create_warm_start_model
from cobra_model.training.trainer import Trainer
from cobra_model.training.training_data import TrainingData
from cobra_model.training.validation import learn_from_validation

HOLDOUT_STEP_FRACTION = 0.5  # The steps before the validation days join the training data.
# The validation loss is first measured after this many steps, and then at growing intervals. A
# large log waits for a fraction of its steps, since its loss can stall for a few dozen.
MIN_FIRST_VALIDATION_STEP = 50
FIRST_VALIDATION_FRACTION = 0.02
VALIDATION_STEP_FACTOR = 1.6
VALIDATION_BATCH_COUNT = 16
MIN_LOSS_REDUCTION = 0.002  # Training stops if the loss falls by a smaller fraction between two.
WARM_START_STEP_FRACTION = 0.125
WARM_START_LEARNING_RATE_FRACTION = 0.1
CHECKPOINTS_PER_RUN = 10
MAX_CURVE_POINTS = 100


class TrainingResult(NamedTuple):
    """The outputs of a training run.

    Attributes:
        model: The trained model.
        loss_curve: For each interval of steps, its last `step` and the mean of each loss.
        validation_ndcg: COBRA's own validation NDCG@50, or `None` if BeamFusion was not tuned.
        resumed_from_step: The step of the restored checkpoint, or 0.
        median_step_seconds: The median duration of a step.
    """

    model: Model
    loss_curve: list[dict[str, float]]
    validation_ndcg: float | None
    resumed_from_step: int
    median_step_seconds: float


def train_model(
    data: TrainingData,
    settings: ModelSettings,
    objective: Objective,
    *,
    rqvae: RqVae | None = None,
    parent_model: Model | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    checkpoint_directory: UPath | None = None,
) -> TrainingResult:
    """Train a model from scratch, or briefly from a parent model.

    From scratch, the validation days are held out until the reranker has been trained on them, and
    the network is then trained on them too. A parent model's network has already seen them, so a
    warm start keeps its reranker and its tuning.

    Args:
        data: The training data.
        settings: The model's settings. For a warm start, they must be the parent's.
        objective: The training objective.
        rqvae: The trained RQ-VAE, to train from scratch.
        parent_model: The model to warm-start from. Give either this or `rqvae`.
        seed: Seeds all randomness, including torch's global random number generator.
        progress: Called after each step with the steps done and the most that can be needed.
        checkpoint_directory: If given, training resumes from it and saves checkpoints to it.

    Returns:
        The model and the record of its training. If the sequences have no example, the model's
        `step_count` is 0, and only its baselines are usable.

    Raises:
        ModelError: If the loss is not finite.
    """
    trainer = create_trainer(
        data, settings, objective, rqvae=rqvae, parent_model=parent_model, seed=seed
    )
    if checkpoint_directory is not None:
        trainer.restore_checkpoint(checkpoint_directory)
    resumed_from_step = trainer.completed_steps
    loop = _TrainingLoop(trainer, data, progress, checkpoint_directory)
    if parent_model is None and trainer.validation_step is None:
        loop.train_until_validation()
    loop.train(data, trainer.validation_step or 0, trainer.step_count)
    trainer.model.network.eval()
    if parent_model is None:
        trainer.model.step_count = trainer.completed_steps
    return TrainingResult(
        model=trainer.model,
        loss_curve=_summarize_losses(trainer.loss_history),
        validation_ndcg=trainer.validation_ndcg,
        resumed_from_step=resumed_from_step,
        median_step_seconds=float(np.median(loop.step_seconds or [0])),
    )


def create_trainer(
    data: TrainingData,
    settings: ModelSettings,
    objective: Objective,
    *,
    rqvae: RqVae | None = None,
    parent_model: Model | None = None,
    seed: int = 0,
) -> Trainer:
    """Initialize a model and its trainer.

    Args:
        data: The training data.
        settings: The model's settings.
        objective: The training objective.
        rqvae: The trained RQ-VAE, to train from scratch.
        parent_model: The model to warm-start from. Give either this or `rqvae`.
        seed: Seeds all randomness, including torch's global random number generator.

    Returns:
        A trainer that has taken no step.
    """
    torch.manual_seed(seed)
    statistics = DatasetStatistics.from_sequences(data.sequences, data.catalogue.id_map, objective)
    step_count = settings.training.steps or statistics.choose_step_count(settings.training.epochs)
    learning_rate = settings.training.learning_rate
    if parent_model is not None and rqvae is None:
        model = create_warm_start_model(parent_model, data, statistics)
        step_count = max(1, int(WARM_START_STEP_FRACTION * parent_model.step_count))
        learning_rate *= WARM_START_LEARNING_RATE_FRACTION
    elif rqvae is not None and parent_model is None:
        model = create_untrained_model(settings, data, rqvae, statistics)
    else:
        raise ValueError("Give exactly one of `rqvae` and `parent_model`.")
    distributed.broadcast_tensors([model.whitening, *model.network.parameters()])
    collator = Collator.from_model(model, data, statistics)
    return Trainer(model, collator, step_count, learning_rate, seed)


@dataclass
class _TrainingLoop:
    trainer: Trainer
    data: TrainingData
    progress: ProgressCallback
    checkpoint_directory: UPath | None
    step_seconds: list[float] = field(default_factory=list)

    def train(self, visible_data: TrainingData, first_step: int, last_step: int) -> None:
        """Run the remaining steps of a phase, on the targets that `visible_data` has counted."""
        for _ in self._iterate_steps(visible_data, first_step, last_step):
            pass

    def train_until_validation(self) -> None:
        """Train without the validation data, and then learn from it on rank 0."""
        trainer = self.trainer
        model = trainer.model
        validation_times = self.data.validation_times
        if validation_times:
            self._train_without_last_days(validation_times[0])
        elif self.data.validation is not None:
            self.train(self.data, 0, trainer.step_count)
        result = None
        if distributed.get_rank() == 0:
            is_trained = trainer.completed_steps > 0
            result = learn_from_validation(model, self.data, trainer.seed, is_trained)
        result = distributed.broadcast_object(result)
        assert result is not None
        result.apply_to(model)
        trainer.validation_ndcg = result.ndcg
        trainer.validation_step = trainer.completed_steps
        self._save_checkpoint()

    def _train_without_last_days(self, holdout_time: int) -> None:
        """Unless the steps are configured, stop when the held-out days' loss no longer falls."""
        trainer = self.trainer
        past = self.data.truncate_at(holdout_time, trainer.model.settings.text_model)
        validation_batches: list[TrainingExamples] = []
        if trainer.model.settings.training.steps is None:
            batches = self._iterate_batches(0, start_time=holdout_time)
            validation_batches = list(islice(batches, VALIDATION_BATCH_COUNT))
        last_step = int(trainer.step_count * HOLDOUT_STEP_FRACTION)
        first_due_step = max(MIN_FIRST_VALIDATION_STEP, FIRST_VALIDATION_FRACTION * last_step)
        for step in self._iterate_steps(past, 0, last_step):
            losses = trainer.validation_losses
            due_step = first_due_step * VALIDATION_STEP_FACTOR ** len(losses)
            if not validation_batches or step < due_step:
                continue
            losses.append(distributed.broadcast_object(trainer.measure_loss(validation_batches)))
            if len(losses) > 1 and losses[-1] > (1 - MIN_LOSS_REDUCTION) * losses[-2]:
                trainer.step_count = int(step / HOLDOUT_STEP_FRACTION)
                return

    def _iterate_steps(
        self, visible_data: TrainingData, first_step: int, last_step: int
    ) -> Iterator[int]:
        """Yield the completed steps after each one, and before its checkpoint is saved."""
        trainer = self.trainer
        if trainer.completed_steps >= last_step:
            return
        trainer.collator = trainer.collator.with_catalogue(trainer.model, visible_data.catalogue)
        checkpoint_interval = math.ceil(trainer.step_count / CHECKPOINTS_PER_RUN)
        batches = self._iterate_batches(first_step, end_time=visible_data.item_statistics.end_time)
        skipped_count = trainer.completed_steps - first_step
        for examples in islice(batches, skipped_count, last_step - first_step):
            start = time.perf_counter()
            trainer.run_step(examples[distributed.get_local_indices(len(examples))])
            self.step_seconds.append(time.perf_counter() - start)
            self.progress(trainer.completed_steps, trainer.step_count)
            yield trainer.completed_steps
            is_due = trainer.completed_steps % checkpoint_interval == 0
            if is_due and trainer.completed_steps < last_step:
                self._save_checkpoint()

    def _iterate_batches(
        self, first_step: int, start_time: float = -np.inf, end_time: float = np.inf
    ) -> Iterator[TrainingExamples]:
        rng = np.random.default_rng([self.trainer.seed, first_step, 1])
        return iterate_training_batches(self.trainer.model, self.data, start_time, end_time, rng)

    def _save_checkpoint(self) -> None:
        if self.checkpoint_directory is not None and distributed.get_rank() == 0:
            self.trainer.save_checkpoint(self.checkpoint_directory)


def _summarize_losses(loss_history: list[dict[str, float]]) -> list[dict[str, float]]:
    """Average the losses over equal intervals. A loss that a step lacks counts as 0."""
    if not loss_history:
        return []
    loss_names = sorted(set().union(*loss_history))
    point_count = min(MAX_CURVE_POINTS, len(loss_history))
    curve = []
    for steps in np.array_split(np.arange(len(loss_history)), point_count):
        point: dict[str, float] = {"step": int(steps[-1]) + 1}
        for name in loss_names:
            point[name] = float(np.mean([loss_history[step].get(name, 0) for step in steps]))
        curve.append(point)
    return curve
