"""Fitting a recommender from in-memory tables, without the pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from cobra_model.data.catalogue import Catalogue, ItemMetadata
from cobra_model.data.event_types import EventTypes
from cobra_model.data.item_ids import ItemIdMap
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.errors import RequestError
from cobra_model.items.behaviour import embed_behaviour
from cobra_model.items.rqvae import train_rqvae
from cobra_model.items.tables import build_catalogue, read_table, require_columns
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.settings import WITHOUT_CATALOGUE, ModelSettings
from cobra_model.training.train import train_model
from cobra_model.training.training_data import TrainingData

MAX_EPOCH_SECONDS = 10**11  # A larger number is in milliseconds or a finer unit.
MIN_MATCH_RATE = 0.5
SAMPLE_ID_COUNT = 3


def fit(
    events: Any,
    items: Any = None,
    *,
    user: str = "user_id",
    item: str = "item_id",
    time: str = "time",
    text: Sequence[str] = (),
    type: str | None = None,
    target_types: Sequence[str] = (),
    settings: dict[str, Any] | None = None,
    seed: int = 0,
) -> Recommender:
    """Train on every event that has a user, a time and an item of the catalogue.

    The pipeline's data checks, k-core filter and evaluation are not applied.

    Args:
        events: A pandas or Arrow table with the columns `user`, `item` and `time`.
        items: A pandas or Arrow table with the columns `item` and `text`. Default: the items of
            `events`, with semantic IDs from behaviour.
        user: The column of user ids.
        item: The column of item ids, in both tables.
        time: The column of timestamps, or of whole seconds since 1970.
        text: The columns of item text that the model reads.
        type: The column of event types, if there is one.
        target_types: The types to predict. Default: all.
        settings: The keys of a config's `model` section.
        seed: Seeds all randomness, including torch's global random number generator.

    Returns:
        A recommender for the day after the last event. If the events give no training example,
        its best baseline ranks, and its attribute `baseline` has that one's name.

    Raises:
        RequestError: If a column is missing or has the wrong type, or if fewer than half of the
            events name an item of the catalogue.
        ModelError: If no event has a target type.

    Example:
        >>> recommender = cobra_model.fit(events, items, item="sku", text=["title"])
    """
    settings = dict(settings or {})
    if items is None:
        network_settings = settings.get("network", {}) | WITHOUT_CATALOGUE["network"]
        settings |= WITHOUT_CATALOGUE | {"network": network_settings}
    model_settings = ModelSettings.model_validate(settings)
    rng = np.random.default_rng(seed)
    event_table = _read_events(events, user, item, time, type)
    sequences = _build_sequences(event_table, rng)
    # The catalogue's order breaks ties, so it must not be the caller's.
    if items is None:
        item_ids = event_table["items"].unique()
        catalogue = _derive_catalogue(sequences, item_ids.take(rng.permutation(len(item_ids))))
    else:
        item_table = read_table(items, [item], "items")
        _check_match_rate(event_table["items"], item_table[item], item)
        shuffled_items = item_table.take(rng.permutation(len(item_table)))
        catalogue = build_catalogue(shuffled_items, item, _as_list(text), model_settings.text_model)

    item_statistics = ItemStatistics.from_sequences(sequences, catalogue.id_map)
    event_types = EventTypes.from_sequences(sequences, _as_list(target_types))
    data = TrainingData(sequences, catalogue, item_statistics, event_types=event_types)
    objective = model_settings.training.objective or "next_day"
    rqvae = train_rqvae(catalogue, model_settings.ids, seed)
    model = train_model(data, model_settings, objective, rqvae=rqvae, seed=seed).model
    recommender = Recommender(model, build_snapshot(model, catalogue, item_statistics))
    if model.step_count == 0:
        return recommender.with_baseline(next(iter(model.baselines)))
    return recommender


def _as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _derive_catalogue(sequences: ds.Dataset, item_ids: pa.Array) -> Catalogue:
    metadata = ItemMetadata(pa.table({}), (), np.ones(len(item_ids), bool))
    embeddings = embed_behaviour(ItemStatistics.from_sequences(sequences, ItemIdMap(item_ids)))
    return Catalogue.from_embeddings(item_ids, metadata, embeddings)


def _read_events(
    events: Any, user_column: str, item_column: str, time_column: str, type_column: str | None
) -> pa.Table:
    """Return the complete events, with the columns `user_id`, `items`, `times` and `types`."""
    type_columns = [type_column] if type_column else []
    table = read_table(events, [user_column, item_column, *type_columns], "events")
    require_columns(table, [time_column], "events")
    is_complete = pc.field(user_column).is_valid() & pc.field(item_column).is_valid()
    table = table.filter(is_complete & pc.field(time_column).is_valid())
    times = table[time_column]
    if len(times) == 0:
        raise RequestError(
            f"`events` has no row with values in all of the columns {user_column!r}, "
            f"{item_column!r} and {time_column!r}."
        )
    seconds = _convert_to_seconds(times, time_column)
    columns = {"user_id": table[user_column], "items": table[item_column], "times": seconds}
    if type_column:
        columns["types"] = table[type_column]
    return pa.table(columns)


def _convert_to_seconds(times: pa.ChunkedArray, time_column: str) -> pa.ChunkedArray:
    """Return seconds since 1970 on the local clock."""
    if pa.types.is_timestamp(times.type) and times.type.tz is not None:
        times = pc.local_timestamp(times)
    if pa.types.is_temporal(times.type):
        return times.cast("timestamp[s]", safe=False).cast(pa.int64())
    if not pa.types.is_integer(times.type) or pc.max(times).as_py() > MAX_EPOCH_SECONDS:
        raise RequestError(
            f"The column {time_column!r} must hold timestamps, or whole seconds since 1970, but "
            f"has the type {times.type} and the value {times[0].as_py()!r}."
        )
    return times.cast(pa.int64())


def _check_match_rate(
    event_item_ids: pa.ChunkedArray, catalogue_ids: pa.ChunkedArray, item_column: str
) -> None:
    is_matched = pc.is_in(event_item_ids, catalogue_ids.combine_chunks())
    matched_count = pc.sum(is_matched).as_py()
    match_rate = matched_count / len(event_item_ids)
    if match_rate >= MIN_MATCH_RATE:
        return
    unmatched_sample = event_item_ids.filter(pc.invert(is_matched)).unique()[:SAMPLE_ID_COUNT]
    catalogue_sample = catalogue_ids.drop_null()[:SAMPLE_ID_COUNT]
    raise RequestError(
        f"Only {matched_count:,} of {len(event_item_ids):,} events ({match_rate:.1%}) name an item "
        f"of `items` in the column {item_column!r}; the minimum is {MIN_MATCH_RATE:.0%}. "
        f"`events` has ids such as {unmatched_sample.to_pylist()}, and `items` has ids such as "
        f"{catalogue_sample.to_pylist()}. Read ids as text to keep their leading zeros, or drop "
        "the events of unlisted items."
    )


def _build_sequences(events: pa.Table, rng: np.random.Generator) -> ds.Dataset:
    """Group events by user, oldest first. Users and simultaneous events are in random order."""
    sorted_events = events.take(rng.permutation(len(events))).sort_by("times")
    by_user = sorted_events.group_by("user_id", use_threads=False)  # One thread keeps the order.
    names = events.drop_columns("user_id").column_names
    sequences = by_user.aggregate([(name, "list") for name in names])
    sequences = sequences.rename_columns({f"{name}_list": name for name in names})
    return ds.dataset(sequences.take(rng.permutation(len(sequences))))
