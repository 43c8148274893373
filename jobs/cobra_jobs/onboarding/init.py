"""Writes a first config from the user's files."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cobra_jobs.errors import JobError
from cobra_jobs.onboarding import CONFIG_FILE_NAME
from cobra_jobs.onboarding.column_inference import (
    infer_event_column,
    infer_item_id_column,
    infer_text_columns,
    infer_type_column,
)
from cobra_jobs.onboarding.source_sample import SourceSample, sample_source
from cobra_jobs.onboarding.time_inference import infer_time_format

DEFAULT_ENCODING = "utf-8"
DEFAULT_NAME = "shop"
MAX_EXAMPLE_LENGTH = 40
MAX_UNUSED_COLUMNS_SHOWN = 12
MAX_TYPES_SHOWN = 6
PLAIN_YAML_STRING = re.compile(r"(?!null$)[\w./][\w./*-]*", re.IGNORECASE)


@dataclass(frozen=True)
class InitOptions:
    """The flags of `cobra init`. A column or a format that is None is inferred.

    Attributes:
        user: The log's user column.
        item: The log's item column.
        time: The log's time column.
        event_type: The log's column of event types.
        time_format: The Spark pattern of the times.
        item_id: The catalogue's id column.
        text: The catalogue's text columns.
        columns: The column names of a log without a header.
        encoding: The encoding of CSV files.
        leave_one_out: Whether to use the leave-one-out split rather than the daily one.
    """

    user: str | None = None
    item: str | None = None
    time: str | None = None
    event_type: str | None = None
    time_format: str | None = None
    item_id: str | None = None
    text: list[str] | None = None
    columns: list[str] | None = None
    encoding: str = DEFAULT_ENCODING
    leave_one_out: bool = False


def write_config(
    directory: Path, events_path: str, items_path: str | None, options: InitOptions
) -> Path:
    """Sample the files, infer their columns, and write a commented config.

    Args:
        directory: Where to write the config. Its name becomes the project's.
        events_path: The event log: a file, directory, glob or Delta table.
        items_path: The catalogue, likewise, or `None`.
        options: What the user has specified.

    Returns:
        The path of the config.

    Raises:
        JobError: The config exists, or something cannot be inferred. The message names the flag.
        DataError: A path has no data files, or one is damaged.
    """
    config_path = directory / CONFIG_FILE_NAME
    if config_path.exists():
        raise JobError(f"{config_path} exists. Edit it, or remove it first.")
    events = sample_source(events_path, "events", options.encoding, options.columns)
    item_column = infer_event_column(events.values_by_column, "item", options.item)
    name = json.dumps(_derive_name(directory))
    split_kind = "leave_one_out" if options.leave_one_out else "daily"
    lines = [
        f"name: {name}  # the MLflow experiment and registered model",
        "workspace: ./workspace  # tables, models and the embedded MLflow store",
        "time_zone: UTC  # where days begin, and the zone of times without an offset",
        "events:",
        *_format_source(events, directory),
        *_format_event_columns(events, item_column, options),
        "  # where: quantity > 0  # Spark SQL, to leave out returns and tests",
        "  # closed: [saturday]  # days with no logs",
        *_format_items(items_path, item_column, directory, options),
        "split:",
        _format_setting("kind", split_kind, "daily or leave_one_out"),
    ]
    directory.mkdir(parents=True, exist_ok=True)
    config_path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return config_path


def _derive_name(directory: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", directory.resolve().name).strip("-")
    return name or DEFAULT_NAME


def _format_source(sample: SourceSample, directory: Path) -> list[str]:
    source = sample.source
    config_directory = directory.resolve()
    path = source.path
    if Path(path).is_relative_to(config_directory.parent):
        path = os.path.relpath(path, config_directory)
    noun = "file" if len(sample.files) == 1 else "files"
    comment = f"{len(sample.files):,} {sample.files[0].format} {noun}"
    if sample.delimiter:
        comment += f", separated by {sample.delimiter!r}"

    lines = [_format_setting("path", path, comment)]
    if source.encoding != DEFAULT_ENCODING:
        lines.append(_format_setting("encoding", source.encoding, "the text encoding"))
    if source.columns:
        lines.append(_format_setting("columns", source.columns, "the files have no header"))
    return lines


def _format_event_columns(
    events: SourceSample, item_column: str, options: InitOptions
) -> list[str]:
    columns = events.values_by_column
    user_column = infer_event_column(columns, "user", options.user)
    time_column = infer_event_column(columns, "time", options.time)
    time_format = options.time_format or infer_time_format(time_column, columns[time_column])
    lines = [
        _format_setting("user", user_column, "the user id"),  # an example would outlive erasure
        _format_column("item", item_column, events),
        _format_column("time", time_column, events),
    ]
    if time_format:
        lines.append(_format_setting("time_format", time_format, "a Spark pattern"))
    if type_column := infer_type_column(columns, options.event_type):
        type_counts = Counter(columns[type_column]).most_common(MAX_TYPES_SHOWN)
        names = [name[:MAX_EXAMPLE_LENGTH] for name, _ in type_counts]
        lines.append(_format_setting("type", type_column, f"such as {names}"))
        lines.append("  # target_types: [purchase]  # the types to predict; the default is all")
    return lines


def _format_items(
    items_path: str | None, event_item_column: str, directory: Path, options: InitOptions
) -> list[str]:
    if items_path is None:
        if options.item_id or options.text:
            raise JobError("--item-id and --text name columns of a catalogue. Give --items too.")
        return ["# With no `items` section, the items are those of the events."]
    items = sample_source(items_path, "items", options.encoding)
    columns = _format_item_columns(items, event_item_column, options)
    return ["items:", *_format_source(items, directory), *columns]


def _format_item_columns(
    items: SourceSample, event_item_column: str, options: InitOptions
) -> list[str]:
    columns = items.values_by_column
    id_column = infer_item_id_column(columns, event_item_column, options.item_id)
    text_columns = infer_text_columns(columns, id_column, options.text)
    unused_columns = [column for column in columns if column not in (id_column, *text_columns)]
    comment = "what describes an item"
    if unused_columns:
        comment = f"there are also {unused_columns[:MAX_UNUSED_COLUMNS_SHOWN]}"
    return [_format_column("id", id_column, items), _format_setting("text", text_columns, comment)]


def _format_column(key: str, column: str, sample: SourceSample) -> str:
    example = next(iter(sample.values_by_column[column]), "")
    return _format_setting(key, column, f"such as {example[:MAX_EXAMPLE_LENGTH]!r}")


def _format_setting(key: str, value: str | list[str], comment: str) -> str:
    if isinstance(value, str) and PLAIN_YAML_STRING.fullmatch(value):
        yaml_value = value
    else:  # JSON is valid YAML, and keeps a name such as `null` or `a: b` a string
        yaml_value = json.dumps(value, ensure_ascii=False)
    return f"  {key}: {yaml_value}  # {comment}"
