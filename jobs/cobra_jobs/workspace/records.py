"""What people have decided about the data: waivers, removals and erasures."""

import datetime as dt
import getpass
import os
from collections.abc import Mapping

from pydantic import BaseModel, Field

from cobra_jobs.workspace.layout import Workspace

CATALOGUE_SUBJECT = "the catalogue"


class Waiver(BaseModel):
    """The acceptance of data that failed a check. It holds while the data's digest is the same."""

    subject: str  # a day, `WHOLE_LOG` or `CATALOGUE_SUBJECT`
    digest: str
    who: str
    why: str


class RemovedRows(BaseModel):
    """Days of one version of an event file."""

    path: str
    fingerprint: str
    days: list[str]


class Removal(BaseModel):
    """One `cobra drop` command."""

    files: list[RemovedRows]
    row_count: int
    who: str
    why: str
    written: dt.datetime | None = Field(None, exclude=True)

    @property
    def days(self) -> list[str]:
        """The days from which rows were removed, in ascending order."""
        return sorted({day for file in self.files for day in file.days})


class Erasure(BaseModel):
    """The start or the end of one `cobra erase` command."""

    hashed_ids: list[str]
    unmatched_ids: list[str] = []  # the hashed ids that no stored row had
    who: str
    done: bool = False


def get_current_user() -> str:
    """Return the name under which a decision is recorded."""
    return os.environ.get("COBRA_USER") or getpass.getuser()


def list_waivers(workspace: Workspace) -> list[Waiver]:
    """List a workspace's waivers.

    Args:
        workspace: The workspace.

    Returns:
        The waivers, oldest first.
    """
    return [Waiver.model_validate(entry) for entry in workspace.waivers.read_entries()]


def find_accepted(workspace: Workspace, digests: Mapping[str, str]) -> dict[str, str]:
    """Find the data that is covered by a waiver.

    Args:
        workspace: The workspace.
        digests: The current digest of each subject.

    Returns:
        For each accepted subject, who accepted it and why.
    """
    return {
        waiver.subject: f"{waiver.who}: {waiver.why}"
        for waiver in list_waivers(workspace)
        if digests.get(waiver.subject) == waiver.digest
    }


def list_removals(workspace: Workspace) -> list[Removal]:
    """List a workspace's removals.

    Args:
        workspace: The workspace.

    Returns:
        The removals, oldest first.
    """
    return [Removal.model_validate(entry) for entry in workspace.removals.read_entries()]


def list_erasures(workspace: Workspace) -> list[Erasure]:
    """List a workspace's erasures.

    Args:
        workspace: The workspace.

    Returns:
        The erasures, oldest first.
    """
    return [Erasure.model_validate(entry) for entry in workspace.erasures.read_entries()]


def list_erased_ids(workspace: Workspace) -> list[str]:
    """List the users whose rows must never be stored.

    Args:
        workspace: The workspace.

    Returns:
        Their hashed ids, sorted.
    """
    return sorted({hashed for erasure in list_erasures(workspace) for hashed in erasure.hashed_ids})
