"""Co-visitation: for each item, the items that its users also interact with.

A visit is a user's events of one day.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from cobra_model.data.histories import SECONDS_PER_DAY, Histories
from cobra_model.data.item_factors import PRIOR_USER_COUNT, build_binary_matrix, normalize_columns
from cobra_model.data.pair_values import PairValues
from cobra_model.data.ragged import (
    FloatArray,
    IntArray,
    encode_pairs,
    expand_ranges,
    find_segment_starts,
    rank_within_groups,
)

NEIGHBOURS_PER_RELATION = 40
MAX_EVENTS_PER_USER = 200  # The cost is quadratic in this.
ITEMS_PER_CHUNK = 2048
# In days.
RECENT_HALF_LIFE = 3.5
VISIT_HALF_LIFE = 14


class Neighbours(NamedTuple):
    """The neighbours of all items, as a ragged array. An item can be its own neighbour.

    Attributes:
        offsets: [N + 1] where each item's neighbours start.
        items: The item index of each neighbour.
        weights: [4, neighbours] the relations: the cosine between the two items' sets of users,
            and how often the neighbour is among the recent items of the item's users, in the same
            visit as the item, and in the visit after it.
    """

    offsets: IntArray
    items: IntArray
    weights: FloatArray

    @classmethod
    def from_histories(cls, users: Histories, item_count: int, time_scale: float) -> Self:
        """Count co-visits.

        Args:
            users: Whole histories.
            item_count: N.
            time_scale: Multiplies the half-lives.

        Returns:
            Each item's strongest neighbours in each relation.
        """
        relations = []
        for left, right in _factorize_relations(users, item_count, time_scale):
            starts = range(0, item_count, ITEMS_PER_CHUNK)
            chunks = [left[start : start + ITEMS_PER_CHUNK] for start in starts]
            relations.append(sparse.vstack([_keep_strongest(chunk @ right) for chunk in chunks]))
        union = sum(relations[1:], start=relations[0])
        rows, _ = expand_ranges(union.indptr[:-1], union.indptr[1:])
        weights = np.stack([relation[rows, union.indices] for relation in relations])
        return cls(union.indptr.astype(np.int64), union.indices, weights)

    def sum_weights(
        self, query_count: int, query_indices: IntArray, items: IntArray, scales: FloatArray
    ) -> PairValues:
        """Score the neighbours of each query's items.

        Args:
            query_count: Q.
            query_indices: [E] the query of each of its items.
            items: [E] the items.
            scales: [4, E] multiplies the weights of each item's neighbours.

        Returns:
            For each query and neighbour, the sum of the scaled weights of each relation.
        """
        pair_indices, entries = expand_ranges(self.offsets[items], self.offsets[items + 1])
        values = self.weights.take(entries, axis=1) * scales.take(pair_indices, axis=1)
        return PairValues.from_sums(
            query_count, query_indices[pair_indices], self.items[entries], values
        )


def _factorize_relations(
    users: Histories, item_count: int, time_scale: float
) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
    """Return two factors for each relation, whose [N, N] product is too large to hold."""
    event_users, events = users.truncate(MAX_EVENTS_PER_USER).enumerate_events()
    items = users.items[events]
    days = users.times[events] // SECONDS_PER_DAY
    starts_visit = find_segment_starts(event_users, days)
    visit_users = event_users[starts_visit]
    visit_ages = (days.max(initial=0) - days[starts_visit]) / time_scale
    user_items = build_binary_matrix(event_users, items, item_count)
    visit_items = build_binary_matrix(starts_visit.cumsum() - 1, items, item_count)
    user_visits = build_binary_matrix(visit_users, np.arange(len(visit_users)), len(visit_users))

    # A user or a visit with many items says less about any two of them.
    recent_items = user_visits @ _scale_rows(visit_items, 0.5 ** (visit_ages / RECENT_HALF_LIFE))
    recent_items = _scale_rows(recent_items, (user_items.sum(axis=1) + 1) ** -0.5)
    visit_weights = 0.5 ** (visit_ages / VISIT_HALF_LIFE) / np.sqrt(visit_items.sum(axis=1))
    weighted_visits = _scale_rows(visit_items, visit_weights)
    normalized_users = normalize_columns(user_items)
    visit_shares = _divide_by_column_sums(visit_items)
    earlier_visits = np.flatnonzero(np.diff(visit_users) == 0)
    return [
        (normalized_users.T.tocsr(), normalized_users),
        (_divide_by_column_sums(user_items).T.tocsr(), recent_items),
        (visit_shares.T.tocsr(), weighted_visits),
        (visit_shares[earlier_visits].T.tocsr(), weighted_visits[earlier_visits + 1]),
    ]


def _scale_rows(matrix: sparse.csr_array, scales: FloatArray) -> sparse.csr_array:
    return (matrix * scales[:, None].astype(np.float32)).tocsr()


def _divide_by_column_sums(matrix: sparse.csr_array) -> sparse.csr_array:
    return (matrix / (matrix.sum(axis=0) + PRIOR_USER_COUNT)).tocsr()


def _keep_strongest(relation: sparse.csr_array) -> sparse.csr_array:
    """Keep the `NEIGHBOURS_PER_RELATION` largest entries of each row."""
    rows, _ = expand_ranges(relation.indptr[:-1], relation.indptr[1:])
    # Non-negative floats sort like their bit patterns, and a sort is much faster than an argsort.
    keys = encode_pairs(rows, -relation.data.astype(np.float32).view(np.int32))
    last_kept = np.minimum(relation.indptr[:-1] + NEIGHBOURS_PER_RELATION, relation.indptr[1:]) - 1
    kept = np.flatnonzero(keys <= np.sort(keys)[last_kept[rows]])
    kept = kept[np.argsort(keys[kept], kind="stable")]
    kept = kept[rank_within_groups(rows[kept]) < NEIGHBOURS_PER_RELATION]  # Ties are cut too.
    entries = (relation.data[kept], (rows[kept], relation.indices[kept]))
    return sparse.csr_array(entries, relation.shape, dtype=np.float32)
