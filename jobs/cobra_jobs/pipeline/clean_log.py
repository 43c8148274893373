"""The clean log in Spark, and the histories and catalogue that a snapshot is built from."""

import datetime as dt
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.pipeline.visibility import ONE_DAY, select_visible_days
from cobra_jobs.workspace.outputs import CheckOutput
from feature_store import schemas
from feature_store.storage.spark_tables import read_parts, read_table, write_table
from feature_store.transforms.aggregates import get_day_label
from feature_store.transforms.catalogue import (
    derive_catalogue,
    get_catalogue_as_of,
    mark_withdrawn_items,
)
from feature_store.transforms.histories import (
    add_tie_breaker,
    build_sequences,
    select_history_events,
)
from feature_store.transforms.ordering import shuffle_rows


@dataclass(frozen=True)
class CleanLog:
    """The result of `check`, as a test day sees it."""

    spark: SparkSession
    config: Config
    check: CheckOutput
    date: dt.date | None  # `None` for the whole log

    def read_events(self) -> DataFrame:
        """Return the clean events of the year up to the end of the day, with their tie order."""
        config = self.config
        tables = {
            day: UPath(config.workspace) / self.check.day_directories[day] / "events"
            for day in select_visible_days(self.check, self.date)
        }
        events = read_parts(self.spark, tables, get_day_label(config.is_daily))
        if not config.events.type:
            events = events.drop(schemas.TYPE)
        orders_ties_by_id = not config.is_daily and config.split.ties == "item_id"
        seed = None if orders_ties_by_id else config.seed
        return add_tie_breaker(events.drop(schemas.REVENUE), seed)

    def write_snapshot_tables(
        self,
        directory: UPath,
        history_events: DataFrame,
        past_events: DataFrame,
        withdraw_items: bool = False,
    ) -> None:
        """Write the tables `histories` and `catalogue`.

        Args:
            directory: Where to write them.
            history_events: The events of the users' histories.
            past_events: All events that show an item to exist.
            withdraw_items: Whether items that the newest catalogue lacks are unavailable, even if
                that catalogue is from a later day.
        """
        if self.config.items.path:
            items = self._read_catalogue(past_events, withdraw_items)
        else:
            items = derive_catalogue(past_events)
        seed = self.config.seed
        write_table(build_sequences(history_events, seed), directory / "histories")
        write_table(shuffle_rows(items, schemas.ITEM, seed), directory / "catalogue")

    def write_serving_tables(self, directory: UPath, withdraw_items: bool = False) -> None:
        """Write `histories` and `catalogue` as they are at the end of the day.

        Args:
            directory: Where to write them.
            withdraw_items: As for `write_snapshot_tables`.
        """
        events = self.read_events()
        history_events = events
        if self.date:
            day_count = self.config.split.history_day_count
            history_events = select_history_events(events, self.date + ONE_DAY, day_count)
        self.write_snapshot_tables(directory, history_events, events, withdraw_items)

    def _read_catalogue(self, past_events: DataFrame, withdraw_items: bool) -> DataFrame:
        snapshots = self.check.catalogue_snapshots
        first_day = dt.date.fromisoformat(snapshots[0].day)
        day = self.date or dt.date.fromisoformat(snapshots[-1].day)
        history_path = UPath(self.config.workspace) / self.check.catalogue_directory / "catalogue"
        catalogue_history = read_table(self.spark, history_path)
        items = get_catalogue_as_of(catalogue_history, first_day, day, past_events)
        if withdraw_items:
            return mark_withdrawn_items(items, catalogue_history)
        return items
