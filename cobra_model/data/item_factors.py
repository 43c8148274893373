"""Item factors from a truncated SVD of the interaction matrix.

Items with the same users have similar factors. The factors are recomputed for every snapshot,
so they also cover the items that are too rare to be trained on.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from cobra_model.data.ragged import FloatArray, IntArray

# Added to each item's user count. Without it, two rare items with one common user are identical.
PRIOR_USER_COUNT = 9
# Added to each user's item count, for the same reason.
PRIOR_ITEM_COUNT = 5


def build_binary_matrix(rows: IntArray, items: IntArray, item_count: int) -> sparse.csr_array:
    """Mark which row has which item.

    Args:
        rows: The row of each event, such as its user.
        items: The item of each event.
        item_count: N.

    Returns:
        [highest row + 1, N] matrix of zeros and ones.
    """
    shape = (rows.max(initial=-1) + 1, item_count)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, items)), shape).sign()


def normalize_columns(interactions: sparse.csr_array) -> sparse.csr_array:
    """Scale columns so that the inner product of two is their shrunk cosine similarity.

    Args:
        interactions: [users, N] binary matrix.

    Returns:
        [users, N] scaled matrix.
    """
    return (interactions / np.sqrt(interactions.sum(axis=0) + PRIOR_USER_COUNT)).tocsr()


def compute_item_factors(interactions: sparse.csr_array, factor_count: int) -> FloatArray:
    """Factorize the interaction matrix.

    Args:
        interactions: [users, N] binary matrix.
        factor_count: F.

    Returns:
        [N, F] factors. Their norm is 0 for an item with no users, and approaches 1 with many.
    """
    user_count, item_count = interactions.shape
    item_factors = np.zeros((item_count, factor_count), np.float32)
    active_items = np.unique(interactions.indices)
    rank = min(factor_count, user_count - 2, len(active_items) - 2)
    if rank < 1:
        return item_factors
    user_norms = np.sqrt(interactions.sum(axis=1) + PRIOR_ITEM_COUNT)
    normalized = normalize_columns(interactions[:, active_items]) / user_norms[:, None]
    _, singular_values, right_vectors = svds(
        normalized.tocsr(), rank + 1, rng=0, return_singular_vectors="vh"
    )
    components = np.argsort(-singular_values)[1:]  # The first component is only popularity.
    factors = (right_vectors.T * singular_values)[:, components]
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    item_factors[active_items, :rank] = factors / (norms + np.median(norms) / 2 + 1e-6)
    return item_factors
