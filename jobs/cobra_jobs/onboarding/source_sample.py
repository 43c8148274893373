"""Samples the files that `cobra init` is given, and explains failures in terms of its flags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from cobra_jobs.errors import JobError
from feature_store.settings import Source
from feature_store.sources.csv_dialect import MissingHeaderError
from feature_store.sources.decoding import EncodingError
from feature_store.sources.files import SourceFile, find_files
from feature_store.sources.sampling import Sample, read_sample

# They are spread over the log, so that a day after the 12th tells days from months.
MAX_SAMPLED_FILES = 30


@dataclass(frozen=True)
class SourceSample:
    """A sample of a source's files.

    Attributes:
        source: The settings with which the files were read.
        files: All files of the source.
        values_by_column: The sampled values, for the columns of the last sampled file with rows.
        delimiter: That file's delimiter, if it is CSV.
    """

    source: Source
    files: list[SourceFile]
    values_by_column: dict[str, list[str]]
    delimiter: str | None


def sample_source(
    path: str, section: str, encoding: str, columns: Sequence[str] | None = None
) -> SourceSample:
    """Read the first rows of up to `MAX_SAMPLED_FILES` files.

    Args:
        path: A file, directory, glob or Delta table.
        section: `events` or `items`, which is also the name of the flag that gave `path`.
        encoding: The encoding of CSV files.
        columns: The column names of CSV files without a header.

    Returns:
        The combined sample.

    Raises:
        JobError: The files have no rows, no header or another encoding.
        DataError: There are no files, or one is damaged.
    """
    absolute_path = path if "://" in path else str(Path(path).expanduser().absolute())
    try:
        source = Source(path=absolute_path, encoding=encoding, columns=list(columns or ()))
    except ValidationError as error:
        raise JobError(f"--encoding: {encoding} is not known. Try cp1252 or utf-16.") from error
    files = find_files(source, section)
    step = math.ceil(len(files) / MAX_SAMPLED_FILES)
    samples = [_read_file_sample(file, source, section) for file in files[::step]]
    samples = [sample for sample in samples if sample.values_by_column]
    if not samples:
        raise JobError(f"{files[0].path} has no rows. Give --{section} a file with rows.")

    last_sample = samples[-1]
    values_by_column = {
        column: [value for sample in samples for value in sample.values_by_column.get(column, ())]
        for column in last_sample.values_by_column
    }
    return SourceSample(source, files, values_by_column, last_sample.delimiter)


def _read_file_sample(file: SourceFile, source: Source, section: str) -> Sample:
    try:
        return read_sample(file, source)
    except MissingHeaderError as error:
        remedy = "Name its columns with --columns A,B,C." if section == "events" else "Add one."
        job_error = JobError(f"{file.path} has no header. {remedy}")
        for note in error.__notes__:
            job_error.add_note(note)
        raise job_error from error
    except EncodingError as error:
        raise JobError(f"{error} For `cobra init`, give it with --encoding.") from error
