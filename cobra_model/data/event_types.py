"""Event types, such as `click` and `purchase`. Letter case and surrounding spaces are ignored."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import Dataset

from cobra_model.data.item_ids import normalize_id
from cobra_model.data.ragged import BoolArray, IntArray
from cobra_model.errors import ModelError

NO_TYPE = -1  # The code of an event that has no type.
MAX_TYPE_COUNT = 12  # Rarer types have no features of their own.


def encode_type_names(names: Sequence[object]) -> IntArray:
    """Hash type names, so that histories can hold them without a model's vocabulary.

    Args:
        names: Names as text or numbers, or `None`.

    Returns:
        Each name's code, or `NO_TYPE`.
    """
    normalized_names = [_normalize_name(name) for name in names]
    codes = [zlib.crc32(name.encode()) if name else NO_TYPE for name in normalized_names]
    return np.array(codes, np.int64)


def encode_type_column(names: pa.Array) -> IntArray:
    """Apply `encode_type_names` to a column.

    Args:
        names: One name or null per event.

    Returns:
        Each event's code.
    """
    distinct_names = names.unique()
    indices = pc.index_in(names, distinct_names).to_numpy()
    return encode_type_names(distinct_names.to_pylist())[indices]


def _normalize_name(name: object) -> str:
    return (normalize_id(name) or "").lower()


@dataclass(frozen=True)
class EventTypes:
    """The types that a model knows. An event with no type counts as the most frequent one.

    Attributes:
        names: The types that have features, most frequent first. It is empty for an untyped log.
        target_names: The types to predict. If it is empty, every event is a target.
    """

    names: Sequence[str] = ()
    target_names: Sequence[str] = ()

    @classmethod
    def from_sequences(cls, sequences: Dataset, target_names: Sequence[str] = ()) -> Self:
        """Count the types of a log.

        Args:
            sequences: A sequence table, with or without the column `types`.
            target_names: The types to predict.

        Returns:
            The types.

        Raises:
            ModelError: If no event has one of `target_names`.
        """
        counts: Counter[str] = Counter()
        if "types" in sequences.schema.names:
            for batch in sequences.to_batches(["types"]):
                for entry in batch["types"].flatten().value_counts().to_pylist():
                    counts[_normalize_name(entry["values"])] += entry["counts"]
        del counts[""]
        names = sorted(counts, key=lambda name: (-counts[name], name))[:MAX_TYPE_COUNT]
        targets = [_normalize_name(name) for name in target_names]
        if targets and counts.keys().isdisjoint(targets):
            raise ModelError(
                f"No event has one of the target_types {targets}. The log's types are {names}."
            )
        return cls(names, targets)

    def is_target(self, codes: IntArray) -> BoolArray:
        """Test whether events are to be predicted.

        Args:
            codes: The type code of each event.

        Returns:
            A mask of the targets.
        """
        if not self.target_names:
            return np.ones(len(codes), bool)
        return np.isin(self._fill_missing(codes), encode_type_names(self.target_names))

    def encode_one_hot(self, codes: IntArray) -> BoolArray:
        """Compare events with each of `names`.

        Args:
            codes: The type code of each event.

        Returns:
            [types, events] masks.
        """
        return encode_type_names(self.names)[:, None] == self._fill_missing(codes)

    def _fill_missing(self, codes: IntArray) -> IntArray:
        if not self.names:
            return codes
        return np.where(codes == NO_TYPE, encode_type_names(self.names[:1]), codes)
