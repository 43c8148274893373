"""The interface between candidate generation and ranking."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cobra_model.data.histories import Histories
from cobra_model.data.ragged import FloatArray, IntArray

type SourceArray = NDArray[np.int8]


class Source(IntEnum):
    """What proposed an item. The lowercase name is the value of the output column `source`."""

    TRENDING = 0
    CASCADE = 1
    REPEAT = 2
    ITEM_KNN = 3


@dataclass(frozen=True)
class Candidates:
    """Scored items in no particular order. An item occurs at most once in a row.

    Attributes:
        items: [Q, C] item indices, with `NO_ITEM` as padding in any column.
        scores: [Q, C] non-negative float32 scores.
        sources: [Q, C] each item's `Source`.
        id_scores: [Q, C] for `Source.CASCADE`, the total score of the item's semantic ID.
        may_contain_seen: False if the items of each history are known to be absent.
    """

    items: IntArray
    scores: FloatArray
    sources: SourceArray
    id_scores: FloatArray
    may_contain_seen: bool = True

    @classmethod
    def create_empty(cls, query_count: int) -> Self:
        """Create rows with no candidates.

        Args:
            query_count: Q.

        Returns:
            The rows.
        """
        shape = (query_count, 0)
        return cls.from_scores(np.empty(shape, np.int64), np.empty(shape), Source.TRENDING)

    @classmethod
    def from_scores(cls, items: IntArray, scores: FloatArray, source: Source) -> Self:
        """Create candidates that have one source and no ID scores.

        Args:
            items: [Q, C] item indices.
            scores: [Q, C] their scores.
            source: The source of all of them.

        Returns:
            The candidates.
        """
        return cls(
            items=items,
            scores=scores.astype(np.float32, copy=False),
            sources=np.full(items.shape, source, np.int8),
            id_scores=np.zeros(items.shape, np.float32),
        )


class CandidateGenerator(Protocol):
    """Proposes items from an item mask, which is fixed when the generator is created."""

    def generate(self, histories: Histories, k: int) -> Candidates:
        """Generate candidates.

        Args:
            histories: Q histories, of which either all or none are empty.
            k: The length of the final lists. There may be more or fewer candidates.

        Returns:
            One row of candidates per history.
        """
        ...
