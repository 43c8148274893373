"""A day's catalogue, with the semantic IDs, vectors and trends that one model gives its items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from upath import UPath

from cobra_model import serialization, stored_names
from cobra_model.data.catalogue import ItemMetadata
from cobra_model.data.item_ids import UNKNOWN_ITEM, ItemIdMap
from cobra_model.data.item_signals import ItemSignals
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray, find_unique_rows
from cobra_model.retrieval.ivf_pq import IvfPqIndex
from cobra_model.retrieval.popularity import PopularityOrder
from cobra_model.retrieval.shards import ShardIndex

ARRAY_FIELDS = (
    "semantic_ids",
    "popularity",
    "trend_logits",
    "period_starts",
    "item_order",
    "index_vectors",
)


@dataclass(frozen=True)
class Snapshot:
    """The item data that retrieval needs beside the model.

    Attributes:
        id_map: The item ids.
        metadata: The attributes for display and filtering.
        now: The query time of a request that gives none.
        hidden_size: D.
        semantic_ids: [N, L] codes.
        popularity: [N] decayed event counts.
        trend_logits: [P, 2, N] logits of each item as a first-time item and as a repeat. P is 1
            unless the snapshot has to answer queries in the past.
        period_starts: [P] the start time of each trend period.
        item_order: [N] item indices, sorted by semantic ID and then by descending popularity.
        index_vectors: [N, D + F + P] in `item_order`: each item's vector, factors and first-time
            trend logits, so that one inner product scores all three.
        approximate_index: An index of `index_vectors`, for a large catalogue.
        signals: The counts of the reranker and the baselines. Format version 1 has none.
    """

    id_map: ItemIdMap
    metadata: ItemMetadata
    now: int
    hidden_size: int
    semantic_ids: IntArray
    popularity: FloatArray
    trend_logits: FloatArray
    period_starts: IntArray
    item_order: IntArray
    index_vectors: FloatArray
    approximate_index: IvfPqIndex | None
    signals: ItemSignals | None

    def require_signals(self) -> ItemSignals:
        """Return `signals`, which every model that has a reranker or baselines was indexed with."""
        assert self.signals is not None
        return self.signals

    def without_items(self, item_indices: IntArray) -> Self:
        """Mark items as unavailable. They still count in histories.

        Args:
            item_indices: The items. `UNKNOWN_ITEM` is ignored.

        Returns:
            A new snapshot.
        """
        available = self.metadata.available.copy()
        available[item_indices[item_indices != UNKNOWN_ITEM]] = False
        return replace(self, metadata=replace(self.metadata, available=available))

    @cached_property
    def popularity_order(self) -> PopularityOrder:
        """The items by descending popularity."""
        return PopularityOrder(self.popularity)

    @cached_property
    def is_head_item(self) -> BoolArray:
        """[N] mask of the most popular items, which together have half of all popularity."""
        sorted_popularity = self.popularity[self.popularity_order.items]
        last_head_rank = np.searchsorted(sorted_popularity.cumsum(), sorted_popularity.sum() / 2)
        return self.popularity >= sorted_popularity[last_head_rank]

    @cached_property
    def index_rows(self) -> IntArray:
        """[N] each item's row of `index_vectors`."""
        return np.argsort(self.item_order)

    @cached_property
    def item_shards(self) -> IntArray:
        """[N] the index of each item's semantic ID among the distinct IDs."""
        _, item_shards, _ = find_unique_rows(self.semantic_ids)
        return item_shards

    @cached_property
    def shard_count(self) -> int:
        """The number of distinct semantic IDs."""
        return int(self.item_shards.max()) + 1

    @property
    def factor_columns(self) -> slice:
        """The columns of `index_vectors` that hold the item factors."""
        return slice(self.hidden_size, -len(self.period_starts))

    def get_shards(self, item_indices: IntArray) -> IntArray:
        """Look up the shards of items.

        Args:
            item_indices: Items, or `NO_ITEM`, in any shape.

        Returns:
            Each item's shard, or -1 for `NO_ITEM`.
        """
        return np.where(item_indices == NO_ITEM, -1, self.item_shards[item_indices])

    def get_vectors(self, item_indices: IntArray) -> FloatArray:
        """Look up the item encoder's outputs.

        Args:
            item_indices: Items in any shape.

        Returns:
            [*item_indices.shape, D] unit vectors.
        """
        return self.index_vectors[self.index_rows[item_indices], : self.hidden_size]

    def get_factors(self, item_indices: IntArray) -> FloatArray:
        """Look up item factors.

        Args:
            item_indices: Items in any shape.

        Returns:
            [*item_indices.shape, F] factors.
        """
        return self.index_vectors[self.index_rows[item_indices], self.factor_columns]

    def compute_cosines(self, item_index: int) -> FloatArray:
        """Compare one item's vector with all others.

        Args:
            item_index: The item.

        Returns:
            [N] cosine similarities.
        """
        vectors = self.index_vectors[:, : self.hidden_size]
        return (vectors @ vectors[self.index_rows[item_index]])[self.index_rows]

    def build_shard_index(self, allowed: BoolArray) -> ShardIndex:
        """Prepare search over a subset of the items.

        Args:
            allowed: [N] item mask.

        Returns:
            The shards that have an allowed item.
        """
        return ShardIndex(
            items=self.item_order,
            semantic_ids=self.semantic_ids[self.item_order],
            vectors=self.index_vectors,
            allowed=allowed[self.item_order],
            approximate_index=self.approximate_index,
        )

    def save(self, directory: UPath) -> None:
        """Write the snapshot's files.

        Args:
            directory: The output directory, which is created if necessary.
        """
        manifest = {
            "now": self.now,
            "hidden_size": self.hidden_size,
            "text_columns": self.metadata.text_columns,
        }
        serialization.write_manifest(
            directory / "snapshot.json", stored_names.SNAPSHOT_MANIFEST.to_stored(manifest)
        )
        items = pa.table({"item_id": self.id_map.ids, "available": self.metadata.available})
        serialization.write_parquet(directory / "items.parquet", items)
        serialization.write_parquet(directory / "attributes.parquet", self.metadata.columns)
        tensors = {name: torch.from_numpy(getattr(self, name)) for name in ARRAY_FIELDS}
        if self.approximate_index is not None:
            tensors.update(self.approximate_index.to_tensors())
        if self.signals is not None:
            tensors.update(self.signals.to_tensors())
        serialization.write_tensors(
            directory / "snapshot.safetensors", stored_names.SNAPSHOT_TENSORS.to_stored(tensors)
        )

    @classmethod
    def load(cls, directory: UPath) -> Self:
        """Read a snapshot that `save` wrote.

        Args:
            directory: The snapshot's directory.

        Returns:
            The snapshot, with memory-mapped arrays.
        """
        stored_manifest = serialization.read_manifest(directory / "snapshot.json")
        manifest = stored_names.SNAPSHOT_MANIFEST.from_stored(stored_manifest)
        stored_tensors = serialization.read_tensors(directory / "snapshot.safetensors")
        tensors = stored_names.SNAPSHOT_TENSORS.from_stored(stored_tensors)
        items = serialization.read_parquet(directory / "items.parquet")
        metadata = ItemMetadata(
            columns=serialization.read_parquet(directory / "attributes.parquet").combine_chunks(),
            text_columns=tuple(manifest["text_columns"]),
            available=items["available"].to_numpy(),
        )
        return cls(
            id_map=ItemIdMap(items["item_id"]),
            metadata=metadata,
            now=manifest["now"],
            hidden_size=manifest["hidden_size"],
            approximate_index=IvfPqIndex.from_tensors(tensors),
            signals=ItemSignals.from_tensors(tensors),
            **{name: tensors[name].numpy() for name in ARRAY_FIELDS},
        )
