"""The part of `check` that validates the catalogue and adds it to its history."""

import datetime as dt
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.visibility import get_snapshot_day
from cobra_jobs.workspace.layout import find_latest_check
from cobra_jobs.workspace.ledger import get_relative_path
from cobra_jobs.workspace.outputs import CatalogueSnapshot, IngestOutput
from cobra_jobs.workspace.records import CATALOGUE_SUBJECT, find_accepted
from cobra_jobs.workspace.run_results import DATA_DOCS_DIRECTORY
from feature_store import schemas
from feature_store.checks.custom import run_custom_expectations
from feature_store.checks.tables import validate_catalogue
from feature_store.errors import DataError
from feature_store.settings import ItemSource
from feature_store.storage.spark_tables import read_table, write_table
from feature_store.transforms.catalogue import add_snapshot


class CatalogueHistory(NamedTuple):
    """Every version of the catalogue."""

    directory: str  # relative to the workspace; holds the table `catalogue` if there is a source
    snapshots: list[CatalogueSnapshot]  # oldest first


def update_catalogue_history(context: RunContext, output_directory: UPath) -> CatalogueHistory:
    """Validate the ingested catalogue, and write a new history if it has changed.

    Args:
        context: The run.
        output_directory: The directory of this attempt of `check`.

    Returns:
        The history that includes the catalogue.

    Raises:
        DataError: If the catalogue fails a check.
    """
    config = context.config
    ingest = context.results[IngestOutput]
    summary = ingest.output.catalogue
    if not config.items.path:
        empty_snapshot = CatalogueSnapshot(**summary.model_dump(), day=str(dt.date.min))
        return CatalogueHistory(get_relative_path(output_directory), [empty_snapshot])
    items = read_table(context.spark, ingest.directory / "catalogue")
    previous = find_latest_check(config)
    snapshots = previous.output.catalogue_snapshots if previous else []

    is_accepted = bool(find_accepted(context.workspace, {CATALOGUE_SUBJECT: summary.digest}))
    previous_size = snapshots[-1].item_count if snapshots and not is_accepted else None
    page_path = output_directory / DATA_DOCS_DIRECTORY / "catalogue.html"
    validate_catalogue(items, config.items, previous_size, config.checks, page_path)
    source_columns = _select_source_columns(items, config.items)
    if failures := run_custom_expectations(source_columns, config.checks.items, "items"):
        raise DataError("The catalogue failed the check " + "\n".join(failures))

    if previous and snapshots[-1].digest == summary.digest:
        return CatalogueHistory(previous.output.catalogue_directory, snapshots)
    day = get_snapshot_day(ingest.output, context.plan.last_finished_day)
    old_history = None
    if previous:
        day = max(day, snapshots[-1].day)
        old_directory = context.workspace.root / previous.output.catalogue_directory
        old_history = read_table(context.spark, old_directory / "catalogue")
    history = add_snapshot(old_history, items, dt.date.fromisoformat(day))
    write_table(history, output_directory / "catalogue")
    earlier_snapshots = [snapshot for snapshot in snapshots if snapshot.day < day]
    snapshot = CatalogueSnapshot(digest=summary.digest, item_count=summary.item_count, day=day)
    return CatalogueHistory(get_relative_path(output_directory), [*earlier_snapshots, snapshot])


def _select_source_columns(items: DataFrame, source: ItemSource) -> DataFrame:
    """The catalogue under the user's own column names, with null for an empty value."""
    values = {}
    for column, names in ((schemas.FIELDS, source.text), (schemas.ATTRIBUTES, source.attributes)):
        for index, name in enumerate(names):
            values[name] = F.nullif(F.col(column)[index], F.lit("")).alias(name)
    return items.select(F.col(schemas.ITEM).alias(source.id), *values.values())
