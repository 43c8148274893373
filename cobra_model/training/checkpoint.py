"""Checkpoints, from which an interrupted training run resumes."""

import json
import uuid
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from upath import UPath

from cobra_model import serialization, stored_names
from cobra_model.errors import ModelError


class Checkpoint(NamedTuple):
    """The state of training.

    Attributes:
        tensors: Tensors by names such as `network/vector_head.bias`.
        metadata: Values that can be written as JSON.
    """

    tensors: dict[str, Tensor]
    metadata: dict[str, Any]

    def save(self, directory: UPath, step: int) -> None:
        """Write one file, and delete earlier checkpoints only when it is complete.

        Args:
            directory: The checkpoint directory, which concurrent runs may share.
            step: The number of completed steps.
        """
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{step:09d}-{uuid.uuid4().hex}.safetensors"
        metadata_json = json.dumps(stored_names.CHECKPOINT_METADATA.to_stored(self.metadata))
        metadata_bytes = torch.frombuffer(bytearray(metadata_json, "ascii"), dtype=torch.uint8)
        tensors = self.tensors | {"metadata": metadata_bytes}
        serialization.write_tensors(path, stored_names.CHECKPOINT_TENSORS.to_stored(tensors))
        for other_path in directory.glob("*.safetensors"):
            if other_path.name < path.name:
                other_path.unlink(missing_ok=True)

    @classmethod
    def load_latest(cls, directory: UPath) -> Self | None:
        """Read the newest complete checkpoint.

        Args:
            directory: The checkpoint directory.

        Returns:
            The checkpoint, or `None` if there is none.
        """
        for path in sorted(directory.glob("*.safetensors"), reverse=True):
            try:
                stored_tensors = serialization.read_tensors(path)
            except (ModelError, FileNotFoundError):  # Truncated, or deleted by another run.
                continue
            tensors = stored_names.CHECKPOINT_TENSORS.from_stored(stored_tensors)
            metadata = json.loads(tensors.pop("metadata").numpy().tobytes())
            return cls(tensors, stored_names.CHECKPOINT_METADATA.from_stored(metadata))
        return None

    def get_tensors(self, prefix: str) -> dict[str, Tensor]:
        """Select the tensors whose names start with a prefix.

        Args:
            prefix: The prefix, including its final slash.

        Returns:
            The tensors, by their names without the prefix.
        """
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }
