"""Device selection, thread limits and progress callbacks."""

from collections.abc import Callable
from typing import Any

import faiss
import torch

type ProgressCallback = Callable[[int, int], None]


def ignore_progress(completed: int, total: int) -> None:
    """Do nothing. This is the default `ProgressCallback`.

    Args:
        completed: The units of work that are done.
        total: The units of work in all.
    """


def limit_to_one_thread() -> None:
    """Disable torch's and FAISS's thread pools, which only add latency to a small batch."""
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)


def get_device() -> torch.device:
    """Return the device of every network in this process. No other function selects one."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("cpu")


def supports_bf16(device: torch.device) -> bool:
    """Check for hardware support of bfloat16.

    Args:
        device: The device to check.

    Returns:
        True for a GPU that needs no emulation.
    """
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def move_to_device[T](tensors: T, device: torch.device) -> T:
    """Copy tensors to a device.

    Args:
        tensors: A named tuple whose fields are tensors, `None`, or such named tuples.
        device: The destination.

    Returns:
        The same structure, with every tensor on `device`.
    """
    return _move_value(tensors, device)


def _move_value(value: Any, device: torch.device) -> Any:
    if value is None:
        return None
    if isinstance(value, torch.Tensor):
        return value.to(device)
    return value._make([_move_value(field, device) for field in value])
