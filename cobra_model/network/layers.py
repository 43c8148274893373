"""Building blocks that the network's modules share."""

import torch
from torch import Tensor, nn

MASKED_LOGIT = -1e4  # A finite logit or similarity to which a softmax gives a probability of 0.


class Dropout(nn.Module):
    """Dropout that takes eight mask values from each random number, which is faster on a CPU."""

    def __init__(self, rate: float) -> None:
        """Create the layer.

        Args:
            rate: The probability of dropping an element. It is rounded to a multiple of 1/256.
        """
        super().__init__()
        self.threshold = round(256 * rate)

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply dropout in training mode.

        Args:
            inputs: A tensor of any shape.

        Returns:
            A tensor of the same shape and expected value.
        """
        if not self.training or self.threshold == 0:
            return inputs
        random_words = inputs.new_empty(inputs.numel() // 8 + 1, dtype=torch.int64)
        random_words.random_(-(2**63), None)
        random_bytes = random_words.view(torch.uint8)[: inputs.numel()].view(inputs.shape)
        keep_mask = random_bytes.ge_(self.threshold).to(inputs.dtype)
        return inputs * keep_mask.mul_(256 / (256 - self.threshold))


def create_feed_forward(hidden_size: int) -> nn.Module:
    """Create a pre-norm feed-forward block.

    Args:
        hidden_size: D.

    Returns:
        The block, without a residual connection.
    """
    return nn.Sequential(
        nn.LayerNorm(hidden_size),
        nn.Linear(hidden_size, 2 * hidden_size),
        nn.ReLU(inplace=True),
        nn.Linear(2 * hidden_size, hidden_size),
    )


def create_embedding_table(*shape: int, std: float = 0.02) -> nn.Parameter:
    """Create a normally distributed parameter.

    Args:
        *shape: Its shape.
        std: The standard deviation of its initial values.

    Returns:
        The parameter.
    """
    return nn.Parameter(torch.randn(shape) * std)


def gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Compute `table[indices]`, with a backward pass that is faster and deterministic on a CPU.

    Args:
        table: [rows, ...] values.
        indices: Row indices of any shape.

    Returns:
        [*indices.shape, ...] values.
    """
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def compute_segment_logsumexp(values: Tensor, segment_ids: Tensor, segment_count: int) -> Tensor:
    """Compute the log-sum-exp of each segment.

    Args:
        values: A vector.
        segment_ids: The segment of each value, in any order.
        segment_count: The number of segments.

    Returns:
        One value per segment; minus infinity for an empty one.
    """
    maxima = values.new_zeros(segment_count)
    maxima.scatter_reduce_(0, segment_ids, values.detach(), "amax", include_self=False)
    exponentials = (values - maxima[segment_ids]).exp()
    sums = values.new_zeros(segment_count).index_add(0, segment_ids, exponentials)
    return sums.log() + maxima
