"""Accepts data that failed a check, as it is."""

import datetime as dt

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.workspace.layout import Workspace, find_latest_check
from cobra_jobs.workspace.outputs import IngestOutput
from cobra_jobs.workspace.records import CATALOGUE_SUBJECT, Waiver, get_current_user
from feature_store.schemas import WHOLE_LOG


def accept_data(config: Config, day: dt.date | None, catalogue: bool, reason: str) -> Waiver:
    """Record a waiver for the data as it was last read. A new delivery is checked again.

    Args:
        config: The project's config.
        day: A refused day, or `None` for the whole log of leave-one-out.
        catalogue: Whether to accept the catalogue's size instead.
        reason: Why, for the record.

    Returns:
        The waiver.
    """
    workspace = Workspace(config.workspace)
    ingest = workspace.ledger.find_latest(IngestOutput)
    check = find_latest_check(config)
    subject = CATALOGUE_SUBJECT if catalogue else str(day or WHOLE_LOG)
    if catalogue and ingest:
        digest = ingest.output.catalogue.digest
    elif check and subject in check.output.refused_days:
        digest = check.output.day_digests[subject]
    else:
        raise JobError(f"{subject.capitalize()} has not been refused. See `cobra status`.")
    waiver = Waiver(subject=subject, digest=digest, who=get_current_user(), why=reason)
    workspace.waivers.append_once(f"{subject} {digest}", waiver.model_dump)
    return waiver
