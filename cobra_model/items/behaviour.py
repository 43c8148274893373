"""Item embeddings from events alone, for a log that has no catalogue.

Each user is a fixed pseudo-random vector, and an item starts as the sum of its users' vectors. One
power iteration then brings items with similar users together. Unlike those of an SVD, the axes
are the same on every day, so a model's RQ-VAE stays valid as the window moves.
"""

import hashlib

import numpy as np

from cobra_model.data.item_factors import PRIOR_ITEM_COUNT, normalize_columns
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.data.ragged import FloatArray

HASH_BYTES = 16  # An embedding has one dimension per bit.


def embed_behaviour(statistics: ItemStatistics) -> FloatArray:
    """Compute embeddings that depend on no item's id or text.

    Args:
        statistics: The items' events.

    Returns:
        [N, 128] unit vectors, or zeros for an item that no sampled user has.
    """
    interactions = statistics.get_interaction_matrix()
    user_norms = np.sqrt(interactions.sum(axis=1) + PRIOR_ITEM_COUNT)
    normalized = (normalize_columns(interactions) / user_norms[:, None]).tocsr()
    user_ids = statistics.sample_user_ids[: interactions.shape[0]].to_pylist()
    embeddings = normalized.T @ _hash_users(user_ids)
    embeddings = normalized.T @ (normalized @ embeddings)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)
    return embeddings.astype(np.float32)


def _hash_users(user_ids: list[str]) -> FloatArray:
    """Return a vector of -1 and 1 for each user."""
    digests = [hashlib.shake_128(user_id.encode()).digest(HASH_BYTES) for user_id in user_ids]
    bits = np.unpackbits(np.frombuffer(b"".join(digests), np.uint8))
    return 2 * bits.reshape(len(user_ids), -1).astype(np.float32) - 1
