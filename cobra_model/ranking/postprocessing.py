"""Postprocessing: exclusion, the cap per semantic ID, top K, and padding with trending items."""

from dataclasses import dataclass

import numpy as np

from cobra_model.data.histories import Histories
from cobra_model.data.item_sets import EMPTY_ITEM_SETS, ItemSets
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import (
    BoolArray,
    FloatArray,
    IntArray,
    encode_pairs,
    rank_within_groups,
)
from cobra_model.errors import NON_FINITE_OUTPUT, ModelError
from cobra_model.ranking.ranking import Ranking
from cobra_model.retrieval.candidates import Candidates, Source
from cobra_model.retrieval.popularity import PopularityOrder

EXCLUDED_SCORE = np.float32(-1)


def find_top_columns(
    items: IntArray, scores: FloatArray, k: int, popularity_order: PopularityOrder
) -> IntArray:
    """Sort each row by descending score. Of equal scores, the more popular item is first.

    Args:
        items: [Q, C] item indices.
        scores: [Q, C] float32 scores. Negative scores come last, in no defined order.
        k: The number of columns to return.
        popularity_order: The tie-breaker.

    Returns:
        [Q, min(k, C)] column indices.

    Raises:
        ModelError: If a score is NaN or infinite.
    """
    if not np.isfinite(scores).all():
        raise ModelError(NON_FINITE_OUTPUT)
    column_count = scores.shape[1]
    if k >= column_count:
        return np.argsort(_build_sort_keys(items, scores, popularity_order), axis=1)

    # Only the scores of at least the k-th best need sorting. With ties, a row has more than k.
    thresholds = np.partition(scores, column_count - k, axis=1)[:, [column_count - k]]
    rows, columns = np.divmod(np.flatnonzero(scores >= thresholds), column_count)
    counts = np.bincount(rows)
    is_contender = np.arange(counts.max()) < counts[:, None]
    sort_keys = np.full(is_contender.shape, np.iinfo(np.int64).max)
    sort_keys[is_contender] = _build_sort_keys(
        items[rows, columns], scores[rows, columns], popularity_order
    )
    row_offsets = counts.cumsum() - counts
    return columns[row_offsets[:, None] + np.argsort(sort_keys, axis=1)[:, :k]]


def _build_sort_keys(
    items: IntArray, scores: FloatArray, popularity_order: PopularityOrder
) -> IntArray:
    """Non-negative floats sort like their bit patterns, so one integer holds score and rank."""
    score_bits = scores.view(np.int32).astype(np.int64)
    return encode_pairs(-score_bits, popularity_order.ranks[items])


@dataclass(frozen=True)
class SemanticIdCap:
    """A limit on the items with one semantic ID in a list.

    Attributes:
        item_shards: [N] the index of each item's semantic ID.
        max_items: The limit.
    """

    item_shards: IntArray
    max_items: int

    def is_within_limit(self, items: IntArray) -> BoolArray:
        """Apply the limit to one list.

        Args:
            items: Item indices, best first.

        Returns:
            A mask of the first `max_items` items of each semantic ID.
        """
        return rank_within_groups(self.item_shards[items]) < self.max_items


@dataclass(frozen=True)
class Postprocessor:
    """Turns scored candidates into lists.

    Attributes:
        popularity_order: Breaks ties.
        trending_items: The allowed items, best first, which pad short lists.
        exclude_seen: Whether a history's own items are excluded.
        cap: The limit per semantic ID, if there is one.
    """

    popularity_order: PopularityOrder
    trending_items: IntArray
    exclude_seen: bool
    cap: SemanticIdCap | None = None

    def select_top_k(
        self,
        candidates: Candidates,
        histories: Histories,
        k: int,
        excluded: ItemSets = EMPTY_ITEM_SETS,
    ) -> Ranking:
        """Apply the exclusions and the cap, and keep the best items.

        Args:
            candidates: Scored candidates.
            histories: The history of each row.
            k: K.
            excluded: Further items to exclude from each row.

        Returns:
            Lists that may be shorter than `k`.
        """
        is_excluded = candidates.items == NO_ITEM
        if candidates.may_contain_seen:
            excluded = self._add_seen_items(excluded, histories)
        if len(excluded) > 0:
            is_excluded |= excluded.contains(candidates.items)
        scores = np.where(is_excluded, EXCLUDED_SCORE, candidates.scores)
        if self.cap is not None:
            self._apply_cap(self.cap, candidates.items, scores)

        columns = find_top_columns(candidates.items, scores, k, self.popularity_order)
        rows = np.arange(len(columns))[:, None]
        top_scores = scores[rows, columns]
        ranking = Ranking.create_empty(len(columns), k)
        filled = slice(columns.shape[1])
        ranking.items[:, filled] = np.where(
            top_scores == EXCLUDED_SCORE, NO_ITEM, candidates.items[rows, columns]
        )
        ranking.scores[:, filled] = np.maximum(top_scores, 0)
        ranking.sources[:, filled] = candidates.sources[rows, columns]
        ranking.id_scores[:, filled] = candidates.id_scores[rows, columns]
        return ranking

    def join_lists(self, prefix: Ranking, rest: Ranking) -> Ranking:
        """Continue lists with the other items of longer ones, within the cap.

        Args:
            prefix: A result of `select_top_k`.
            rest: Another for the same queries, with at least the same K.

        Returns:
            Lists with the K of `rest`.
        """
        is_in_prefix = prefix.items != NO_ITEM
        query_indices, _ = np.nonzero(is_in_prefix)
        is_duplicate = ItemSets(query_indices, prefix.items[is_in_prefix]).contains(rest.items)
        joined = prefix.append_columns(rest)
        is_dropped = np.hstack([~is_in_prefix, is_duplicate | (rest.items == NO_ITEM)])
        if self.cap is not None:
            for items, row_is_dropped in zip(joined.items, is_dropped, strict=True):
                columns = np.flatnonzero(~row_is_dropped)
                row_is_dropped[columns] = ~self.cap.is_within_limit(items[columns])
        return joined.drop_entries(is_dropped, rest.items.shape[1])

    def pad_with_trending(
        self, ranking: Ranking, histories: Histories, excluded: ItemSets = EMPTY_ITEM_SETS
    ) -> None:
        """Complete short lists with trending items at a score of 0, under the same rules.

        Args:
            ranking: A result of `select_top_k`, which is modified in place.
            histories: The history of each row.
            excluded: Further items to exclude from each row.
        """
        short_rows = np.flatnonzero(ranking.items[:, -1] == NO_ITEM)
        if len(short_rows) == 0:
            return
        k = ranking.items.shape[1]
        excluded = self._add_seen_items(excluded.select_queries(short_rows), histories[short_rows])
        for index, row in enumerate(short_rows):
            ranked_items = ranking.items[row][ranking.items[row] != NO_ITEM]
            padded_items = self._append_trending(ranked_items, excluded.get_items(index), k)
            ranking.items[row, : len(padded_items)] = padded_items
            ranking.sources[row, len(ranked_items) :] = Source.TRENDING

    def _add_seen_items(self, excluded: ItemSets, histories: Histories) -> ItemSets:
        if not self.exclude_seen:
            return excluded
        return excluded.union(histories.to_item_sets())

    def _apply_cap(self, cap: SemanticIdCap, items: IntArray, scores: FloatArray) -> None:
        """Set the scores of the items over the limit to `EXCLUDED_SCORE`."""
        sorted_columns = find_top_columns(items, scores, items.shape[1], self.popularity_order)
        for row, columns in enumerate(sorted_columns):
            is_within_limit = cap.is_within_limit(items[row, columns])
            scores[row, columns[~is_within_limit]] = EXCLUDED_SCORE

    def _append_trending(self, items: IntArray, excluded_items: IntArray, k: int) -> IntArray:
        trending_items = self.trending_items
        if self.cap is None:
            trending_items = trending_items[: k + len(excluded_items)]
        is_skipped = np.isin(trending_items, np.append(items, excluded_items))
        padded_items = np.append(items, trending_items[~is_skipped])
        if self.cap is not None:
            padded_items = padded_items[self.cap.is_within_limit(padded_items)]
        return padded_items[:k]
