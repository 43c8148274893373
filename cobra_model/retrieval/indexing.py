"""Building a snapshot: encode a catalogue, count its events and index its items."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from cobra_model.data.catalogue import Catalogue
from cobra_model.data.item_factors import compute_item_factors
from cobra_model.data.item_ids import UNKNOWN_ITEM, ItemIdMap
from cobra_model.data.item_signals import ItemSignals
from cobra_model.data.item_statistics import ItemStatistics, get_period_indices
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray, find_unique_rows
from cobra_model.errors import NON_FINITE_OUTPUT, ModelError
from cobra_model.model import Model
from cobra_model.retrieval.ivf_pq import IvfPqIndex
from cobra_model.retrieval.proxies import find_proxy_items
from cobra_model.retrieval.snapshot import Snapshot
from cobra_model.runtime import move_to_device

BATCH_SIZE = 8192
MAX_EXACT_SEARCH_ITEMS = 100_000  # A larger catalogue gets an approximate index.


class _ItemArrays(NamedTuple):
    """The fields of a snapshot that its index is built from, in the catalogue's order."""

    semantic_ids: IntArray
    popularity: FloatArray
    vectors: FloatArray
    factors: FloatArray
    trend_logits: FloatArray
    signals: ItemSignals | None


@torch.no_grad()
def encode_items(model: Model, catalogue: Catalogue) -> FloatArray:
    """Run the item encoder.

    Args:
        model: The model.
        catalogue: The items.

    Returns:
        [N, D] unit vectors.

    Raises:
        ModelError: If the embeddings do not fit the model.
    """
    embedding_size = catalogue.embeddings.shape[1]
    if embedding_size != model.rqvae.embedding_size:
        raise ModelError(
            f"Item embedding dimension is {embedding_size}; the model expects "
            f"{model.rqvae.embedding_size}. Check `items.embedding`."
        )
    network = model.network.eval()
    item_inputs = model.build_item_inputs(catalogue)
    vectors = np.empty((len(catalogue.id_map), network.settings.width), np.float32)
    for items in _split_items(len(vectors)):
        inputs = move_to_device(item_inputs.select(items), network.device)
        vectors[items] = network.item_encoder(inputs).cpu()
    return vectors


def build_snapshot(
    model: Model,
    catalogue: Catalogue,
    statistics: ItemStatistics,
    now: int | None = None,
    earliest_query_time: float = np.inf,
    item_vectors: FloatArray | None = None,
) -> Snapshot:
    """Encode and index a catalogue.

    Args:
        model: The model.
        catalogue: The items.
        statistics: Their event counts.
        now: The default query time. Default: the end of the last day of `statistics`.
        earliest_query_time: The snapshot keeps the trends of every period from this time on.
        item_vectors: The result of `encode_items`, if it is at hand.

    Returns:
        The snapshot.

    Raises:
        ModelError: If the embeddings do not fit the model, or an output is not finite.
    """
    if item_vectors is None:
        item_vectors = encode_items(model, catalogue)
    if not model.settings.network.trends:
        earliest_query_time = np.inf
    first_period = get_period_indices(statistics.period_starts, np.array(earliest_query_time))
    periods = np.arange(int(first_period), len(statistics.period_starts))
    arrays = _ItemArrays(
        semantic_ids=model.rqvae.assign_semantic_ids(catalogue),
        popularity=statistics.popularity,
        vectors=item_vectors,
        factors=compute_item_factors(statistics.get_interaction_matrix(), model.factor_count),
        trend_logits=_compute_trend_logits(model, statistics, periods),
        signals=ItemSignals.from_statistics(statistics, model.event_types),
    )
    return Snapshot(
        id_map=catalogue.id_map,
        metadata=catalogue.metadata,
        now=statistics.end_time if now is None else now,
        hidden_size=model.settings.network.width,
        period_starts=statistics.period_starts[periods],
        **_build_index(arrays, catalogue.metadata.available),
    )


def add_items(snapshot: Snapshot, model: Model, catalogue: Catalogue) -> Snapshot:
    """Add items that have no events.

    Args:
        snapshot: The snapshot, which is not modified.
        model: The model that it was built with.
        catalogue: The items. Those that the snapshot already has are ignored.

    Returns:
        A new snapshot.
    """
    new_items = np.flatnonzero(snapshot.id_map.get_indices(catalogue.id_map.ids) == UNKNOWN_ITEM)
    old_items = np.arange(len(snapshot.id_map))
    new_vectors = encode_items(model, catalogue)[new_items]
    new_semantic_ids = model.rqvae.assign_semantic_ids(catalogue)[new_items]
    padding = (0, len(new_items))
    arrays = _ItemArrays(
        semantic_ids=np.concatenate([snapshot.semantic_ids, new_semantic_ids]),
        popularity=np.pad(snapshot.popularity, padding),
        vectors=np.concatenate([snapshot.get_vectors(old_items), new_vectors]),
        factors=np.pad(snapshot.get_factors(old_items), [padding, (0, 0)]),
        trend_logits=np.pad(snapshot.trend_logits, [(0, 0), (0, 0), padding], mode="minimum"),
        signals=snapshot.signals.append_items(len(new_items)) if snapshot.signals else None,
    )
    columns = [snapshot.metadata.columns, catalogue.metadata.columns.take(new_items)]
    metadata = replace(
        snapshot.metadata,
        columns=pa.concat_tables(columns, promote_options="default"),
        available=np.append(snapshot.metadata.available, catalogue.metadata.available[new_items]),
    )
    ids = pa.concat_arrays([snapshot.id_map.ids, catalogue.id_map.ids.take(new_items)])
    index = _build_index(arrays, metadata.available)
    return replace(snapshot, id_map=ItemIdMap(ids), metadata=metadata, **index)


def _split_items(item_count: int) -> list[IntArray]:
    return np.split(np.arange(item_count), range(BATCH_SIZE, item_count, BATCH_SIZE))


@torch.no_grad()
def _compute_trend_logits(
    model: Model, statistics: ItemStatistics, periods: IntArray
) -> FloatArray:
    network = model.network
    logits = np.empty((len(periods), 2, statistics.item_count), np.float32)
    for items in _split_items(statistics.item_count):
        features = statistics.compute_trend_features(items, periods)
        logits[..., items] = network.compute_trend_logits(features.to(network.device)).cpu()
    return logits


def _build_index(arrays: _ItemArrays, available: BoolArray) -> dict[str, Any]:
    """Return fields of a snapshot. An item with no events gets its proxies' counted values."""
    if not (np.isfinite(arrays.vectors).all() and np.isfinite(arrays.trend_logits).all()):
        raise ModelError(NON_FINITE_OUTPUT)
    _, item_shards, shard_sizes = find_unique_rows(arrays.semantic_ids)
    proxies = find_proxy_items(arrays.vectors, item_shards, arrays.popularity, available)
    trend_logits = arrays.trend_logits.take(proxies.popularity, axis=2)
    signals = arrays.signals
    if signals is not None:
        features = signals.features[proxies.popularity]
        signals = replace(signals, features=features, proxy_items=proxies.affinity)
    item_order = np.lexsort((-arrays.popularity, item_shards))

    index_size = arrays.vectors.shape[1] + arrays.factors.shape[1] + len(trend_logits)
    index_vectors = np.empty((len(item_order), index_size), np.float32)
    for rows in _split_items(len(item_order)):
        items = item_order[rows]
        factors = arrays.factors[proxies.affinity[items]]
        index_vectors[rows] = np.hstack(
            [arrays.vectors[items], factors, trend_logits[:, 0, items].T]
        )
    approximate_index = None
    if len(index_vectors) > MAX_EXACT_SEARCH_ITEMS:
        approximate_index = IvfPqIndex.from_vectors(index_vectors, shard_sizes)
    return {
        "semantic_ids": arrays.semantic_ids,
        "popularity": arrays.popularity,
        "trend_logits": trend_logits,
        "item_order": item_order,
        "index_vectors": index_vectors,
        "approximate_index": approximate_index,
        "signals": signals,
    }
