"""Makes MLflow's registered model mirror the promotion log.

MLflow numbers versions itself, and a new store restarts at 1. So its numbers are never keys: a
version is recognized by a tag, and the alias `version-N` gives it the workspace's number.
"""

import json
from contextlib import suppress

from mlflow.entities.model_registry import ModelVersion as RegisteredVersion
from mlflow.exceptions import MlflowException

from cobra_jobs.registry.mlflow_runs import EVALUATION_TAG, build_version_record, find_run, log_run
from cobra_jobs.registry.mlflow_store import MlflowStore, list_all_pages
from cobra_jobs.registry.promotion_log import (
    ModelVersion,
    PromotionEvent,
    PromotionLog,
    list_loadable_versions,
)

CHAMPION_ALIAS = "champion"


def mirror_promotion_log(store: MlflowStore) -> None:
    """Register every loadable version that the store lacks, and set the aliases.

    Aliases have no compare-and-set, so this repeats until the log has not changed meanwhile.

    Args:
        store: The MLflow store.
    """
    with suppress(MlflowException):  # it exists; any other failure recurs below
        store.client.create_registered_model(store.name)
    mirrored_event_count = 0
    log = PromotionLog.from_workspace(store.workspace)
    while len(log.events) > mirrored_event_count:
        _mirror_once(store, log)
        mirrored_event_count = len(log.events)
        log = PromotionLog.from_workspace(store.workspace)


def list_registered_versions(store: MlflowStore) -> list[RegisteredVersion]:
    """List the versions of the project's registered model.

    Args:
        store: The MLflow store.

    Returns:
        MLflow's versions, oldest first.
    """
    versions = list_all_pages(
        lambda page_token: store.client.search_model_versions(
            f"name = '{store.name}'", page_token=page_token
        )
    )
    return sorted(versions, key=lambda registered: int(registered.version))


def _mirror_once(store: MlflowStore, log: PromotionLog) -> None:
    loadable = list_loadable_versions(store.workspace, log)
    registered_versions = list_registered_versions(store)
    expected_aliases = {}
    for event in log.events:
        if not event.model or event.version not in loadable:
            continue
        if not _select_matches(registered_versions, event.model):
            _register_version(store, event, event.model)
            registered_versions = list_registered_versions(store)
        registered, *duplicates = _select_matches(registered_versions, event.model)
        for duplicate in duplicates:  # a concurrent run registered the same model
            with suppress(MlflowException):  # and has already deleted it
                store.client.delete_model_version(store.name, duplicate.version)
        expected_aliases[f"version-{event.version}"] = str(registered.version)
    if champion := log.get_champion():
        expected_aliases[CHAMPION_ALIAS] = expected_aliases[f"version-{champion.version}"]

    aliases = store.client.get_registered_model(store.name).aliases
    for alias, number in expected_aliases.items():
        if str(aliases.get(alias)) != number:
            store.client.set_registered_model_alias(store.name, alias, number)


def _select_matches(
    registered_versions: list[RegisteredVersion], model: ModelVersion
) -> list[RegisteredVersion]:
    return [
        registered
        for registered in registered_versions
        if registered.run_id == model.mlflow_run_id
        or registered.tags.get(EVALUATION_TAG) == model.identity
    ]


def _register_version(store: MlflowStore, decision: PromotionEvent, model: ModelVersion) -> None:
    run = find_run(store, model.identity)
    if not run:
        run = log_run(store, build_version_record(model))
    decision_tags = {"decision": decision.action, "reason": decision.why}
    for key, value in decision_tags.items():
        store.client.set_tag(run.run_id, key, value)
    fields = model.model_dump(mode="json")
    tags = {key: str(fields[key]) for key in ("date", "parent", "code_version", "data_digest")}
    tags["comparisons"] = json.dumps(fields["comparisons"])
    tags[EVALUATION_TAG] = model.identity
    if model.baseline:
        tags["baseline"] = model.baseline
    store.client.create_model_version(
        store.name,
        run.model_uri,
        run.run_id,
        tags=decision_tags | tags,
        model_id=run.model_uri.removeprefix("models:/"),  # a server refuses a source without it
    )
