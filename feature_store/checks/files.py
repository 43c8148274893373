"""Checks that event files could be read. An unreadable row has no day, but its file may."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from upath import UPath

from feature_store import schemas
from feature_store.checks.rules import MessagesByDay, Rule, evaluate_rules
from feature_store.errors import DataError
from feature_store.settings import CheckSettings
from feature_store.summaries import FileSummary
from feature_store.transforms.cleaning import select_rejected_rows

RULE_NAME = "readable"
SAMPLE_ROW_COUNT = 3
MAX_SAMPLE_LENGTH = 300


def validate_files(
    files: Sequence[FileSummary],
    raw_events: DataFrame,
    settings: CheckSettings,
    daily: bool,
    page_path: UPath,
) -> MessagesByDay:
    """Find the files that are damaged or have too many rejected rows.

    Args:
        files: A summary of each event file.
        raw_events: The rows of the files, from which samples are shown.
        settings: The `checks` section.
        daily: Whether the split is daily.
        page_path: The Data Docs page to write.

    Returns:
        The failures, by the date in the failed file's path.

    Raises:
        DataError: Every file failed, or a failure cannot be confined to one day. Sample rows are
            attached as notes.
    """
    rule = Rule(
        RULE_NAME,
        description="the share of unreadable rows",
        remedy="Check the file.",
        max_value=settings.max_rejected,
    )
    file_by_path = {file.path: file for file in files}
    metrics = {file.path: {RULE_NAME: file.unreadable_share} for file in files}
    violations = evaluate_rules(metrics, [rule], page_path)

    failures: MessagesByDay = {}
    for violation in violations:
        file = file_by_path[violation.subject]
        message = _describe_failure(file, settings)
        if not daily or file.day is None or len(violations) == len(files):
            raise _build_error(message, raw_events.where(F.col(schemas.FILE) == file.path))
        failures.setdefault(str(file.day), []).append(message)
    return failures


def _describe_failure(file: FileSummary, settings: CheckSettings) -> str:
    if file.error_message:
        return f"{RULE_NAME}: {file.error_message}"
    return (
        f"{RULE_NAME}: {file.rejected_count:,} of {file.row_count:,} rows cannot be read in "
        f"{file.path}, expected at most {settings.max_rejected:.0%} (checks.max_rejected). "
        f"The most frequent reason: {file.rejection_reason}."
    )


def _build_error(message: str, file_rows: DataFrame) -> DataError:
    error = DataError(f"The event files failed the check {message}")
    for row in select_rejected_rows(file_rows).head(SAMPLE_ROW_COUNT):
        error.add_note(f"For example: {row[schemas.SOURCE_ROW][:MAX_SAMPLE_LENGTH]!r}")
    return error
