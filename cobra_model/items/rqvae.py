"""The RQ-VAE, which quantizes a text embedding to a semantic ID of L codes."""

import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from upath import UPath

from cobra_model import serialization
from cobra_model.data.catalogue import Catalogue
from cobra_model.data.ragged import IntArray, find_unique_rows
from cobra_model.errors import ModelError
from cobra_model.runtime import ProgressCallback, get_device, ignore_progress
from cobra_model.settings import IdSettings

HIDDEN_SIZE = 128
LATENT_SIZE = 32
TRAINING_BATCH_SIZE = 1024
INFERENCE_BATCH_SIZE = 16_384
LEARNING_RATE = 2e-3
COMMITMENT_WEIGHT = 0.25
CODEBOOK_UPDATE_RATE = 0.1
DEAD_CODE_THRESHOLD = 0.2  # As a fraction of the uniform usage.
CODE_RESET_FRACTION = 0.8  # Dead codes are reset during this fraction of the steps.
MAX_ITEMS_FOR_ONE_LEVEL = 250_000  # High, because small shards rank poorly.
MAX_DEFAULT_CODEBOOK_SIZE = 32
TEXTS_PER_CODE = 16


class RqVae(nn.Module):
    """A residual-quantized autoencoder.

    Attributes:
        mean: The mean of the training embeddings.
        scale: Their standard deviation, as one scalar.
        codebooks: [L, codebook size, LATENT_SIZE] the centroids.
    """

    mean: Tensor
    scale: Tensor
    codebooks: Tensor

    def __init__(self, embedding_size: int, level_count: int, codebook_size: int) -> None:
        """Create an untrained RQ-VAE.

        Args:
            embedding_size: The dimension of a text embedding.
            level_count: L.
            codebook_size: The number of codes per level.
        """
        super().__init__()
        self.embedding_size = embedding_size
        self.level_count = level_count
        self.codebook_size = codebook_size
        self.encoder = nn.Sequential(
            nn.Linear(embedding_size, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, LATENT_SIZE)
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT_SIZE, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, embedding_size)
        )
        self.register_buffer("mean", torch.zeros(embedding_size))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("codebooks", torch.zeros(level_count, codebook_size, LATENT_SIZE))

    def save(self, directory: UPath) -> None:
        """Write the weights.

        Args:
            directory: The output directory, which is created if necessary.
        """
        directory.mkdir(parents=True, exist_ok=True)
        serialization.write_tensors(directory / "rqvae.safetensors", self.state_dict())

    @classmethod
    def load(cls, directory: UPath) -> Self:
        """Read an RQ-VAE that `save` wrote.

        Args:
            directory: Its directory.

        Returns:
            The RQ-VAE, on the CPU.
        """
        weights = serialization.read_tensors(directory / "rqvae.safetensors")
        level_count, codebook_size, _ = weights["codebooks"].shape
        rqvae = cls(len(weights["mean"]), level_count, codebook_size)
        rqvae.load_state_dict(weights)
        return rqvae

    def standardize(self, embeddings: Tensor) -> Tensor:
        """Centre and scale text embeddings.

        Args:
            embeddings: [N, embedding size].

        Returns:
            Embeddings with a mean of 0 and a mean variance of 1 over the training texts.
        """
        return (embeddings - self.mean) / self.scale

    def quantize(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Assign the nearest code of each level to the residual of the previous level.

        Args:
            latents: [N, LATENT_SIZE] outputs of the encoder.

        Returns:
            [N, L] codes, and [L + 1, N, LATENT_SIZE] residuals before each level and at the end.
        """
        codes = latents.new_zeros(len(latents), self.level_count, dtype=torch.long)
        residuals = [latents]
        for level, codebook in enumerate(self.codebooks):
            codes[:, level] = torch.cdist(residuals[-1], codebook).argmin(1)
            residuals.append(residuals[-1] - codebook[codes[:, level]])
        return codes, torch.stack(residuals)

    @torch.no_grad()
    def assign_semantic_ids(self, catalogue: Catalogue) -> IntArray:
        """Compute IDs in float64, so that the batch size and the device cannot flip a near tie.

        Args:
            catalogue: The items.

        Returns:
            [N, L] codes.
        """
        fp64_model = copy.deepcopy(self).cpu().double()
        batch_codes = []
        for embeddings in torch.from_numpy(catalogue.embeddings).split(INFERENCE_BATCH_SIZE):
            latents = fp64_model.encoder(fp64_model.standardize(embeddings.double()))
            codes, _ = fp64_model.quantize(latents)
            batch_codes.append(codes)
        return torch.cat(batch_codes).numpy()[catalogue.embedding_indices]


def train_rqvae(
    catalogue: Catalogue,
    settings: IdSettings,
    seed: int,
    progress: ProgressCallback = ignore_progress,
) -> RqVae:
    """Train on distinct embeddings, so that a text that many items share gets no extra codes.

    Args:
        catalogue: The items.
        settings: The shape of the semantic IDs and the number of steps.
        seed: Seeds torch's global random number generator.
        progress: Called after each step with the steps done and the total.

    Returns:
        The RQ-VAE, on the CPU.

    Raises:
        ModelError: If the loss is NaN or infinite.
    """
    torch.manual_seed(seed)
    embeddings = torch.from_numpy(catalogue.embeddings)
    level_count = _choose_level_count(settings, len(catalogue.id_map))
    codebook_size = _choose_codebook_size(settings, len(embeddings))
    rqvae = RqVae(embeddings.shape[1], level_count, codebook_size)
    rqvae.mean.copy_(embeddings.mean(0))
    rqvae.scale.copy_(embeddings.var(0, correction=0).mean().sqrt().clamp(min=1e-6))
    if level_count == 0:
        return rqvae

    device = get_device()
    rqvae.to(device)
    optimizer = torch.optim.AdamW(rqvae.parameters(), lr=LEARNING_RATE)
    code_usage = torch.zeros(level_count, codebook_size, device=device)
    for step in range(settings.steps):
        sample = embeddings[torch.randint(len(embeddings), (TRAINING_BATCH_SIZE,))]
        inputs = rqvae.standardize(sample.to(device))
        latents = rqvae.encoder(inputs)
        codes, residuals = rqvae.quantize(latents.detach())
        quantized = latents.detach() - residuals[-1]
        reconstructed = rqvae.decoder(latents - residuals[-1])  # Straight-through estimator.
        reconstruction_loss = F.mse_loss(reconstructed, inputs)
        loss = reconstruction_loss + COMMITMENT_WEIGHT * F.mse_loss(latents, quantized)
        if not loss.isfinite():
            raise ModelError(
                f"The RQ-VAE's loss is {loss.item()} at step {step + 1}. "
                "Check the item embeddings for NaN and infinite values."
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for level, codebook in enumerate(rqvae.codebooks):
            _update_codebook(codebook, code_usage[level], codes[:, level], residuals[level])
            if step < CODE_RESET_FRACTION * settings.steps:
                _reset_dead_codes(codebook, code_usage[level], residuals[level])
        progress(step + 1, settings.steps)
    return rqvae.cpu()


def _choose_level_count(settings: IdSettings, item_count: int) -> int:
    if settings.levels is not None:
        return settings.levels
    return 1 if item_count <= MAX_ITEMS_FOR_ONE_LEVEL else 2


def _choose_codebook_size(settings: IdSettings, text_count: int) -> int:
    if settings.codes is not None:
        return settings.codes
    return int(np.clip(text_count // TEXTS_PER_CODE, 1, MAX_DEFAULT_CODEBOOK_SIZE))


def _update_codebook(codebook: Tensor, usage: Tensor, codes: Tensor, inputs: Tensor) -> None:
    """Apply one step of online k-means, and update the moving average `usage`, in place."""
    assignments = F.one_hot(codes, len(codebook)).float().T
    counts = assignments.sum(1)
    usage.lerp_(counts, CODEBOOK_UPDATE_RATE)
    residual_sums = assignments @ inputs - counts[:, None] * codebook
    codebook += CODEBOOK_UPDATE_RATE * residual_sums / usage.clamp(min=1e-3)[:, None]


def _reset_dead_codes(codebook: Tensor, usage: Tensor, inputs: Tensor) -> None:
    """Move each rarely used code to a random input, in place."""
    uniform_usage = len(inputs) / len(codebook)
    is_dead = usage < DEAD_CODE_THRESHOLD * uniform_usage
    codebook[is_dead] = inputs[torch.randint(len(inputs), (int(is_dead.sum()),))]
    usage[is_dead] = uniform_usage / 2


def summarize_semantic_ids(semantic_ids: IntArray, codebook_size: int) -> dict[str, Any]:
    """Compute the statistics that reveal a codebook collapse.

    Args:
        semantic_ids: [N, L] codes.
        codebook_size: The number of codes per level.

    Returns:
        The shape of the IDs, the fraction of each level's codes in use, and the shard sizes.
    """
    _, _, shard_sizes = find_unique_rows(semantic_ids)
    return {
        "levels": semantic_ids.shape[1],
        "codes": codebook_size,
        "code_usage": [len(np.unique(codes)) / codebook_size for codes in semantic_ids.T],
        "shards": len(shard_sizes),
        "smallest_shard": int(shard_sizes.min()),
        "median_shard": float(np.median(shard_sizes)),
        "largest_shard": int(shard_sizes.max()),
    }
