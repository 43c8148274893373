"""Chooses a run's test day from what `check` recorded, or explains why there is none."""

import datetime as dt
from collections.abc import Callable

import pyarrow.compute as pc

from cobra_jobs.errors import SAMPLE_PREFIX
from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import CheckOutput, IngestOutput
from feature_store import schemas
from feature_store.errors import DataError
from feature_store.storage.arrow_tables import open_dataset

MAX_SAMPLE_ROWS = 3
MAX_SAMPLE_LENGTH = 300  # characters
MAX_OUTLIER_DAYS = 3


def choose_test_day(
    plan: Plan, ingest: IngestOutput, check: CheckOutput, log: Callable[[str], None]
) -> dt.date | None:
    """Choose the requested day, or the last finished one that passed its checks.

    Args:
        plan: The run's plan.
        ingest: The raw log, from which a refusal takes sample rows.
        check: The result of each day's checks.
        log: Receives the day's warnings, and the refused days that affect the run.

    Returns:
        The test day, or `None` under leave-one-out.

    Raises:
        DataError: If that day was refused or has no events.
    """
    refused_days = check.refused_days
    finished_days = [day for day in check.valid_days if day <= str(plan.last_finished_day)]
    if not plan.config.is_daily:
        day = schemas.WHOLE_LOG
    elif plan.date:
        day = str(plan.date)
    else:
        day = max(finished_days or refused_days, default="")
    if day in refused_days:
        raise _build_refusal(plan, ingest, day, refused_days[day])
    if not plan.config.is_daily:
        for warning in check.warnings.get(day, []):
            log(f"Warning: {warning}")
        return None

    outlier_days = [
        other for other, reasons in refused_days.items() if reasons[0].startswith("time_unit")
    ]
    outlier_days = outlier_days[:MAX_OUTLIER_DAYS]
    if day not in check.valid_days:
        message = f"There are no events on {day or 'any finished day'}. "
        if finished_days:
            message += f"The log's days run from {finished_days[0]} to {finished_days[-1]}. "
        message += "Deliver its logs and run again, choose another --date, or list it under "
        message += "events.closed."
        for other in outlier_days:
            message += f"\nRows dated {other} failed the check {refused_days[other][0]}"
        raise DataError(message)

    date = dt.date.fromisoformat(day)
    first_day = str(date - dt.timedelta(plan.config.split.window_days))
    last_day = str(plan.date or plan.last_finished_day)
    for other, reasons in refused_days.items():
        if first_day <= other <= last_day or other in outlier_days:
            log(f"{'Skipped' if other > day else 'Excluded'} {other}. {reasons[0]}")
    for warning in check.warnings.get(day, []):
        log(f"Warning for {day}. {warning}")
    return date


def _build_refusal(plan: Plan, ingest: IngestOutput, day: str, reasons: list[str]) -> DataError:
    date_option = f"--date {day} " if plan.config.is_daily else ""
    remedy = (
        "Correct the files or the config and run again, or keep the data as it is with "
        f"`cobra accept CONFIG {date_option}--why REASON`."
    )
    error = DataError("\n".join([f"{day.capitalize()} failed its checks:", *reasons, remedy]))
    # A note is shown, but never stored or sent in an alert.
    if samples := _read_sample_rows(plan, ingest, day, reasons[0]):
        error.add_note("\n  ".join([SAMPLE_PREFIX, *samples]))
    return error


def _read_sample_rows(plan: Plan, ingest: IngestOutput, day: str, reason: str) -> list[str]:
    is_daily = plan.config.is_daily
    if reason.startswith(("readable", "rejected")):
        condition = pc.field(schemas.STATUS) == schemas.REJECTED
        columns = [schemas.REASON, schemas.SOURCE_ROW]
    else:
        condition = pc.scalar(True)
        if is_daily:
            condition = pc.field(schemas.DAY) == dt.date.fromisoformat(day)
        columns = [schemas.USER, schemas.ITEM, schemas.TIME, schemas.STATUS]

    root = Workspace(plan.config.workspace).root
    samples = []
    for file in ingest.files:
        has_day = not is_daily or day == file.named_day or day in file.days
        if not file.table or not has_day:
            continue
        is_in_file = pc.field(schemas.FILE) == file.table_key
        dataset = open_dataset(root / file.table)
        for row in dataset.head(MAX_SAMPLE_ROWS, columns, condition & is_in_file).to_pylist():
            text = " | ".join(map(str, row.values()))
            samples.append(f"{text[:MAX_SAMPLE_LENGTH]!r} in {file.path}")
        if len(samples) >= MAX_SAMPLE_ROWS:
            break
    return samples[:MAX_SAMPLE_ROWS]
