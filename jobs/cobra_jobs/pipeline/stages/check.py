"""Raw events -> clean `events` of the valid days, `rejected` rows, and the catalogue's history."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from upath import UPath

from cobra_jobs.pipeline.code_digests import compute_module_digest
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.raw_log import MAX_TABLES, read_raw_events
from cobra_jobs.pipeline.stages.check_catalogue import update_catalogue_history
from cobra_jobs.workspace.digests import compute_catalogue_columns_digest, compute_digest
from cobra_jobs.workspace.ledger import StageResult, get_relative_path
from cobra_jobs.workspace.outputs import CheckOutput, DayMessages, IngestOutput
from cobra_jobs.workspace.records import find_accepted
from cobra_jobs.workspace.run_results import DATA_DOCS_DIRECTORY
from feature_store import schemas
from feature_store.checks.custom import run_custom_expectations
from feature_store.checks.days import validate_days
from feature_store.checks.files import validate_files
from feature_store.errors import DataError
from feature_store.sources.events import reapply_settings
from feature_store.storage.spark_tables import read_table, write_table
from feature_store.summaries import DaySummary
from feature_store.transforms.aggregates import get_day_label, summarize_days
from feature_store.transforms.cleaning import has_status, select_clean_events, select_rejected_rows

SUMMARIES_FILE = "days.json"  # each day's summary, under a digest of the day's files
SUMMARIES = TypeAdapter(dict[str, DaySummary])
NO_ROWS_DIGEST = ""  # of a day whose only file is unreadable


def run_stage(context: RunContext, output_directory: UPath) -> CheckOutput:
    """Execute `check`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        The result of each day's checks, and where its clean events are.
    """
    config = context.config
    ingest = context.results[IngestOutput].output
    pages = output_directory / DATA_DOCS_DIRECTORY
    settings_digest = compute_digest(
        (compute_module_digest(__name__), ingest.reader_digest, config.checks.events)
    )
    previous = context.workspace.ledger.find_latest(
        CheckOutput, lambda check: check.settings_digest == settings_digest
    )
    raw_events = read_raw_events(context.spark, context.workspace.root, ingest.files)
    if config.items.exclude and any(file.retained for file in ingest.files):
        raw_events = reapply_settings(raw_events, config.items.exclude)

    present_files = [file.summarize() for file in ingest.files if not file.retained]
    file_failures = validate_files(
        present_files, raw_events, config.checks, config.is_daily, pages / "files.html"
    )
    catalogue = update_catalogue_history(context, output_directory)
    items = None
    if config.items.path:
        catalogue_path = context.workspace.root / catalogue.directory / "catalogue"
        items = read_table(context.spark, catalogue_path)
    summaries = _summarize_days(context, raw_events, items, previous, output_directory)
    days = [summary for summary in summaries if summary.label != schemas.NO_DAY]
    if not days:
        raise DataError("No row has a time that can be read. Check events.time and events.where.")
    day_digests = dict.fromkeys(file_failures, NO_ROWS_DIGEST)
    day_digests |= {day.label: day.digest for day in days}

    accepted_days = find_accepted(context.workspace, day_digests)
    validation = validate_days(days, config.checks, accepted_days, pages / "days.html")
    custom_failures = _run_custom_expectations(context, raw_events, day_digests, previous)
    refused_days = {}
    for day in sorted(day_digests.keys() - accepted_days.keys()):
        sources = (file_failures, validation.failures, custom_failures)
        if reasons := [reason for failures in sources for reason in failures.get(day, [])]:
            refused_days[day] = reasons

    valid_days = {day.label: day.digest for day in days if day.label not in refused_days}
    day_directories = _write_clean_events(
        context, raw_events, valid_days, previous, output_directory
    )
    row_counts = _count_rows(summaries)
    if row_counts["rejected"]:
        path = output_directory / "rejected"
        write_table(select_rejected_rows(raw_events), path)
        context.display.log_message(f"{row_counts['rejected']:,} rows cannot be read: see {path}")
    return CheckOutput(
        settings_digest=settings_digest,
        catalogue_columns_digest=compute_catalogue_columns_digest(config),
        catalogue_snapshots=catalogue.snapshots,
        catalogue_directory=catalogue.directory,
        row_counts=row_counts,
        day_digests=day_digests,
        day_directories=day_directories,
        refused_days=refused_days,
        warnings=validation.warnings,
        accepted_days=accepted_days,
        custom_failures=custom_failures,
    )


def _summarize_days(
    context: RunContext,
    raw_events: DataFrame,
    items: DataFrame | None,
    previous: StageResult[CheckOutput] | None,
    output_directory: UPath,
) -> list[DaySummary]:
    """A day that passed its checks, and whose files are the same, is not read again."""
    is_daily = context.config.is_daily
    versions_by_label = defaultdict(list)
    for file in context.results[IngestOutput].output.files:
        for day in file.days:
            versions_by_label[day if is_daily else schemas.WHOLE_LOG].append(file.version)
    keys = {label: compute_digest((label, files)) for label, files in versions_by_label.items()}

    summaries = {}
    if previous and is_daily:
        passed_days = previous.output.day_directories.keys() - previous.output.accepted_days.keys()
        cached = SUMMARIES.validate_json((previous.directory / SUMMARIES_FILE).read_bytes())
        for label in passed_days & keys.keys():
            if keys[label] in cached:
                summaries[label] = cached[keys[label]]
    if changed_labels := sorted(keys.keys() - summaries.keys()):
        changed_events = raw_events.where(get_day_label(is_daily).isin(changed_labels))
        for summary in summarize_days(changed_events, items, is_daily):
            summaries[summary.label] = summary
    by_key = {keys[label]: summary for label, summary in summaries.items()}
    (output_directory / SUMMARIES_FILE).write_bytes(SUMMARIES.dump_json(by_key))
    return [summaries[label] for label in sorted(summaries)]


def _run_custom_expectations(
    context: RunContext,
    raw_events: DataFrame,
    day_digests: Mapping[str, str],
    previous: StageResult[CheckOutput] | None,
) -> DayMessages:
    """They run on each day that is new or has changed."""
    checks = context.config.checks
    if not checks.events:
        return {}
    extras = F.col(schemas.EXTRAS)
    columns = [extras[name].alias(name) for name in checks.event_columns]
    events = raw_events.where(has_status(schemas.KEPT))
    for name in checks.event_columns:  # a retained file may have been read without the column
        events = events.where(F.map_contains_key(extras, name))

    failures = {}
    for day, digest in day_digests.items():
        if previous and previous.output.day_digests.get(day) == digest:
            failures[day] = previous.output.custom_failures[day]
            continue
        day_events = events.where(get_day_label(context.config.is_daily) == day).select(*columns)
        failures[day] = []
        if not day_events.isEmpty():
            failures[day] = run_custom_expectations(day_events, checks.events, "events")
    return failures


def _write_clean_events(
    context: RunContext,
    raw_events: DataFrame,
    valid_days: Mapping[str, str],
    previous: StageResult[CheckOutput] | None,
    output_directory: UPath,
) -> dict[str, str]:
    """Write the days that no earlier attempt holds, and return the directory of every day."""
    directories = {}
    if previous:
        for day, digest in previous.output.valid_days.items():
            if valid_days.get(day) == digest:
                directories[day] = previous.output.day_directories[day]
    if len(set(directories.values())) >= MAX_TABLES:
        directories = {}
    if new_days := sorted(valid_days.keys() - directories.keys()):
        is_daily = context.config.is_daily
        events = select_clean_events(raw_events.where(get_day_label(is_daily).isin(new_days)))
        write_table(events, output_directory / "events", partition_by_day=is_daily)
        directories |= dict.fromkeys(new_days, get_relative_path(output_directory))
    return directories


def _count_rows(summaries: Sequence[DaySummary]) -> dict[str, int]:
    return {
        "read": sum(day.row_count for day in summaries),
        "kept": sum(day.kept_count for day in summaries),
        "filtered": sum(day.filtered_count for day in summaries),
        "anonymous": sum(day.anonymous_count for day in summaries),
        "duplicates": sum(day.duplicate_count for day in summaries),
        "rejected": sum(day.rejected_count for day in summaries),
        "unknown_items": sum(day.unknown_item_count for day in summaries),
    }
