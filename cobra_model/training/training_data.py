"""The inputs of a training run, and the validation sets that are drawn from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from pyarrow.dataset import Dataset

from cobra_model.data.catalogue import Catalogue
from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import SECONDS_PER_DAY
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.evaluation.batch import (
    EvaluationBatch,
    build_day_batch,
    iterate_evaluation_batches,
)
from cobra_model.items.behaviour import embed_behaviour
from cobra_model.model import Model
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot, encode_items
from cobra_model.settings import BEHAVIOUR_EMBEDDINGS

MAX_VALIDATION_DAYS = 28
MIN_VALIDATION_DAYS = 2
MAX_ITEM_DAYS = 1_500_000  # Each validation day indexes the catalogue, so a large one has fewer.
MAX_VALIDATION_QUERIES = 28_000

type ValidationSet = tuple[Recommender, EvaluationBatch]


@dataclass(frozen=True)
class TrainingData:
    """The inputs of a training run.

    Attributes:
        sequences: The sequence table to train on.
        catalogue: The items.
        item_statistics: Their event counts, and a sample of all users, before any k-core filter.
        validation: An evaluation table whose targets are in neither of the above. If it is
            `None`, the last days of the log are held out instead.
        event_types: The log's types, and those to predict.
        start_time: `sequences` starts at this time. The statistics may start earlier.
    """

    sequences: Dataset
    catalogue: Catalogue
    item_statistics: ItemStatistics
    validation: Dataset | None = None
    event_types: EventTypes = field(default_factory=EventTypes)
    start_time: float = -math.inf

    @property
    def validation_times(self) -> list[int]:
        """The start of each held-out day. At most half of the days of `sequences` are."""
        if self.validation is not None:
            return []
        days = self.item_statistics.days
        days = days[days * SECONDS_PER_DAY >= self.start_time]
        limit_by_size = max(MIN_VALIDATION_DAYS, MAX_ITEM_DAYS // len(self.catalogue.id_map))
        day_count = min(MAX_VALIDATION_DAYS, limit_by_size, len(days) // 2)
        return (days[len(days) - day_count :] * SECONDS_PER_DAY).tolist()

    def truncate_at(self, end_time: int, text_model: str) -> Self:
        """Return the statistics and the catalogue as they were at a midnight.

        Args:
            end_time: One of `validation_times`.
            text_model: The setting `text_model`.

        Returns:
            The same `sequences`. An item with no earlier event is unavailable.
        """
        statistics = self.item_statistics.truncate_at(end_time)
        metadata = replace(self.catalogue.metadata, available=statistics.has_events)
        catalogue = replace(self.catalogue, metadata=metadata)
        if text_model == BEHAVIOUR_EMBEDDINGS:
            embeddings = embed_behaviour(statistics)
            catalogue = Catalogue.from_embeddings(catalogue.id_map.ids, metadata, embeddings)
        return replace(self, catalogue=catalogue, item_statistics=statistics)

    def iterate_validation_sets(self, model: Model) -> Iterator[ValidationSet]:
        """Rebuild what would have been served for each part of the validation data.

        Args:
            model: A model that has not been trained on that data.

        Yields:
            A recommender, and users who have a history. Days are in ascending order.
        """
        if self.validation is not None:
            yield from self._iterate_validation_table(model, self.validation)
            return
        times = self.validation_times
        item_vectors = encode_items(model, self.catalogue)
        for time in times:
            max_user_count = math.ceil(MAX_VALIDATION_QUERIES / len(times))
            batch = build_day_batch(self.item_statistics, time, model.event_types)
            order = np.random.default_rng(time % 2**32).permutation(len(batch.histories))
            if len(order) == 0:
                continue
            past = self.truncate_at(time, model.settings.text_model)
            snapshot = build_snapshot(
                model, past.catalogue, past.item_statistics, time, item_vectors=item_vectors
            )
            yield Recommender(model, snapshot), batch[order[:max_user_count]]

    def _iterate_validation_table(self, model: Model, table: Dataset) -> Iterator[ValidationSet]:
        batches = iterate_evaluation_batches(table, self.catalogue.id_map, MAX_VALIDATION_QUERIES)
        if batch := next(batches, None):
            snapshot = build_snapshot(
                model,
                self.catalogue,
                self.item_statistics,
                earliest_query_time=int(batch.histories.query_times.min()),
            )
            yield Recommender(model, snapshot), batch[np.flatnonzero(batch.histories.lengths)]
