"""The raw log in Spark: the rows of the event files, spread over the tables of several ingests."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from upath import UPath

from cobra_jobs.workspace.event_files import DayRows, EventFile
from feature_store import schemas
from feature_store.storage.spark_tables import read_table
from feature_store.transforms.aggregates import get_day_label, summarize_files

# A day's run writes only new rows. When a log is spread over this many tables, they are merged.
MAX_TABLES = 8


def read_raw_events(spark: SparkSession, root: UPath, files: Sequence[EventFile]) -> DataFrame:
    """Read the rows of some files.

    Args:
        spark: The Spark session.
        root: The workspace's root.
        files: The files. At least one must have a table.

    Returns:
        Their rows, without their removed days. The `file` column has each one's `row_label`.
    """
    files_by_table = defaultdict(list)
    for file in files:
        if file.table:
            files_by_table[file.table].append(file)
    frames = [
        _select_files(read_table(spark, root / table), table_files)
        for table, table_files in files_by_table.items()
    ]
    return reduce(DataFrame.unionByName, frames)


def locate_rows(
    spark: SparkSession, root: UPath, table: str, files: Sequence[EventFile]
) -> list[EventFile]:
    """Describe files by their rows in a table that has just been written.

    Args:
        spark: The Spark session.
        root: The workspace's root.
        table: The table, relative to `root`.
        files: The files whose rows were written, under their `row_label`.

    Returns:
        Copies with their table and the statistics of each day.
    """
    days_by_label: dict[str, dict[str, DayRows]] = defaultdict(dict)
    for summary in summarize_files(read_table(spark, root / table)):
        days_by_label[summary.file][str(summary.day or schemas.NO_DAY)] = DayRows(
            row_count=summary.row_count,
            rejected_count=summary.rejected_count,
            rejection_reason=summary.rejection_reason,
            first_time=summary.first_event_time or 0,
            last_time=summary.last_event_time or 0,
        )
    located_files = []
    for file in files:
        days = days_by_label[file.row_label]
        location = {"table": table if days else None, "table_key": file.row_label}
        located_files.append(file.model_copy(update=location | {"days": days, "removed_days": []}))
    return located_files


def _select_files(rows: DataFrame, files: Sequence[EventFile]) -> DataFrame:
    if schemas.TYPE not in rows.columns:  # format version 1
        rows = rows.withColumn(schemas.TYPE, F.lit(None).cast("string"))
    file_column = F.col(schemas.FILE)
    rows = rows.where(file_column.isin([file.table_key for file in files]))
    removed = [f"{day} {file.table_key}" for file in files for day in file.removed_days]
    if removed:
        day_and_file = F.concat_ws(" ", get_day_label(daily=True), file_column)
        rows = rows.where(~day_and_file.isin(removed))
    relabelled = [file for file in files if file.table_key != file.row_label]
    if relabelled:
        keys = F.lit([file.table_key for file in relabelled])
        labels = F.lit([file.row_label for file in relabelled])
        new_label = F.try_element_at(F.map_from_arrays(keys, labels), file_column)
        rows = rows.withColumn(schemas.FILE, F.coalesce(new_label, file_column))
    return rows
