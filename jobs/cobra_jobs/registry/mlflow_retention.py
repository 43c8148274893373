"""Deletes the MLflow models whose workspace files are past their retention."""

import datetime as dt

from mlflow.entities import Run, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from cobra_jobs.registry.mlflow_mirror import list_registered_versions
from cobra_jobs.registry.mlflow_runs import EVALUATION_TAG, WORKSPACE_TAG
from cobra_jobs.registry.mlflow_store import MlflowStore, list_all_pages
from cobra_jobs.registry.promotion_log import ModelVersion, PromotionLog


def delete_expired_models(store: MlflowStore, cutoff: dt.datetime) -> None:
    """Delete logged models and their versions. A version's run stays, for its metrics.

    Args:
        store: The MLflow store.
        cutoff: Models that were logged at or after this time are kept.
    """
    client = store.client
    versions = list(PromotionLog.from_workspace(store.workspace).versions.values())
    referenced = store.workspace.ledger.list_referenced_directories()
    runs = {run.info.run_id: run for run in store.search_runs(view_type=ViewType.ALL)}
    registered_versions = list_registered_versions(store)
    logged_models = list_all_pages(
        lambda page_token: client.search_logged_models([store.experiment_id], page_token=page_token)
    )
    for logged_model in logged_models:
        run_id = logged_model.source_run_id
        run = runs.get(run_id)
        version = _find_version(versions, run_id, run)
        if version:
            is_expired = version.model_directory not in referenced
        elif run and run.data.tags.get(WORKSPACE_TAG) == str(store.workspace.root):
            is_expired = run.data.tags.get(EVALUATION_TAG) not in referenced
        else:  # it is someone else's model
            is_expired = False
        if not is_expired or logged_model.creation_timestamp >= 1000 * cutoff.timestamp():
            continue

        for registered in registered_versions:
            if registered.run_id == run_id:
                client.delete_model_version(store.name, registered.version)
        get_artifact_repository(logged_model.artifact_location).delete_artifacts()
        client.delete_logged_model(logged_model.model_id)
        # A run that never reached the gate was interrupted, or only evaluated.
        if run and not version and run.info.lifecycle_stage == "active":
            client.delete_run(run.info.run_id)


def _find_version(
    versions: list[ModelVersion], run_id: str | None, run: Run | None
) -> ModelVersion | None:
    identity = run.data.tags.get(EVALUATION_TAG) if run else None
    for version in versions:
        if run_id == version.mlflow_run_id or identity == version.identity:
            return version
    return None
