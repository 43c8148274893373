"""Resolves a source's path to its data files. Imports no Spark."""

import datetime as dt
import hashlib
import re
from dataclasses import dataclass

import fsspec
from deltalake import DeltaTable
from fsspec.implementations.local import LocalFileSystem
from upath import UPath

from feature_store.errors import DataError
from feature_store.settings import FileFormat, Source
from feature_store.storage.arrow_tables import list_data_files

FORMAT_BY_EXTENSION: dict[str, FileFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
}
DATE_IN_PATH = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-_./]|/month=)?(\d\d)(?:[-_./]|/day=)?(\d\d)(?!\d)"
)
# Writers give such names to markers, checksums and unfinished output.
HIDDEN_COMPONENT = re.compile(r"/[._]")
WILDCARD_COMPONENT = re.compile(r"/[^/]*[*?\[]")


@dataclass(frozen=True)
class SourceFile:
    """A data file, or a whole Delta table.

    Attributes:
        path: A local path or a URI.
        format: The format of the contents.
        fingerprint: An opaque value that changes whenever the contents do.
        size: The size in bytes.
        day: The date in the part of the path below the source's root, if there is exactly one.
        delta_version: For a Delta table, the version that `fingerprint` describes.
    """

    path: str
    format: FileFormat
    fingerprint: str
    size: int
    day: dt.date | None = None
    delta_version: int | None = None


def find_files(source: Source, section: str) -> list[SourceFile]:
    """List the data files of a source.

    Args:
        source: The source's settings.
        section: The source's config section, `events` or `items`, for error messages.

    Returns:
        At least one file, in order of path.

    Raises:
        DataError: The path holds no data file.
        OSError: The storage failed.
    """
    filesystem, pattern = fsspec.url_to_fs(source.path)
    if _get_path_type(filesystem, f"{pattern}/_delta_log") == "directory":
        return [_describe_delta_table(source.path)]

    root, names = _expand_pattern(filesystem, pattern)
    files = []
    for name in sorted(names):
        extension = UPath(name.lower().removesuffix(".gz")).suffix
        file_format = source.format or FORMAT_BY_EXTENSION.get(extension)
        if not file_format:
            continue
        file = SourceFile(
            path=str(UPath(filesystem.unstrip_protocol(name))).removeprefix("file://"),
            format=file_format,
            fingerprint=filesystem.ukey(name),
            size=filesystem.size(name),
            day=_parse_date(name.removeprefix(root)),
        )
        files.append(file)
    if not files:
        raise DataError(
            f"{section}.path: there is no data file at {source.path}. It takes a Delta table, or a "
            f"file, directory or glob of files that end in {', '.join(FORMAT_BY_EXTENSION)}, with "
            f"or without .gz. For another extension, set {section}.format."
        )
    return files


def get_modification_time(file: SourceFile) -> dt.datetime:
    """Get the time of a file's last change.

    Args:
        file: A data file or a Delta table.

    Returns:
        A time with a zone. For a Delta table, it is that of the last commit.
    """
    if file.format == "delta":
        [last_commit] = DeltaTable(file.path).history(1)
        return dt.datetime.fromtimestamp(last_commit["timestamp"] / 1000, dt.UTC)
    filesystem, name = fsspec.url_to_fs(file.path)
    return filesystem.modified(name)


def _describe_delta_table(path: str) -> SourceFile:
    """A recreated table restarts at version 0, and a restored copy also keeps the table's id."""
    table = DeltaTable(path)
    file_names = "\n".join(sorted(list_data_files(table)))
    files_hash = hashlib.sha256(file_names.encode()).hexdigest()
    return SourceFile(
        path=path,
        format="delta",
        fingerprint=f"{table.metadata().id}:{table.version()}:{files_hash}",
        size=sum(table.get_add_actions().column("size_bytes").to_pylist()),
        delta_version=table.version(),
    )


def _get_path_type(filesystem: fsspec.AbstractFileSystem, path: str) -> str | None:
    """Unlike `isfile` and `isdir`, this does not report a storage fault as a missing path."""
    try:
        return filesystem.info(path)["type"]
    except FileNotFoundError, NotADirectoryError:
        return None


def _expand_pattern(filesystem: fsspec.AbstractFileSystem, pattern: str) -> tuple[str, list[str]]:
    """Return the directory above any wildcard, and the files that are not hidden below it."""
    # An object store raises its own listing errors, and does not accept `on_error`.
    is_local = isinstance(filesystem, LocalFileSystem)
    listing_options = {"on_error": _raise_storage_fault} if is_local else {}
    match _get_path_type(filesystem, pattern):
        case "file":
            return pattern.rpartition("/")[0], [pattern]
        case "directory":
            root = pattern
            matches = [pattern]
        case _ if WILDCARD_COMPONENT.search(pattern):
            root = WILDCARD_COMPONENT.split(pattern)[0]
            matches = filesystem.glob(pattern, **listing_options)
        case _:
            return pattern, []
    names = [
        name
        for match in matches
        for name in filesystem.find(match, **listing_options)
        if not HIDDEN_COMPONENT.search(name, match.rfind("/"))
    ]
    return root, names


def _raise_storage_fault(error: OSError) -> None:
    """By default, `find` skips a directory whatever the reason why it cannot be listed."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        raise error


def _parse_date(relative_path: str) -> dt.date | None:
    dates = set(DATE_IN_PATH.findall(relative_path))
    if len(dates) != 1:  # two dates are probably a range
        return None
    year, month, day = dates.pop()
    try:
        return dt.date(int(year), int(month), int(day))
    except ValueError:
        return None
