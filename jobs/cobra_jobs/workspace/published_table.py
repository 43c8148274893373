"""The Delta table of recommendations that users read."""

import datetime as dt
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
from pyarrow.dataset import Dataset

from cobra_jobs.config import Config
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.ledger import StageResult
from cobra_jobs.workspace.outputs import Publication, PublishOutput
from feature_store import schemas
from feature_store.errors import DataError
from feature_store.storage.arrow_tables import compare_and_set, open_dataset

RECOMMENDATIONS_DIRECTORY = "lists"  # within the output directory of `publish`


class TableSize(NamedTuple):
    """The size of one day's recommendations."""

    user_count: int
    items_per_user: float


def list_published_days(workspace: Workspace) -> list[str]:
    """List the days that the table holds.

    Args:
        workspace: The workspace.

    Returns:
        The days, in ascending order. The last is the live one.
    """
    if not DeltaTable.is_deltatable(str(workspace.recommendations)):
        return []
    return _list_days(DeltaTable(str(workspace.recommendations)))


def find_live_result(workspace: Workspace) -> StageResult[PublishOutput] | None:
    """Find the result of `publish` whose recommendations are the table's newest day.

    Args:
        workspace: The workspace.

    Returns:
        The result, or `None` if nothing is published.
    """
    days = list_published_days(workspace)
    if not days:
        return None
    return _find_result(workspace, DeltaTable(str(workspace.recommendations)), days[-1])


def commit_recommendations(
    config: Config,
    result: StageResult[PublishOutput],
    is_current: Callable[[], bool],
    allow_smaller: bool = False,
) -> bool:
    """Replace a day of the table with a result's recommendations, in one commit.

    Args:
        config: The project's config.
        result: A result of `publish`.
        is_current: Whether its model is still the champion. It is asked within the transaction,
            so that a concurrent rollback is never overwritten.
        allow_smaller: Whether to commit even if that replaces a much larger table.

    Returns:
        False if the model is no longer the champion, and nothing was written.

    Raises:
        DataError: If the recommendations are too few to replace those that are published.
    """
    workspace = Workspace(config.workspace)
    publication = result.output.publication
    if not publication:
        return True

    def replace_day(table: DeltaTable) -> bool:
        if not is_current():
            return False
        # `tidy` deletes an old day's rows, but not its transaction id.
        is_present = publication.day in _list_days(table)
        if is_present and table.transaction_version(publication.day) == _get_transaction_id(result):
            return True
        rows = open_dataset(result.directory / RECOMMENDATIONS_DIRECTORY)
        if not allow_smaller:
            _require_comparable_size(config, table, publication, rows)
        columns = {name: pc.field(name) for name in schemas.PREDICTIONS.names}
        columns["model_version"] = pc.scalar(pa.scalar(publication.model_version, pa.int32()))
        columns[schemas.DAY] = pc.scalar(dt.date.fromisoformat(publication.day))
        transaction = Transaction(publication.day, _get_transaction_id(result))
        write_deltalake(
            table,
            rows.scanner(columns).to_reader(),
            mode="overwrite",
            predicate=f"{schemas.DAY} = '{publication.day}'",
            commit_properties=CommitProperties(
                max_commit_retries=0, app_transactions=[transaction]
            ),
        )
        return True

    return compare_and_set(workspace.recommendations, schemas.RECOMMENDATIONS, replace_day)


def _require_comparable_size(
    config: Config, table: DeltaTable, publication: Publication, rows: Dataset
) -> None:
    """Compares with the day that is overwritten, or with the live day that is superseded."""
    workspace = Workspace(config.workspace)
    days = _list_days(table)
    if publication.day in days:
        replaced_day = publication.day
    elif days and days[-1] < publication.day:
        replaced_day = days[-1]
    else:
        return
    is_replaced_day = pc.field(schemas.DAY) == dt.date.fromisoformat(replaced_day)
    old_size = _measure_size(open_dataset(workspace.recommendations).filter(is_replaced_day))
    new_size = _measure_size(rows)

    # A lower `recommend.share` or `recommend.k` asks for a smaller table.
    old_result = _find_result(workspace, table, replaced_day)
    old_publication = old_result.output.publication if old_result else None
    old_share = (old_publication and old_publication.user_share) or 1
    expected_users = old_size.user_count * min(config.recommend.share / old_share, 1)
    expected_items = min(old_size.items_per_user, config.recommend.k)
    minimum = config.checks.min_published
    if (
        new_size.user_count < minimum * expected_users
        or new_size.items_per_user < minimum * expected_items
    ):
        raise DataError(
            f"The recommendations for {publication.day} have {new_size.user_count:,} users with "
            f"{new_size.items_per_user:.0f} items each. Those of {replaced_day}, which stay "
            f"published, have {old_size.user_count:,} with {old_size.items_per_user:.0f}; expected "
            f"at least {minimum:.0%} of both (checks.min_published). Correct the data or the "
            f"config, or run `cobra republish CONFIG --date {publication.day} --allow-smaller`."
        )


def _measure_size(rows: Dataset) -> TableSize:
    user_count = rows.count_rows(filter=pc.field("rank") == 1)
    return TableSize(user_count, rows.count_rows() / max(user_count, 1))


def _list_days(table: DeltaTable) -> list[str]:
    return sorted(partition[schemas.DAY] for partition in table.partitions())


def _find_result(
    workspace: Workspace, table: DeltaTable, day: str
) -> StageResult[PublishOutput] | None:
    transaction_id = table.transaction_version(day)
    for result in workspace.ledger.list_results(PublishOutput):
        if _get_transaction_id(result) == transaction_id:
            return result
    return None


def _get_transaction_id(result: StageResult[PublishOutput]) -> int:
    """Identifies an attempt in the table's log, which stores only 64-bit integers."""
    return int(result.directory.name[:15], 16)
