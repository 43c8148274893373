"""A/B tests of a challenger against the champion: their arms, and each user's exposure."""

import datetime as dt
import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
from deltalake import write_deltalake
from pydantic import BaseModel, Field

from cobra_jobs.errors import JobError
from cobra_jobs.registry.promotion_log import PromotionLog, list_loadable_versions
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.leases import hold_lease
from cobra_jobs.workspace.records import list_erased_ids
from feature_store import schemas
from feature_store.ids import hash_id
from feature_store.storage.arrow_tables import open_or_create_table

CONTROL = "control"
CHALLENGER = "challenger"


class Arm(BaseModel):
    """A model version, with optional overrides of BeamFusion's parameters."""

    version: int
    tau: float | None = None
    psi: float | None = None


class Experiment(BaseModel):
    """An A/B test. Its arms stay fixed, whatever is promoted while it runs."""

    name: str
    share: float  # the challenger's fraction of users
    arms: dict[str, Arm]
    started: dt.datetime | None = Field(None, validation_alias="written", exclude=True)
    stopped: dt.datetime | None = Field(None, exclude=True)

    def assign_arm(self, user_id: str) -> str:
        """Assign a user to an arm, identically on every server and independently for each test.

        Args:
            user_id: The user's id.

        Returns:
            `CONTROL` or `CHALLENGER`.
        """
        digest = hashlib.sha256(f"{self.name}\0{user_id}".encode()).digest()
        return CHALLENGER if int.from_bytes(digest[:8]) < self.share * 2**64 else CONTROL


class Exposure(NamedTuple):
    """A user who was served by an arm."""

    experiment: str
    user_id: str
    arm: str


def list_experiments(workspace: Workspace) -> dict[str, Experiment]:
    """List a workspace's experiments.

    Args:
        workspace: The workspace.

    Returns:
        The experiments by name, oldest first.
    """
    experiments: dict[str, Experiment] = {}
    for entry in workspace.experiments.read_entries():
        if "stops" in entry:
            experiments[entry["stops"]].stopped = entry["written"]
        else:
            experiments[entry["name"]] = Experiment.model_validate(entry)
    return experiments


def find_running_experiment(workspace: Workspace) -> Experiment | None:
    """Find the experiment that has not been stopped.

    Args:
        workspace: The workspace.

    Returns:
        The experiment, or `None`.
    """
    for experiment in list_experiments(workspace).values():
        if not experiment.stopped:
            return experiment
    return None


def start_experiment(
    workspace: Workspace,
    name: str,
    share: float,
    version: int | None,
    tau: float | None,
    psi: float | None,
) -> Experiment:
    """Start an experiment whose control is the current champion.

    Args:
        workspace: The workspace.
        name: A name that no earlier experiment has.
        share: The challenger's fraction of users.
        version: The challenger's model version, or `None` for the champion's.
        tau: The challenger's τ, or `None` for its model's.
        psi: The challenger's ψ, or `None` for its model's.

    Returns:
        The experiment.
    """
    log = PromotionLog.from_workspace(workspace)
    champion = log.get_champion()
    if not champion:
        raise JobError("There is no champion to test against. `cobra run` trains one.")
    challenger = Arm(version=version or champion.version, tau=tau, psi=psi)
    usable_versions = list_loadable_versions(workspace, log).keys() - log.get_revoked_versions()
    if challenger.version not in usable_versions:
        raise JobError(f"Version {version} does not exist, was deleted, or was rolled back.")
    if name in list_experiments(workspace):
        raise JobError(f"There has already been an experiment '{name}'. Choose another name.")
    arms = {CONTROL: Arm(version=champion.version), CHALLENGER: challenger}

    def build_entry() -> dict[str, Any]:
        if running := find_running_experiment(workspace):
            raise JobError(f"'{running.name}' is still running. End it with --stop.")
        return Experiment(name=name, share=share, arms=arms).model_dump()

    entry = workspace.experiments.append_once(f"start {name}", build_entry)
    return Experiment.model_validate(entry)


def stop_experiment(workspace: Workspace) -> None:
    """Stop the running experiment.

    Args:
        workspace: The workspace.
    """
    running = find_running_experiment(workspace)
    if not running:
        raise JobError("No experiment is running.")
    workspace.experiments.append_once(f"stop {running.name}", lambda: {"stops": running.name})


def log_exposures(workspace: Workspace, times: Mapping[Exposure, dt.datetime]) -> None:
    """Append exposures to their table, except those of erased users.

    Args:
        workspace: The workspace.
        times: The time of each exposure.
    """
    with hold_lease(workspace):
        erased_ids = set(list_erased_ids(workspace))
        rows = [
            exposure._asdict() | {schemas.TIME: time}
            for exposure, time in times.items()
            if hash_id(exposure.user_id) not in erased_ids
        ]
        table = open_or_create_table(workspace.exposures, schemas.EXPOSURES)
        write_deltalake(table, pa.Table.from_pylist(rows, schemas.EXPOSURES), mode="append")
