"""The reranker's network, which scores each candidate from its features."""

from typing import Self

import torch
from torch import Tensor, nn

HIDDEN_SIZES = (48, 24)
MAX_Z_SCORE = 6  # Features are clipped, since a request can be unlike any training query.


class RerankerNetwork(nn.Module):
    """A multilayer perceptron beside a linear layer, on standardized features.

    Attributes:
        cobra_share: The output is interpolated this far toward the first feature, which is COBRA's
            own log-probability. It is 0 during training.
    """

    mean: Tensor
    scale: Tensor
    cobra_share: Tensor

    def __init__(self, feature_count: int) -> None:
        """Create an untrained network.

        Args:
            feature_count: The number of features of a candidate.
        """
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_count))
        self.register_buffer("scale", torch.ones(feature_count))
        self.register_buffer("cobra_share", torch.zeros(()))
        self.linear = nn.Linear(feature_count, 1, bias=False)
        nn.init.zeros_(self.linear.weight)
        self.layers = nn.Sequential(
            nn.Linear(feature_count, HIDDEN_SIZES[0]),
            nn.SiLU(),
            nn.Linear(*HIDDEN_SIZES),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZES[1], 1, bias=False),
        )

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self | None:
        """Restore a network.

        Args:
            weights: Its state dict, which is empty for a model that has no reranker.

        Returns:
            The network on the CPU, or `None`.
        """
        if not weights:
            return None
        network = cls(len(weights["mean"]))
        network.load_state_dict(weights)
        return network

    def forward(self, features: Tensor) -> Tensor:
        """Score candidates.

        Args:
            features: [..., features] values.

        Returns:
            [...] logits.
        """
        inputs = (features - self.mean).mul_(self.scale).clamp_(-MAX_Z_SCORE, MAX_Z_SCORE)
        logits = (self.linear(inputs) + self.layers(inputs))[..., 0]
        return torch.lerp(logits, features[..., 0], self.cobra_share)
