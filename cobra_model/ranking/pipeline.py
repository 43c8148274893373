"""The two steps of every ranker: generate scored candidates, and postprocess them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cobra_model.data.histories import Histories
from cobra_model.data.item_sets import EMPTY_ITEM_SETS, ItemSets
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import IntArray
from cobra_model.ranking.postprocessing import Postprocessor
from cobra_model.ranking.ranking import Ranking
from cobra_model.retrieval.candidates import CandidateGenerator


class Ranker(Protocol):
    """Anything that can be evaluated: a `RankingPipeline` or a `Recommender`."""

    def rank(self, histories: Histories, k: int) -> Ranking:
        """Rank items.

        Args:
            histories: Q histories.
            k: K.

        Returns:
            One list per history.
        """
        ...


@dataclass(frozen=True)
class RankingPipeline:
    """A ranker made of a generator and postprocessing.

    Attributes:
        generator: Proposes and scores the candidates.
        postprocessor: Turns them into lists.
        batch_size: The histories per call of the generator.
        prefix_length: The generator fills at most this many ranks, if there is a continuation.
        continuation: Fills the ranks after those, and any that the generator leaves empty.
    """

    generator: CandidateGenerator
    postprocessor: Postprocessor
    batch_size: int
    prefix_length: int = 0
    continuation: "RankingPipeline | None" = None

    def rank(self, histories: Histories, k: int, excluded: ItemSets = EMPTY_ITEM_SETS) -> Ranking:
        """Rank items.

        Args:
            histories: Q histories, which may be empty.
            k: K.
            excluded: Items to exclude from each list.

        Returns:
            One list per history. It is shorter than `k` only if no other item qualifies.
        """
        ranking = self._rank_with_continuation(histories, k, excluded)
        self.postprocessor.pad_with_trending(ranking, histories, excluded)
        return ranking

    def _rank_with_continuation(self, histories: Histories, k: int, excluded: ItemSets) -> Ranking:
        if self.continuation is None:
            return self._rank_candidates(histories, k, excluded)
        prefix = self._rank_candidates(histories, min(k, self.prefix_length), excluded)
        ranking = prefix.pad_to(k)
        short_rows = np.flatnonzero(ranking.items[:, -1] == NO_ITEM)
        if len(short_rows) > 0:
            rest = self.continuation._rank_with_continuation(
                histories[short_rows], k, excluded.select_queries(short_rows)
            )
            joined = self.postprocessor.join_lists(prefix.get_rows(short_rows), rest)
            ranking.set_rows(short_rows, joined)
        return ranking

    def _rank_candidates(self, histories: Histories, k: int, excluded: ItemSets) -> Ranking:
        ranking = Ranking.create_empty(len(histories), k)
        for query_indices in self._iterate_batches(histories.lengths):
            batch = histories[query_indices]
            candidates = self.generator.generate(batch, k)
            batch_excluded = excluded.select_queries(query_indices)
            top_k = self.postprocessor.select_top_k(candidates, batch, k, batch_excluded)
            ranking.set_rows(query_indices, top_k)
        return ranking

    def _iterate_batches(self, lengths: IntArray) -> Iterator[IntArray]:
        """Group histories by length to minimize padding. Empty histories have their own batches."""
        by_length = np.argsort(lengths, kind="stable")
        empty_count = np.count_nonzero(lengths == 0)
        for group in (by_length[:empty_count], by_length[empty_count:]):
            for start in range(0, len(group), self.batch_size):
                yield group[start : start + self.batch_size]
