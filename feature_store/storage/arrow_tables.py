"""Reads and writes Delta tables through Arrow, without a JVM."""

from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError
from upath import UPath

from feature_store import schemas
from feature_store.errors import SetupError

# The library's own retries would commit on top of changes that the writer has not read.
NO_COMMIT_RETRIES = CommitProperties(max_commit_retries=0)
MAX_COMMIT_ATTEMPTS = 1000


def list_data_files(table: DeltaTable) -> list[str]:
    """List the Parquet files of a table's loaded version.

    Args:
        table: A Delta table.

    Returns:
        Paths relative to the table, in the order of its log.
    """
    return list(table.get_add_actions().column("path").to_pylist())


def open_dataset(path: UPath) -> ds.Dataset:
    """Open a Delta table of the workspace as an Arrow dataset.

    Args:
        path: The table's directory.

    Returns:
        A dataset whose batches come in the order in which Spark wrote them.
    """
    table = DeltaTable(str(path))
    partitioning = None
    if table.metadata().partition_columns:
        partitioning = ds.partitioning(pa.schema({schemas.DAY: pa.date32()}), flavor="hive")
    return ds.dataset(
        [(path / name).path for name in sorted(list_data_files(table))],
        schema=_get_arrow_schema(table),
        filesystem=path.fs,
        partitioning=partitioning,
        partition_base_dir=path.path,
    )


def open_or_create_table(path: UPath, schema: pa.Schema) -> DeltaTable:
    """Open a Delta table, creating it first if it does not exist.

    Args:
        path: The table's directory.
        schema: The schema of a new table, which is partitioned by day if it has that column.

    Returns:
        The latest version of the table.
    """
    if not DeltaTable.is_deltatable(str(path)):
        # Another process may create it first. After any other failure, opening it fails below.
        with suppress(DeltaError):
            DeltaTable.create(
                str(path),
                schema,
                mode="ignore",
                partition_by=[schemas.DAY] if schemas.DAY in schema.names else None,
                # Column statistics would copy ids into the log, where erasure cannot remove them.
                configuration={"delta.dataSkippingNumIndexedCols": "0"},
            )
    return DeltaTable(str(path))


def compare_and_set[T](path: UPath, schema: pa.Schema, update: Callable[[DeltaTable], T]) -> T:
    """Repeat an update until no other commit comes between its read and its write.

    Args:
        path: The table's directory.
        schema: The table's schema, in case it has to be created.
        update: Reads the table that it is given, and commits to it with `NO_COMMIT_RETRIES`.

    Returns:
        The result of the call of `update` that had no conflict.

    Raises:
        SetupError: All `MAX_COMMIT_ATTEMPTS` commits failed.
    """
    for _ in range(MAX_COMMIT_ATTEMPTS):
        with suppress(CommitFailedError):
            return update(open_or_create_table(path, schema))
    raise SetupError(
        f"Could not commit to {path} in {MAX_COMMIT_ATTEMPTS} attempts. "
        "Check that the storage is writable."
    )


def select_rows(table: DeltaTable, **values: str) -> pa.Table:
    """Read the rows whose columns equal the given values.

    Args:
        table: A Delta table.
        **values: The required value of each column. Without any, all rows are read.

    Returns:
        The matching rows.
    """
    conditions = [f'"{column}" = {quote_string(value)}' for column, value in values.items()]
    rows = pa.table(table.scan(predicate=" AND ".join(conditions) or None))
    return rows.cast(_get_arrow_schema(table))


def quote_string(text: str) -> str:
    """Quote a string for a Delta predicate.

    Args:
        text: Any string.

    Returns:
        An SQL string literal.
    """
    escaped = text.replace("'", "''")
    return f"'{escaped}'"


def purge_rows(path: UPath, condition: pc.Expression) -> None:
    """Remove rows from a table, and delete every old file. Needs exclusive use of the table.

    The table is overwritten, because a DELETE would record its condition in the Delta log.

    Args:
        path: The table's directory.
        condition: Selects the rows to remove. A row for which it is null stays.
    """
    dataset = open_dataset(path)
    table = DeltaTable(str(path))
    if dataset.count_rows(filter=condition):
        remaining_rows = dataset.scanner(filter=~condition | condition.is_null()).to_reader()
        write_deltalake(table, remaining_rows, mode="overwrite")
    delete_old_files(table)


def delete_old_files(table: DeltaTable) -> None:
    """Delete every data file that the table's current version does not use.

    Args:
        table: A table that nothing else is writing.
    """
    table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def _get_arrow_schema(table: DeltaTable) -> pa.Schema:
    return pa.schema(table.schema().to_arrow())
