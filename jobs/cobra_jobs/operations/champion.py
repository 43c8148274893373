"""Manual changes to the champion: rollback, approval and pinning."""

import uuid
from typing import Literal

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.pipeline.republishing import republish_champion
from cobra_jobs.registry.mlflow_mirror import mirror_promotion_log
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.registry.promotion_log import (
    CHAMPION_CHANGING_ACTIONS,
    ModelVersion,
    PromotionEvent,
    PromotionLog,
    append_event,
    list_loadable_versions,
)
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.leases import hold_lease
from cobra_jobs.workspace.records import get_current_user
from cobra_model.model import Model

type ManualAction = Literal["rollback", "approve", "pin", "unpin"]


def apply_action(
    config: Config, action: ManualAction, version: int | None, reason: str
) -> PromotionEvent:
    """Record an action, then update the published table, and last MLflow, which may be down.

    Args:
        config: The project's config.
        action: What to do.
        version: The version to roll back to or approve, or `None` for the default.
        reason: Why, for the record.

    Returns:
        The recorded event.
    """
    workspace = Workspace(config.workspace)

    def decide(log: PromotionLog) -> PromotionEvent:
        chosen_version = choose_version(log, action, version)
        if action in CHAMPION_CHANGING_ACTIONS:
            if chosen_version not in list_loadable_versions(workspace, log):
                raise JobError(f"Version {chosen_version} is past its retention, and was deleted.")
            # A damaged model must not become the champion.
            Model.load(workspace.root / log.versions[chosen_version].model_directory)
        return PromotionEvent(
            action=action, version=chosen_version, who=get_current_user(), why=reason
        )

    with hold_lease(workspace):
        event = append_event(workspace, uuid.uuid4().hex, decide)
        if action in CHAMPION_CHANGING_ACTIONS:
            _propagate_change(config, event)
    return event


def choose_version(log: PromotionLog, action: ManualAction, version: int | None) -> int:
    """Validate an action, and find the version that it applies to.

    Args:
        log: The promotion log.
        action: What to do.
        version: The version that was named, if any.

    Returns:
        The version to record.

    Raises:
        JobError: If the action is not possible in the log's state.
    """
    if version is not None and version not in log.versions:
        raise JobError(f"There is no version {version}. `cobra status` lists them.")
    champion = log.get_champion()
    if champion and version == champion.version:
        raise JobError(f"Version {version} is the champion already.")
    match action:
        case "rollback":
            return version or _find_previous_champion(log)
        case "approve":
            if log.active_pin:
                who = log.active_pin.who
                raise JobError(f"{who} has pinned the champion. Run `cobra unpin` first.")
            return version or _find_pending_version(log)
        case "unpin" if not log.active_pin:
            raise JobError("The champion is not pinned.")
    if not champion:
        raise JobError("There is no champion yet. `cobra run` trains one.")
    return champion.version


def _find_previous_champion(log: PromotionLog) -> int:
    champions = log.list_champions()
    if len(champions) < 2:
        raise JobError("There is no earlier champion. Name a version with --to.")
    return champions[-2].version


def _find_pending_version(log: PromotionLog) -> int:
    """The newest held model. If no model is the champion, a refused one may be approved too."""

    def get_order(model: ModelVersion) -> tuple[str, int]:
        return str(model.date), model.version

    champion = log.get_champion()
    revoked = log.get_revoked_versions()
    models = [model for model in log.versions.values() if model.version not in revoked]
    pending = [model for model in models if model.passed]
    if champion and champion.baseline:
        models = [model for model in models if not model.baseline]
        pending = [model for model in models if model.passed] or models
    elif champion:
        pending = [model for model in pending if get_order(model) > get_order(champion)]
    else:
        pending = pending or models
    if not pending:
        raise JobError("No version waits for approval. Name a refused one with --version.")
    return max(pending, key=get_order).version


def _propagate_change(config: Config, event: PromotionEvent) -> None:
    try:
        try:
            republish_champion(config)
        finally:
            mirror_promotion_log(MlflowStore(config))
    except Exception as error:
        error.add_note(
            f"The {event.action} of version {event.version} is recorded, so do not repeat it: "
            "`cobra republish` finishes it."
        )
        raise
