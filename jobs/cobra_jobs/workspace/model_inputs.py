"""Opens a directory of `histories` and `catalogue` tables as the inputs of the model."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import SplitOutput
from cobra_jobs.workspace.run_results import RunResults
from cobra_model.data.catalogue import Catalogue, ItemMetadata
from cobra_model.data.histories import SECONDS_PER_DAY
from cobra_model.data.item_ids import ItemIdMap
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.data.ragged import FloatArray
from cobra_model.items.behaviour import embed_behaviour
from cobra_model.items.embedding import embed_texts
from cobra_model.items.tables import read_embedding_column
from cobra_model.model import Model
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.settings import BEHAVIOUR_EMBEDDINGS, EMBEDDING_COLUMN_PREFIX
from feature_store import schemas
from feature_store.storage.arrow_tables import open_dataset
from feature_store.storage.embedding_cache import get_or_compute_embeddings

EPOCH = dt.date(1970, 1, 1)

type TextEmbedder = Callable[[list[str], str], FloatArray]  # of texts and an encoder's name


@dataclass(frozen=True)
class ModelInputs:
    """The histories and the catalogue at the start of a day."""

    config: Config
    directory: UPath
    date: dt.date | None  # the day to recommend for; `None` under leave-one-out
    # Leave-one-out tests each user at their own time, so its snapshot needs the past's trends.
    needs_past_trends: bool = False

    @classmethod
    def for_test(cls, config: Config, results: RunResults) -> Self:
        """Open what is known before the test data.

        Args:
            config: The project's config.
            results: The results of a run that has reached `split`.

        Returns:
            The inputs for training and evaluation.
        """
        directory = results[SplitOutput].directory
        return cls(config, directory, results.date, needs_past_trends=results.date is None)

    @classmethod
    def for_serving(cls, config: Config, data_directory: UPath, last_day: dt.date | None) -> Self:
        """Open what is known at the end of a day.

        Args:
            config: The project's config.
            data_directory: An output directory that has the tables under `latest`.
            last_day: The last day of those tables, or `None` under leave-one-out.

        Returns:
            The inputs for the next day's recommendations.
        """
        next_day = last_day + dt.timedelta(1) if last_day else None
        return cls(config, data_directory / "latest", next_day)

    def load_catalogue(self, text_model: str, embed: TextEmbedder = embed_texts) -> Catalogue:
        """Load the catalogue with its text embeddings.

        Args:
            text_model: The encoder whose embeddings are needed.
            embed: Embeds the texts that the workspace's cache lacks.

        Returns:
            The catalogue.
        """
        table = open_dataset(self.directory / "catalogue").to_table()
        source = self.config.items
        columns = _unpack_columns(table[schemas.ATTRIBUTES], source.attributes)
        columns |= _unpack_columns(table[schemas.FIELDS], source.text)
        available = table[schemas.AVAILABLE].to_numpy()
        metadata = ItemMetadata(pa.table(columns), tuple(source.text), available)
        if text_model == BEHAVIOUR_EMBEDDINGS:
            embeddings = embed_behaviour(self.load_statistics(ItemIdMap(table[schemas.ITEM])))
            return Catalogue.from_embeddings(table[schemas.ITEM], metadata, embeddings)
        if text_model.startswith(EMBEDDING_COLUMN_PREFIX):
            embeddings = read_embedding_column(table[schemas.EMBEDDING])
            return Catalogue.from_embeddings(table[schemas.ITEM], metadata, embeddings)
        embed_with_cache = partial(
            get_or_compute_embeddings,
            Workspace(self.config.workspace).embeddings,
            text_model,
            embed=lambda texts: embed(texts, text_model),
        )
        return Catalogue.from_texts(table[schemas.ITEM], metadata, embed_with_cache)

    def load_statistics(self, id_map: ItemIdMap) -> ItemStatistics:
        """Count the events of the histories' days before `date`, or of the whole log.

        Args:
            id_map: The catalogue's items.

        Returns:
            The statistics.
        """
        start_time = None
        if self.date:
            start_time = convert_to_seconds(
                self.date - dt.timedelta(self.config.split.history_day_count)
            )
        histories = open_dataset(self.directory / "histories")
        return ItemStatistics.from_sequences(histories, id_map, start_time)

    def build_recommender(self, model: Model, baseline: str | None = None) -> Recommender:
        """Build a snapshot of these inputs for any model.

        Args:
            model: A model of this day or of another.
            baseline: If given, this baseline of the model ranks.

        Returns:
            The model with the snapshot.
        """
        catalogue = self.load_catalogue(model.settings.text_model)
        snapshot = build_snapshot(
            model,
            catalogue,
            self.load_statistics(catalogue.id_map),
            now=convert_to_seconds(self.date) if self.date else None,
            earliest_query_time=0 if self.needs_past_trends else np.inf,
        )
        return Recommender(model, snapshot, self.config.recommend.seen, baseline)


def convert_to_date(seconds: int) -> dt.date:
    """Find the day of a time.

    Args:
        seconds: Seconds since 1970 on the log's local clock.

    Returns:
        The day that contains it.
    """
    return EPOCH + dt.timedelta(seconds // SECONDS_PER_DAY)


def convert_to_seconds(day: dt.date) -> int:
    """Find the start of a day.

    Args:
        day: The day.

    Returns:
        Seconds since 1970 on the log's local clock.
    """
    return (day - EPOCH).days * SECONDS_PER_DAY


def _unpack_columns(lists: pa.ChunkedArray, names: list[str]) -> dict[str, pa.ChunkedArray]:
    """An item that the catalogue never listed has an empty list, and gets empty strings."""
    columns = {}
    for index, name in enumerate(names):
        values = pc.list_slice(lists, index, index + 1, return_fixed_size_list=True)
        columns[name] = pc.list_flatten(values).fill_null("")
    return columns
