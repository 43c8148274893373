"""Reading and writing JSON, Parquet and safetensors files. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
from fsspec.implementations.local import LocalFileSystem
from torch import Tensor
from upath import UPath

from cobra_model.errors import ModelError

FORMAT_VERSION = 2


def write_manifest(path: UPath, content: Mapping[str, Any]) -> None:
    """Write a JSON object with the format version, and create its directory.

    Args:
        path: The file to write.
        content: The object's other keys.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2))


def read_manifest(path: UPath) -> dict[str, Any]:
    """Read a file that `write_manifest` wrote.

    Args:
        path: The file to read.

    Returns:
        The JSON object.

    Raises:
        ModelError: If the file is missing, or has a newer format version.
    """
    if not path.exists():
        raise ModelError(f"{path.parent} is not a COBRA model directory: it has no {path.name}.")
    content = json.loads(path.read_bytes())
    if content["format_version"] > FORMAT_VERSION:
        raise ModelError(
            f"{path} was written by a newer release of COBRA: its format_version is "
            f"{content['format_version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade COBRA."
        )
    return content


def write_tensors(path: UPath, tensors: Mapping[str, Tensor]) -> None:
    """Write a safetensors file through a temporary file, as the old one may be memory-mapped.

    Args:
        path: The file to write or replace.
        tensors: The tensors by name, on any device.
    """
    if isinstance(path.fs, LocalFileSystem):
        with TemporaryDirectory(prefix=".", dir=path.parent.path) as directory:
            _write_local_file(Path(directory), tensors).replace(path.path)
    else:
        with TemporaryDirectory() as directory:
            path.fs.put_file(str(_write_local_file(Path(directory), tensors)), path.path)


def _write_local_file(directory: Path, tensors: Mapping[str, Tensor]) -> Path:
    file = directory / "tensors"
    file.touch()
    default_mode = file.stat().st_mode
    host_tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(host_tensors, file)
    file.chmod(default_mode)  # safetensors ignores the umask.
    return file


def read_tensors(path: UPath) -> dict[str, Tensor]:
    """Memory-map a safetensors file.

    Args:
        path: The file to read. A remote file is downloaded to a temporary file first.

    Returns:
        The tensors by name, on the CPU.

    Raises:
        ModelError: If the file is corrupt.
    """
    try:
        if isinstance(path.fs, LocalFileSystem):
            return safetensors.torch.load_file(path.path)
        with NamedTemporaryFile() as local_copy:
            path.fs.get_file(path.path, local_copy.name)
            return safetensors.torch.load_file(local_copy.name)
    except safetensors.SafetensorError as error:
        raise ModelError(f"{path} is damaged: {error}") from error


def write_parquet(path: UPath, table: pa.Table) -> None:
    """Write a Parquet file.

    Args:
        path: The file to write.
        table: Its content.
    """
    with path.open("wb") as file:
        pq.write_table(table, file)


def read_parquet(path: UPath) -> pa.Table:
    """Read a Parquet file.

    Args:
        path: The file to read.

    Returns:
        Its content.
    """
    with path.open("rb") as file:
        return pq.ParquetFile(file).read()
