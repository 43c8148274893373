"""Deletes what is past its retention, and compacts the tables that grow daily."""

import datetime as dt
from contextlib import suppress
from typing import NamedTuple

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.registry.experiments import find_running_experiment
from cobra_jobs.registry.mlflow_retention import delete_expired_models
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.registry.promotion_log import PromotionLog
from cobra_jobs.workspace.layout import Workspace, find_latest_check
from cobra_jobs.workspace.leases import list_active_leases
from cobra_jobs.workspace.ledger import get_relative_path
from cobra_jobs.workspace.outputs import CheckOutput, IngestOutput, StageOutput
from cobra_jobs.workspace.published_table import find_live_result, list_published_days
from feature_store.schemas import DAY

VACUUM_RETENTION_HOURS = 24  # a replaced file stays this long for readers that have it open
PLAN_GRACE_PERIOD = dt.timedelta(2)  # a DAG run that is waiting still needs its plan


class RetentionResult(NamedTuple):
    """What one `cobra tidy` did."""

    expired_result_count: int
    deleted_directory_count: int | None  # `None` if a running job prevented deletion


def apply_retention(config: Config) -> RetentionResult:
    """Apply the `retention` settings to the workspace and to MLflow.

    Args:
        config: The project's config.

    Returns:
        The counts of what was removed.
    """
    workspace = Workspace(config.workspace)
    retention_period = dt.timedelta(config.retention.days)
    cutoff = dt.datetime.now(dt.UTC) - retention_period
    # Ledger rows go first, so that no job can find a directory that is about to be deleted.
    expired_result_count = _remove_expired_results(config, workspace, cutoff)
    deleted_directory_count = delete_orphaned_directories(workspace)
    if deleted_directory_count is not None:
        delete_expired_models(MlflowStore(config), cutoff)
        _delete_plans_and_checkpoints(workspace, cutoff - PLAN_GRACE_PERIOD)
    if published_days := list_published_days(workspace):
        first_day = dt.date.fromisoformat(published_days[-1]) - retention_period
        DeltaTable(str(workspace.recommendations)).delete(f"{DAY} < '{first_day}'")
    for path in workspace.tables.glob("*"):
        _compact_table(path, merge_files=path != workspace.recommendations)
    return RetentionResult(expired_result_count, deleted_directory_count)


def delete_orphaned_directories(workspace: Workspace, is_exclusive: bool = False) -> int | None:
    """Delete the output directories that the ledger does not refer to.

    The order of the steps makes this safe: a job that starts after the listing writes directories
    that are not in it, and a job that ended before the lease check is in the ledger.

    Args:
        workspace: The workspace.
        is_exclusive: Whether the caller holds the exclusive lease.

    Returns:
        The number of deleted directories, or `None` if a job is running.
    """
    directories = list(workspace.stages.glob("*/*"))
    if not is_exclusive and list_active_leases(workspace):
        return None
    referenced = workspace.ledger.list_referenced_directories()
    orphans = [path for path in directories if get_relative_path(path) not in referenced]
    for path in orphans:
        path.fs.rm(path.path, recursive=True)
    return len(orphans)


def _remove_expired_results(config: Config, workspace: Workspace, cutoff: dt.datetime) -> int:
    ledger = workspace.ledger
    results = ledger.list_results(StageOutput)
    log = PromotionLog.from_workspace(workspace)
    models = log.list_champions()[-1 - config.retention.champions :]
    if experiment := find_running_experiment(workspace):
        models.extend(log.versions[arm.version] for arm in experiment.arms.values())
    current_results = [
        ledger.find_latest(IngestOutput),
        ledger.find_latest(CheckOutput),
        find_latest_check(config),
        find_live_result(workspace),
    ]
    required = {result.relative_path for result in current_results if result}
    for model in models:
        required.update((model.model_directory, model.index_directory))
    expired_keys = [
        result.key
        for result in results
        if result.written < cutoff and result.relative_path not in required
    ]
    ledger.remove_results(expired_keys)
    return len(expired_keys)


def _delete_plans_and_checkpoints(workspace: Workspace, cutoff: dt.datetime) -> None:
    for path in (*workspace.plans.glob("*"), *workspace.checkpoints.glob("*/*")):
        if path.fs.modified(path.path) < cutoff:
            path.fs.rm(path.path, recursive=True)
    for directory in workspace.checkpoints.glob("*"):
        if not any(directory.iterdir()):
            directory.rmdir()


def _compact_table(path: UPath, merge_files: bool) -> None:
    if not DeltaTable.is_deltatable(str(path)):
        return
    table = DeltaTable(str(path))
    with suppress(CommitFailedError):  # a job wrote meanwhile; the next `tidy` compacts it
        if merge_files:
            table.optimize.compact()
        table.vacuum(
            VACUUM_RETENTION_HOURS, dry_run=False, enforce_retention_duration=False, full=True
        )
        table.create_checkpoint()
