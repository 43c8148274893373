"""The promotion log, which defines the model versions and the champion."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from cobra_jobs.registry.comparison import Comparison
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.migrations import migrate_promotion_entries
from cobra_jobs.workspace.outputs import StageOutput

type Action = Literal["promote", "refuse", "hold", "approve", "rollback", "pin", "unpin"]
type MetricEstimates = dict[str, dict[str, tuple[float, float]]]  # by group and metric: mean, ±

CHAMPION_CHANGING_ACTIONS = ("promote", "approve", "rollback")


class ModelVersion(BaseModel):
    """An evaluated model: its provenance, and its scores on its test day.

    The aliases are the stored keys, which `cobra status --json` also prints.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    version: int
    date: dt.date | None
    parent: int | None  # the version that training started from
    model_directory: str = Field(alias="model_folder")  # relative to the workspace
    index_directory: str = Field(alias="index_folder")
    evaluation_directory: str = Field(alias="evaluation_folder")
    split_key: str = Field(alias="cases")
    mlflow_run_id: str  # in the MLflow store that was in use then; empty for a baseline
    code_version: str
    data_digest: str
    training_config_digest: str = Field(alias="recipe")
    config: dict[str, Any]
    champion_version: int | None = Field(alias="rival")  # the champion that it was compared with
    comparisons: dict[str, Comparison]
    estimates: dict[str, MetricEstimates] = Field(alias="figures")  # its own, and the champion's
    valid_today: bool = Field(alias="sound_today")
    passed: bool
    baseline: str | None = None  # if set, this baseline of the model ranks, and not its network

    @property
    def identity(self) -> str:
        """What the version is known by in any MLflow store."""
        if self.baseline:
            return f"{self.evaluation_directory}#{self.baseline}"
        return self.evaluation_directory


class PromotionEvent(BaseModel):
    """One row of the log: a decision of the gate or of a person."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    action: Action
    version: int
    who: str
    why: str
    model: ModelVersion | None = Field(None, alias="candidate")  # on the gate's rows
    written: dt.datetime | None = Field(None, exclude=True)
    key: str = Field("", exclude=True)


@dataclass(frozen=True)
class PromotionLog:
    """The events of a workspace, oldest first, and the state that follows from them."""

    events: list[PromotionEvent]

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Self:
        """Read the log.

        Args:
            workspace: The workspace.

        Returns:
            The log as it is now.
        """
        entries = migrate_promotion_entries(workspace.promotions.read_entries())
        return cls([PromotionEvent.model_validate(entry) for entry in entries])

    def truncate_at(self, time: dt.datetime) -> PromotionLog:
        """Return the log as it was at a time.

        Args:
            time: A time with a time zone.

        Returns:
            The events written up to then.
        """
        events = [event for event in self.events if event.written and event.written <= time]
        return PromotionLog(events)

    @cached_property
    def versions(self) -> dict[int, ModelVersion]:
        """Every evaluated model, by version."""
        return {event.version: event.model for event in self.events if event.model}

    @property
    def active_pin(self) -> PromotionEvent | None:
        """The event that pinned the champion, unless it has been unpinned."""
        events = [event for event in self.events if event.action in ("pin", "unpin")]
        if events and events[-1].action == "pin":
            return events[-1]
        return None

    def find_decision(self, evaluation_key: str) -> PromotionEvent | None:
        """Find the gate's decision on an evaluation.

        Args:
            evaluation_key: The ledger key of the `evaluate` result.

        Returns:
            The decision, or `None` if the gate has not run.
        """
        return next((event for event in self.events if event.key == evaluation_key), None)

    def get_daily_decisions(self) -> dict[dt.date, PromotionEvent]:
        """Return the gate's decision on the latest model of each test day, in order of days."""
        decisions = {}
        for event in self.events:
            if event.model and event.model.date and not event.model.baseline:
                decisions[event.model.date] = event
        return dict(sorted(decisions.items()))

    def list_champions(self) -> list[ModelVersion]:
        """Return the champions, oldest first, without those that were rolled back."""
        succession, _ = self._replay_events()
        return [self.versions[version] for version in succession]

    def get_champion(self, as_of: dt.date | None = None) -> ModelVersion | None:
        """Return the latest champion.

        Args:
            as_of: If given, champions with a later test day are ignored.

        Returns:
            The champion, or `None`.
        """
        for champion in reversed(self.list_champions()):
            if not as_of or not champion.date or champion.date <= as_of:
                return champion
        return None

    def get_revoked_versions(self) -> set[int]:
        """Return the versions that were rolled back, and all that were trained from them."""
        succession, revoked = self._replay_events()
        for model in self.versions.values():
            if model.parent in revoked and model.version not in succession:
                revoked.add(model.version)
        return revoked

    def _replay_events(self) -> tuple[list[int], set[int]]:
        succession: list[int] = []
        rolled_back: set[int] = set()
        for event in self.events:
            if event.action == "rollback":
                # A rollback to a former champion undoes all later ones. To any other version, it
                # undoes only the current champion.
                index = succession.index(event.version) if event.version in succession else -1
                rolled_back.update(succession[index:])
                del succession[index:]
            if event.action in CHAMPION_CHANGING_ACTIONS:
                succession.append(event.version)
                rolled_back.discard(event.version)
        return succession, rolled_back


def get_fallback_key(evaluation_key: str) -> str:
    """Return the key of the decision on a refused model's baseline.

    Args:
        evaluation_key: The ledger key of the model's `evaluate` result.

    Returns:
        A key for `append_event` and `find_decision`.
    """
    return f"{evaluation_key} baseline"


def append_event(
    workspace: Workspace, key: str, decide: Callable[[PromotionLog], PromotionEvent]
) -> PromotionEvent:
    """Append an event with compare-and-set.

    Args:
        workspace: The workspace.
        key: An idempotency key. If the log has it, nothing is appended.
        decide: Makes the event from the log. It is called again if another event commits first.

    Returns:
        The event that the log holds under `key`.
    """

    def build_entry() -> dict[str, Any]:
        return decide(PromotionLog.from_workspace(workspace)).model_dump(mode="json")

    return PromotionEvent.model_validate(workspace.promotions.append_once(key, build_entry))


def list_loadable_versions(workspace: Workspace, log: PromotionLog) -> dict[int, ModelVersion]:
    """List the versions whose files are within their retention.

    Args:
        workspace: The workspace.
        log: Its promotion log.

    Returns:
        The models by version, oldest first.
    """
    directories = {result.relative_path for result in workspace.ledger.list_results(StageOutput)}
    return {
        version: model
        for version, model in log.versions.items()
        if {model.model_directory, model.index_directory} <= directories
    }
