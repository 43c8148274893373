"""Decodes source files in Python, and tells damaged files from storage faults. Imports no Spark."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from feature_store.errors import DataError, SetupError

MAX_LINE_LENGTH = 2_000_000  # characters
PARQUET_MAGIC = b"PAR1"

csv.field_size_limit(MAX_LINE_LENGTH)


class EncodingError(DataError):
    """A text file is not in the encoding that its source names."""


def read_lines(path: str, encoding: str = "utf-8") -> Iterator[str]:
    """Read a text file, which may be compressed. Call this under `translate_read_errors`.

    Args:
        path: A local path or a URI.
        encoding: The file's encoding. UTF-8 may have a byte-order mark.

    Yields:
        Each line, with its line terminator.

    Raises:
        DataError: A line is longer than `MAX_LINE_LENGTH`.
    """
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    with fsspec.open(path, "rt", compression="infer", encoding=codec, newline="") as file:
        while line := file.readline(MAX_LINE_LENGTH + 1):
            if len(line) > MAX_LINE_LENGTH:
                raise build_damaged_file_error(
                    path, f"a line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                )
            yield line


def verify_parquet_pages(path: str) -> None:
    """Decode all of a file if it is Parquet, and do nothing otherwise.

    Args:
        path: A local path or a URI.

    Raises:
        DataError: The file is damaged.
        SetupError: The storage failed.
    """
    with translate_read_errors(path), fsspec.open(path) as file:
        if file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC:
            for _ in pq.ParquetFile(file).iter_batches():
                pass


def build_damaged_file_error(path: str, cause: str) -> DataError:
    """Build the error for a file that cannot be decoded.

    Args:
        path: The file's path.
        cause: What is wrong, without any of the file's contents.

    Returns:
        The error, for the caller to raise.
    """
    return DataError(f"Cannot read {path}: {cause}. Replace or remove the file.")


@contextmanager
def translate_read_errors(path: str) -> Iterator[None]:
    """Translate the exceptions of decoders and file systems while one file is read.

    A decoder's own message can quote the file's contents, so it goes in a note.

    Args:
        path: The file's path, for the error message.

    Raises:
        EncodingError: The file is in another encoding.
        DataError: The file is damaged.
        SetupError: The storage failed, so the file may be valid.
    """
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "readable").upper()
        raise EncodingError(
            f"{path} is not {encoding} text. Name its encoding, such as cp1252 or utf-16, under "
            "the source's `encoding`."
        ) from error
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowInvalid) as error:
        cause = _describe_damage(error)
        if cause is None:
            raise SetupError(f"The storage failed while {path} was read: {error}") from error
        data_error = build_damaged_file_error(path, cause)
        data_error.add_note(f"The decoder reported: {error}")
        raise data_error from error


def _describe_damage(error: Exception) -> str | None:
    """Return None if `error` comes from the storage rather than from a decoder."""
    if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error):
        return "its compressed data is damaged or truncated"
    if isinstance(error, csv.Error):
        return f"it is not valid CSV, or has a value of over {MAX_LINE_LENGTH:,} characters"
    # Arrow reports a corrupt page as a plain OSError. File systems give an errno or a subclass.
    is_corrupt_page = type(error) is OSError and error.errno is None
    if is_corrupt_page or isinstance(error, pa.ArrowInvalid):
        return "it is damaged, or is not in the format that its name or `format` gives"
    return None
