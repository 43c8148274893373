"""New and changed source files -> raw `events`, each row with its status, and the `catalogue`.

Rows of files that are gone stay in the log. They are copied to `converted` when the settings or
the code that read them have changed. All rows are copied to `merged` when there are many tables.
"""

from collections.abc import Sequence

from upath import UPath

from cobra_jobs.pipeline.code_digests import compute_module_digest
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.raw_log import MAX_TABLES, locate_rows, read_raw_events
from cobra_jobs.workspace.digests import compute_digest
from cobra_jobs.workspace.event_files import EventFile, remove_replaced_days
from cobra_jobs.workspace.ledger import get_relative_path
from cobra_jobs.workspace.outputs import IngestOutput
from cobra_jobs.workspace.records import Removal, list_waivers
from feature_store.errors import DataError
from feature_store.sources.events import build_raw_events, erase_users, reapply_settings
from feature_store.sources.files import SourceFile
from feature_store.sources.inspection import inspect_file
from feature_store.sources.items import build_catalogue
from feature_store.sources.reading import read_files, translate_spark_errors
from feature_store.storage.spark_tables import read_table, write_table
from feature_store.summaries import CatalogueSummary
from feature_store.transforms.aggregates import summarize_catalogue


def run_stage(context: RunContext, output_directory: UPath) -> IngestOutput:
    """Execute `ingest`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        The files of the whole log, and the catalogue's summary.
    """
    plan = context.plan
    ledger = context.workspace.ledger
    reader_digest = compute_digest(
        (compute_module_digest(__name__), plan.get_reader_settings(), context.erased_ids)
    )
    previous = ledger.find_latest(IngestOutput)
    previous_files = previous.output.files if previous else []
    compatible = ledger.find_latest(IngestOutput, lambda old: old.reader_digest == reader_digest)
    compatible_files = compatible.output.files if compatible else []
    reusable = {file.version: file for file in compatible_files if not file.retained}

    source_files = {(file.path, file.fingerprint): file for file in plan.event_files}
    unread_files = [file for version, file in source_files.items() if version not in reusable]
    present_files = [reusable[version] for version in source_files if version in reusable]
    with translate_spark_errors():
        present_files += _read_event_files(context, unread_files, present_files, output_directory)
        catalogue = _read_catalogue(context, output_directory)

    readable_files = [file for file in present_files if _is_readable(context, file)]
    gone_files = _select_gone_files(context, previous_files, readable_files, reusable)
    # A file read under these settings is valid as it is. Any other has to be converted.
    compatible_tables = {file.table for file in compatible_files}
    stale_files = [file for file in gone_files if file.table not in compatible_tables]
    retained_files = [file for file in gone_files if file.table in compatible_tables]
    retained_files += _rewrite_files(context, stale_files, output_directory / "converted")

    known_versions = {file.version for file in previous_files if not file.retained}
    new_files = [file for file in readable_files if file.version not in known_versions]
    retained_files = _discard_unreadable(context, retained_files, known_versions)
    retained_files = remove_replaced_days(retained_files, new_files)
    retained_files = _apply_removals(retained_files, context.removals)
    retained_files = [file for file in retained_files if file.days]
    _log_retained_files(context, retained_files)

    files = present_files + retained_files
    if len({file.table for file in files if file.table}) > MAX_TABLES:
        files = _rewrite_files(context, files, output_directory / "merged")
    return IngestOutput(
        source_digest=plan.compute_source_digest(),
        reader_digest=reader_digest,
        files=sorted(files, key=lambda file: file.version),
        files_read=len(unread_files),
        catalogue=catalogue,
    )


def _read_event_files(
    context: RunContext,
    source_files: Sequence[SourceFile],
    reused_files: Sequence[EventFile],
    output_directory: UPath,
) -> list[EventFile]:
    """A file that cannot be read gets an error message, which `check` turns into a refusal."""
    config = context.config
    extra_columns = config.checks.event_columns
    required_columns = [*config.events.required_columns, *extra_columns]
    files = []
    layouts = {}
    errors = []
    for source_file in source_files:
        file = EventFile.from_source(source_file)
        files.append(file)
        try:
            layouts[file.path] = inspect_file(source_file, config.events, required_columns)
        except DataError as error:
            file.error_message = str(error)
            errors.append(error)

    if any(layouts.values()):
        rows = read_files(context.spark, layouts, required_columns)
        events = build_raw_events(rows, config.events, config.items.exclude, extra_columns)
        events = erase_users(events, context.erased_ids)
        write_table(events, output_directory / "events", partition_by_day=config.is_daily)
        table = f"{get_relative_path(output_directory)}/events"
        files = locate_rows(context.spark, context.workspace.root, table, files)

    present_files = [*files, *reused_files]
    if any(file.table for file in present_files):
        return files
    if errors:
        raise errors[0]
    first_file = present_files[0]
    raise DataError(
        first_file.error_message
        or f"{first_file.path} is empty: it has no rows. Give events.path files with rows."
    )


def _read_catalogue(context: RunContext, output_directory: UPath) -> CatalogueSummary:
    source = context.config.items
    if not source.path:
        return CatalogueSummary(digest="", item_count=0)
    layouts = {
        file.path: inspect_file(file, source, source.required_columns)
        for file in context.plan.item_files
    }
    rows = read_files(context.spark, layouts, source.required_columns)
    items = build_catalogue(rows, source, context.config.checks.max_rejected)
    write_table(items, output_directory / "catalogue")
    return summarize_catalogue(read_table(context.spark, output_directory / "catalogue"))


def _is_readable(context: RunContext, file: EventFile) -> bool:
    """Whether it passes the `readable` check, or its day has been accepted all the same."""
    if file.summarize().unreadable_share <= context.config.checks.max_rejected:
        return True
    waivers = list_waivers(context.workspace)
    return bool(file.days) and any(waiver.subject == file.named_day for waiver in waivers)


def _select_gone_files(
    context: RunContext,
    previous_files: Sequence[EventFile],
    readable_files: Sequence[EventFile],
    reusable: dict[tuple[str, str], EventFile],
) -> list[EventFile]:
    """The previous ingest's files that the source no longer gives."""
    present_versions = {(file.path, file.fingerprint) for file in context.plan.event_files}
    readable_versions = {file.version for file in readable_files}
    gone_files = []
    for file in previous_files:
        if not file.table or file.version in readable_versions:
            continue
        if file.retained:
            gone_files.append(file)
        elif file.version not in present_versions or file.version not in reusable:
            # An earlier reading under the current settings is better than one under others.
            best_reading = reusable.get(file.version, file)
            gone_files.append(best_reading.model_copy(update={"retained": True}))
    return gone_files


def _rewrite_files(
    context: RunContext, files: Sequence[EventFile], table_path: UPath
) -> list[EventFile]:
    """Copy rows into one new table, with days that follow the current time zone."""
    if not any(file.table for file in files):
        return list(files)
    root = context.workspace.root
    # `check` applies items.exclude to retained rows, so that removing an exclusion restores them.
    events = reapply_settings(read_raw_events(context.spark, root, files), excluded_items=[])
    write_table(events, table_path, partition_by_day=context.config.is_daily)
    table = f"{get_relative_path(table_path.parent)}/{table_path.name}"
    return locate_rows(context.spark, root, table, files)


def _discard_unreadable(
    context: RunContext, files: Sequence[EventFile], newly_gone_versions: set[tuple[str, str]]
) -> list[EventFile]:
    """Deleting a file that failed the `readable` check is how a user gets rid of it."""
    return [
        file
        for file in files
        if file.version not in newly_gone_versions or _is_readable(context, file)
    ]


def _apply_removals(files: Sequence[EventFile], removals: Sequence[Removal]) -> list[EventFile]:
    removed_days: dict[tuple[str, str], set[str]] = {}
    for removal in removals:
        for rows in removal.files:
            removed_days.setdefault((rows.path, rows.fingerprint), set()).update(rows.days)
    return [file.remove_days(removed_days.get(file.version, ())) for file in files]


def _log_retained_files(context: RunContext, files: Sequence[EventFile]) -> None:
    days = sorted({day for file in files for day in file.dates})
    if days:
        row_count = sum(file.row_count for file in files)
        context.display.log_message(
            f"Keeping {row_count:,} rows, from {days[0]} to {days[-1]}, that are no longer at the "
            "source. `cobra drop` removes them."
        )
