"""The public interface. Evaluation, batch publishing, MLflow and HTTP all recommend through it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import ValidationError
from upath import UPath

from cobra_model import serialization
from cobra_model.data.histories import Histories
from cobra_model.data.history_table import build_history_table
from cobra_model.data.item_ids import UNKNOWN_ITEM, Ids, list_ids
from cobra_model.data.item_sets import EMPTY_ITEM_SETS, ItemSets
from cobra_model.data.ragged import BoolArray, IntArray
from cobra_model.errors import RequestError
from cobra_model.items.tables import build_catalogue, read_table, require_columns
from cobra_model.model import Model
from cobra_model.ranking.details import append_details
from cobra_model.ranking.filters import build_item_mask
from cobra_model.ranking.options import DEFAULT_K, RequestOptions, SimilarOptions
from cobra_model.ranking.pipeline import RankingPipeline
from cobra_model.ranking.rankers import (
    DEFAULT_REQUEST,
    build_baseline_ranker,
    build_model_ranker,
    build_retrieval_ranker,
)
from cobra_model.ranking.ranking import Ranking
from cobra_model.ranking.similar_items import rank_similar_items
from cobra_model.retrieval.baselines import BaselineGenerator
from cobra_model.retrieval.indexing import add_items
from cobra_model.retrieval.retriever import CascadeRetriever
from cobra_model.retrieval.snapshot import Snapshot
from cobra_model.settings import BEHAVIOUR_EMBEDDINGS, Seen

MIN_REPEAT_RATE = 0.005  # Below this rate, `seen="auto"` treats a log's repeats as noise.
FILTER_CACHE_SIZE = 4  # A cache miss costs a pass over the catalogue.

type Search = CascadeRetriever | BaselineGenerator  # Prepared for one item mask.
type Directory = str | os.PathLike[str] | UPath


class Recommender:
    """A model with a snapshot of the catalogue.

    Item ids may be text or numbers everywhere: 101, 101.0 and "101.0" all name the item "101".

    Example:
        >>> recommender = Recommender.load("model")
        >>> recommender.recommend([["85123A", "22423"], []], k=10, per_id=3).to_pandas()
    """

    def __init__(
        self, model: Model, snapshot: Snapshot, seen: Seen = "auto", baseline: str | None = None
    ) -> None:
        """Create a recommender.

        Args:
            model: The trained model.
            snapshot: A snapshot that was built with `model`.
            seen: The default for whether a history's items may be recommended. `auto` allows
                them if the training events had repeats.
            baseline: If given, this one of `model.baselines` ranks in place of the network.
        """
        self.model = model
        self.snapshot = snapshot
        self.seen = seen
        self.baseline = baseline
        self._get_filtered_search = lru_cache(FILTER_CACHE_SIZE)(self._build_filtered_search)

    @classmethod
    def load(cls, folder: Directory, seen: Seen | None = None) -> Self:
        """Read a recommender that `save` wrote.

        Args:
            folder: Its directory, as a path or a URI.
            seen: Overrides the saved value of `seen`.

        Returns:
            The recommender.

        Raises:
            ModelError: If the directory is not a model, is damaged, or has a newer format.
        """
        directory = UPath(folder)
        manifest = serialization.read_manifest(directory / "recommender.json")
        model = Model.load(directory)
        snapshot = Snapshot.load(directory)
        return cls(model, snapshot, seen or manifest["seen"], manifest.get("baseline"))

    def save(self, folder: Directory) -> None:
        """Write the model and the snapshot.

        Args:
            folder: The output directory, as a path or a URI. It is created if necessary.
        """
        directory = UPath(folder)
        self.model.save(directory)
        self.snapshot.save(directory)
        manifest = {"seen": self.seen, "baseline": self.baseline}
        serialization.write_manifest(directory / "recommender.json", manifest)

    def recommend(
        self, histories: pa.Table | Iterable[Ids], k: int = DEFAULT_K, **options: Any
    ) -> pa.Table:
        """Recommend items. Unknown items are skipped, and an empty history gets trending items.

        Args:
            histories: Lists of item ids, oldest first, or a table like that of `as_table`.
                A table may have a column `exclude`, with a list of item ids for each row.
            k: The number of items per history.
            **options: The other fields of `RequestOptions`.

        Returns:
            The columns `user_id`, `rank`, `item_id` and `score`, and with `details` also `title`,
            `semantic_id`, `source`, `id_score` and `item_score`.

        Raises:
            RequestError: If an argument is invalid.
        """
        request = _validate_options(RequestOptions, k, options)
        id_map = self.snapshot.id_map
        if isinstance(histories, pa.Table):
            table = histories
            require_columns(table, ["user_id", "items", "times"], "histories")
        else:
            table = self.as_table(histories)
        ranker = self._create_ranker(request)
        if ranker is None:
            ranking = Ranking.create_empty(len(table), 0)
        else:
            ranking = ranker.rank(
                Histories.from_table(table, id_map, self.snapshot.now),
                min(request.k, len(id_map)),
                self._collect_exclusions(table, request.exclude),
            )
        recommendations = ranking.to_table(table["user_id"], id_map)
        if request.details:
            return append_details(recommendations, ranking, self.snapshot)
        return recommendations

    def as_table(
        self,
        histories: Iterable[Ids],
        times: Sequence[Sequence[int]] | None = None,
        types: Sequence[Sequence[object]] | None = None,
    ) -> pa.Table:
        """Convert lists of item ids to a table for `recommend`.

        Args:
            histories: Lists of item ids, oldest first.
            times: The time of each event, in seconds since 1970 on the log's local clock.
                Default: one second before the snapshot's `now`.
            types: The type of each event, such as `click`. Default, and for `None`: the most
                frequent type of the training events.

        Returns:
            The columns `user_id` (the history's index, as text), `items`, `times` and, if
            given, `types`.

        Raises:
            RequestError: If a history is not a list, or `times` or `types` has another shape.
        """
        return build_history_table(histories, times, types, self.snapshot.now - 1)

    def similar(self, item_ids: Ids, k: int = DEFAULT_K, **options: Any) -> pa.Table:
        """Find the nearest items by the cosine similarity of their vectors.

        Args:
            item_ids: The items to find neighbours of.
            k: The number of neighbours per item.
            **options: The other fields of `SimilarOptions`: `exclude`, `allow` and `filters`.

        Returns:
            The columns `to` (the given item), `rank`, `item_id` and `score` (the cosine).

        Raises:
            RequestError: If an item is unknown, or an option is invalid.
        """
        request = _validate_options(SimilarOptions, k, options)
        id_map = self.snapshot.id_map
        item_indices = self._get_known_indices(item_ids)
        allowed = build_item_mask(self.snapshot, request)
        excluded_items = id_map.get_indices(request.exclude)
        allowed[excluded_items[excluded_items != UNKNOWN_ITEM]] = False
        list_length = min(request.k, len(id_map))
        ranking = rank_similar_items(self.snapshot, item_indices, allowed, list_length)
        neighbours = ranking.to_table(id_map.ids.take(item_indices), id_map)
        return neighbours.rename_columns({"user_id": "to"})

    def unknown(self, item_ids: Ids) -> list[Any]:
        """Find the ids that a history would skip.

        Args:
            item_ids: The ids to check.

        Returns:
            Those that are not in the catalogue, as they were given.
        """
        id_list = list_ids(item_ids, "item_ids")
        is_unknown = self.snapshot.id_map.get_indices(id_list) == UNKNOWN_ITEM
        return [id_list[index] for index in np.flatnonzero(is_unknown)]

    def get_titles(self, item_ids: Ids) -> list[str]:
        """Look up the display text of items.

        Args:
            item_ids: The items.

        Returns:
            Each item's text columns, joined.

        Raises:
            RequestError: If an item is unknown.
        """
        return self.snapshot.metadata.get_titles(self._get_known_indices(item_ids))

    def with_items(self, items: Any, id: str = "item_id") -> Self:
        """Add new items, whose vectors and semantic IDs are computed from their text.

        Args:
            items: A pandas or Arrow table with the catalogue's text columns. Items that the
                recommender already has are ignored.
            id: The column of item ids.

        Returns:
            A new recommender.

        Raises:
            RequestError: If a column is missing, or the model was trained without a catalogue.
        """
        if self.model.settings.text_model == BEHAVIOUR_EMBEDDINGS:
            raise RequestError(
                "The model was trained without `items`, so it cannot read an item's text. "
                "It recommends a new item once the item has events."
            )
        catalogue = build_catalogue(
            items=read_table(items, [id], "items"),
            id_column=id,
            text_columns=self.snapshot.metadata.text_columns,
            text_model=self.model.settings.text_model,
        )
        snapshot = add_items(self.snapshot, self.model, catalogue)
        return type(self)(self.model, snapshot, self.seen, self.baseline)

    def without_items(self, item_ids: Ids) -> Self:
        """Withdraw items. They are never returned, but still count in histories.

        Args:
            item_ids: The items. Unknown ids are ignored.

        Returns:
            A new recommender.
        """
        item_indices = self.snapshot.id_map.get_indices(list_ids(item_ids, "item_ids"))
        snapshot = self.snapshot.without_items(item_indices)
        return type(self)(self.model, snapshot, self.seen, self.baseline)

    def rank(self, histories: Histories, k: int) -> Ranking:
        """Rank items with the default options, on item indices.

        Args:
            histories: Q histories.
            k: K.

        Returns:
            One list per history.
        """
        return self.default_ranker.rank(histories, k)

    def excludes_seen(self, seen: Seen | None = None) -> bool:
        """Resolve the option `seen`.

        Args:
            seen: A request's value. Default: the recommender's own.

        Returns:
            True if a history's items are excluded from its list.
        """
        seen = seen or self.seen
        if seen == "auto":
            return self.model.repeat_rate < MIN_REPEAT_RATE
        return seen == "exclude"

    @cached_property
    def retriever(self) -> CascadeRetriever:
        """COBRA's search over all available items."""
        return CascadeRetriever(self.model, self.snapshot, self.snapshot.metadata.available)

    @cached_property
    def default_ranker(self) -> RankingPipeline:
        """The ranker of `rank`."""
        return self._build_ranker(self._default_search, DEFAULT_REQUEST)

    @cached_property
    def retrieval_ranker(self) -> RankingPipeline:
        """COBRA's own ranker, without the reranker."""
        return build_retrieval_ranker(self.retriever, self.excludes_seen())

    def with_baseline(self, name: str) -> Self:
        """Rank with a baseline in place of the network.

        Args:
            name: A key of `model.baselines`.

        Returns:
            A new recommender.
        """
        return type(self)(self.model, self.snapshot, self.seen, name)

    @cached_property
    def _default_search(self) -> Search:
        if self.baseline is None:
            return self.retriever
        return self._build_search(self.snapshot.metadata.available)

    def _create_ranker(self, request: RequestOptions) -> RankingPipeline | None:
        """Return the request's ranker, or `None` if no item is allowed."""
        if not self.snapshot.metadata.available.any():
            return None
        if not request.filters and request.allow is None:
            return self._build_ranker(self._default_search, request)
        search = self._get_filtered_search(request.model_dump_json(include={"allow", "filters"}))
        return None if search is None else self._build_ranker(search, request)

    def _build_ranker(self, search: Search, request: RequestOptions) -> RankingPipeline:
        exclude_seen = self.excludes_seen(request.seen)
        if isinstance(search, BaselineGenerator):
            return build_baseline_ranker(search, self.snapshot, exclude_seen, request)
        return build_model_ranker(search, exclude_seen, request)

    def _build_filtered_search(self, filter_json: str) -> Search | None:
        allowed = build_item_mask(self.snapshot, SimilarOptions.model_validate_json(filter_json))
        return self._build_search(allowed) if allowed.any() else None

    def _build_search(self, allowed: BoolArray) -> Search:
        if self.baseline is None:
            return CascadeRetriever(self.model, self.snapshot, allowed)
        weights = self.model.baselines[self.baseline]
        return BaselineGenerator(weights, self.snapshot.require_signals(), allowed)

    def _get_known_indices(self, item_ids: Ids) -> IntArray:
        id_list = list_ids(item_ids, "item_ids")
        unknown_ids = self.unknown(id_list)
        if unknown_ids:
            raise RequestError(f"There is no item {unknown_ids[0]!r} in the catalogue.")
        return self.snapshot.id_map.get_indices(id_list)

    def _collect_exclusions(self, table: pa.Table, excluded_ids: list[str]) -> ItemSets:
        """Merge the option `exclude`, which applies to every row, with the column `exclude`."""
        id_map = self.snapshot.id_map
        excluded = EMPTY_ITEM_SETS
        if excluded_ids:
            query_indices = np.repeat(np.arange(len(table)), len(excluded_ids))
            item_indices = np.tile(id_map.get_indices(excluded_ids), len(table))
            excluded = ItemSets(query_indices, item_indices)
        if "exclude" in table.column_names:
            excluded = excluded.union(ItemSets.from_column(table["exclude"], id_map))
        return excluded.drop_unknown()


def _validate_options[Options: SimilarOptions](
    options_class: type[Options], k: int, options: Mapping[str, Any]
) -> Options:
    try:
        return options_class.model_validate({"k": k, **options})
    except ValidationError as error:
        problem = error.errors()[0]
        name = problem["loc"][0]
        if name not in options_class.model_fields:
            known_names = ", ".join(options_class.model_fields)
            message = f"{name}: This call has no such option. Its options are: {known_names}."
        else:
            message = f"{name}: {problem['msg']}, but the value is {problem['input']!r}."
        raise RequestError(message) from error
