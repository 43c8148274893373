"""The optimization step, and the state that a checkpoint holds."""

from collections.abc import Sequence

import numpy as np
import torch
from upath import UPath

from cobra_model import stored_names
from cobra_model.errors import ModelError
from cobra_model.model import BaselineWeights, FusionParameters, Model
from cobra_model.network.cobra import ID_EMBEDDING_WEIGHT
from cobra_model.network.reranker import RerankerNetwork
from cobra_model.runtime import move_to_device
from cobra_model.training import distributed
from cobra_model.training.checkpoint import Checkpoint
from cobra_model.training.collation import Collator
from cobra_model.training.examples import TrainingExamples
from cobra_model.training.losses import compute_losses

MAX_WARMUP_STEPS = 50
ADAM_BETAS = (0.9, 0.98)
WEIGHT_DECAY = 0.05


class Trainer:
    """Updates a model's network in place.

    Attributes:
        loss_history: The losses of each completed step.
        validation_losses: The loss on the held-out days, each time that it was measured.
        validation_step: The step after which the validation data was learned from, once it was.
        validation_ndcg: The validation NDCG@50, once BeamFusion has been tuned.
    """

    def __init__(
        self,
        model: Model,
        collator: Collator,
        step_count: int,
        peak_learning_rate: float,
        seed: int,
    ) -> None:
        """Create the optimizers.

        Args:
            model: The model to train.
            collator: Builds the batches.
            step_count: The length of the learning rate schedule.
            peak_learning_rate: Its maximum.
            seed: Seeds sampling and dropout.
        """
        self.model = model
        self.collator = collator
        self.step_count = step_count
        self.peak_learning_rate = peak_learning_rate
        self.seed = seed
        self.loss_history: list[dict[str, float]] = []
        self.validation_losses: list[float] = []
        self.validation_step: int | None = None
        self.validation_ndcg: float | None = None

        parameters = dict(model.network.named_parameters())
        # ID embeddings get sparse updates, so that a step's cost does not grow with the catalogue.
        self._sparse_parameter = parameters.pop(ID_EMBEDDING_WEIGHT, None)
        self._dense_parameters = list(parameters.values())
        dense_optimizer = torch.optim.AdamW(
            self._dense_parameters, betas=ADAM_BETAS, weight_decay=WEIGHT_DECAY, fused=True
        )
        self._optimizers: list[torch.optim.Optimizer] = [dense_optimizer]
        if self._sparse_parameter is not None:
            sparse_optimizer = torch.optim.SparseAdam([self._sparse_parameter], betas=ADAM_BETAS)
            self._optimizers.append(sparse_optimizer)

    @property
    def completed_steps(self) -> int:
        """The number of steps so far, including those of a restored checkpoint."""
        return len(self.loss_history)

    def run_step(self, examples: TrainingExamples) -> None:
        """Take one optimization step.

        Args:
            examples: This rank's examples.

        Raises:
            ModelError: If the loss is NaN or infinite.
        """
        step = self.completed_steps + 1
        # Each step has its own seed, so that a resumed run equals an uninterrupted one.
        rng = np.random.default_rng([self.seed, step, distributed.get_rank()])
        torch.manual_seed(rng.integers(2**63))
        network = self.model.network.train()
        batch = move_to_device(self.collator.collate(examples, rng), network.device)
        losses = compute_losses(self.model, batch)
        loss_values = torch.stack(list(losses.values()))
        total_loss = loss_values.sum()
        if not total_loss.isfinite():
            raise ModelError(
                f"The loss is {total_loss.item()} at step {step}. Lower "
                f"model.training.learning_rate ({self.model.settings.training.learning_rate}), "
                f"or raise model.training.temperature ({self.model.temperature})."
            )
        total_loss.backward()
        distributed.average_gradients(self._dense_parameters, self._sparse_parameter)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = self._get_learning_rate(step)
            optimizer.step()
            optimizer.zero_grad()
        self.loss_history.append(dict(zip(losses, loss_values.tolist(), strict=True)))

    @torch.no_grad()
    def measure_loss(self, batches: Sequence[TrainingExamples]) -> float:
        """Compute the loss without dropout, and with the same negatives in every call.

        Args:
            batches: Held-out examples.

        Returns:
            The mean of the batches' total losses.
        """
        rng = np.random.default_rng(self.seed)
        network = self.model.network.eval()
        totals = []
        for examples in batches:
            batch = move_to_device(self.collator.collate(examples, rng), network.device)
            totals.append(torch.stack(list(compute_losses(self.model, batch).values())).sum())
        return torch.stack(totals).mean().item()

    def save_checkpoint(self, directory: UPath) -> None:
        """Save the weights, the optimizers' state and what validation data has chosen.

        Args:
            directory: The checkpoint directory.
        """
        weights = stored_names.NETWORK_WEIGHTS.to_stored(self.model.network.state_dict())
        tensors = {f"network/{name}": weight for name, weight in weights.items()}
        for optimizer_index, optimizer in enumerate(self._optimizers):
            for parameter_index, state in optimizer.state_dict()["state"].items():
                for name, value in state.items():
                    tensors[f"{optimizer_index}/{parameter_index}/{name}"] = torch.as_tensor(value)
        if self.model.reranker is not None:
            tensors |= self.model.reranker.state_dict(prefix="reranker/")
        metadata = {
            "step_count": self.step_count,
            "validation_losses": self.validation_losses,
            "validation_step": self.validation_step,
            "baselines": self.model.baselines,
            "loss_history": self.loss_history,
            "validation_ndcg": self.validation_ndcg,
            "fusion": self.model.fusion.to_stored(),
        }
        Checkpoint(tensors, metadata).save(directory, self.completed_steps)

    def restore_checkpoint(self, directory: UPath) -> None:
        """Restore the newest checkpoint, if there is one.

        Args:
            directory: The checkpoint directory.
        """
        checkpoint = Checkpoint.load_latest(directory)
        if checkpoint is None:
            return
        weights = stored_names.NETWORK_WEIGHTS.from_stored(checkpoint.get_tensors("network/"))
        self.model.network.load_state_dict(weights)
        for optimizer_index, optimizer in enumerate(self._optimizers):
            states = {}
            for parameter_index in range(len(optimizer.param_groups[0]["params"])):
                state = checkpoint.get_tensors(f"{optimizer_index}/{parameter_index}/")
                if state:
                    # With `step` as a tensor, the bias correction would round differently.
                    states[parameter_index] = state | {"step": int(state["step"])}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
        self.loss_history = checkpoint.metadata["loss_history"]
        self.validation_ndcg = checkpoint.metadata["validation_ndcg"]
        self.model.fusion = FusionParameters.from_stored(checkpoint.metadata["fusion"])
        self.step_count = checkpoint.metadata["step_count"]
        self.validation_losses = checkpoint.metadata["validation_losses"]
        self.validation_step = checkpoint.metadata["validation_step"]
        baselines = checkpoint.metadata["baselines"]
        self.model.baselines = {name: BaselineWeights(*rule) for name, rule in baselines.items()}
        self.model.reranker = RerankerNetwork.from_weights(checkpoint.get_tensors("reranker/"))

    def _get_learning_rate(self, step: int) -> float:
        """Warm up linearly, hold, and decay linearly to zero over the second half."""
        warmup_factor = step / min(MAX_WARMUP_STEPS, self.step_count / 4)
        decay_factor = 2 * (1 - (step - 1) / self.step_count)
        return self.peak_learning_rate * min(warmup_factor, 1, decay_factor)
