"""Removes retained events, whose source files are gone, from the log."""

import datetime as dt
import uuid
from pathlib import PurePath

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.pipeline.runner import run_until
from cobra_jobs.workspace.event_files import EventFile
from cobra_jobs.workspace.outputs import IngestOutput
from cobra_jobs.workspace.records import Removal, RemovedRows, get_current_user


def drop_events(
    config: Config,
    first_day: dt.date | None,
    last_day: dt.date | None,
    file_pattern: str | None,
    reason: str,
) -> Removal:
    """Record a removal, which the next `ingest` applies.

    Args:
        config: The project's config.
        first_day: The first day to remove, or `None` for no lower bound.
        last_day: The last day to remove, or `None` for no upper bound.
        file_pattern: A file name or glob, or `None` for all files.
        reason: Why, for the record.

    Returns:
        The removal. It covers only rows whose file version is gone from the source.

    Raises:
        JobError: If no such row matches.
    """
    context = RunContext(Plan.from_sources(config))
    run_until(context, IngestOutput.stage)  # so that files deleted since the last run count

    removed_rows = []
    row_count = 0
    present_paths = []
    for file in context.results[IngestOutput].output.files:
        if file_pattern and not PurePath(file.path).match(file_pattern):
            continue
        days = _select_days(file, first_day, last_day)
        if days and file.retained:
            removed_rows.append(
                RemovedRows(path=file.path, fingerprint=file.fingerprint, days=days)
            )
            row_count += sum(file.days[day].row_count for day in days)
        elif days:
            present_paths.append(file.path)
    if present_paths and not removed_rows:
        raise JobError(
            f"Those rows are still at the source, in {present_paths[0]}, and would be read again. "
            "Delete or correct the file first."
        )
    if not removed_rows:
        raise JobError("No stored row matches those days and files. `cobra status` lists the days.")
    for path in present_paths:
        context.display.log_message(f"The rows of {path} stay, because it is still at the source.")

    removal = Removal(files=removed_rows, row_count=row_count, who=get_current_user(), why=reason)
    context.workspace.removals.append_once(uuid.uuid4().hex, removal.model_dump)
    return removal


def _select_days(file: EventFile, first_day: dt.date | None, last_day: dt.date | None) -> list[str]:
    if not first_day and not last_day:
        return list(file.days)
    first = str(first_day or dt.date.min)
    last = str(last_day or dt.date.max)
    return [day for day in file.dates if first <= day <= last]
