"""Data parallelism under `torchrun`. Each process takes a part of every batch.

Without a process group, the world size is 1 and the collective functions do nothing.
"""

import datetime as dt
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from cobra_model.data.ragged import IntArray
from cobra_model.runtime import get_device

# The other ranks wait while rank 0 prepares the data, or tunes.
PROCESS_GROUP_TIMEOUT = dt.timedelta(hours=24)


def choose_backend(local_world_size: int, gpu_count: int) -> str:
    """Choose the communication backend.

    Args:
        local_world_size: The number of ranks on this host.
        gpu_count: The number of GPUs on this host.

    Returns:
        NCCL for CUDA tensors if every rank has its own GPU, since NCCL refuses two ranks on one
        device. Otherwise Gloo, which handles both CPU and CUDA tensors.
    """
    if local_world_size <= gpu_count:
        return "cpu:gloo,cuda:nccl"
    return "gloo"


@contextmanager
def join_process_group() -> Iterator[None]:
    """Join the process group that `torchrun` describes. Ranks take the GPUs round-robin."""
    gpu_count = 0
    if get_device().type == "cuda":
        gpu_count = torch.cuda.device_count()
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpu_count)
    backend = choose_backend(int(os.environ["LOCAL_WORLD_SIZE"]), gpu_count)
    dist.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield
    finally:
        dist.destroy_process_group()


def get_rank() -> int:
    """Return this process's rank."""
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def get_local_indices(batch_size: int) -> IntArray:
    """Split a batch among the ranks. Enlarging the batch instead would give a worse model.

    Args:
        batch_size: The number of examples in the batch.

    Returns:
        This rank's examples. With fewer examples than ranks, some ranks share one.
    """
    parts = np.array_split(np.arange(batch_size), min(get_world_size(), batch_size))
    return parts[get_rank() % len(parts)]


def broadcast_object[T](value: T) -> T:
    """Send a Python object from rank 0 to all ranks.

    Args:
        value: The object on rank 0. It is ignored on the other ranks.

    Returns:
        Rank 0's object.
    """
    values = [value]
    if get_world_size() > 1:
        dist.broadcast_object_list(values, src=0)
    return values[0]


def broadcast_tensors(tensors: Iterable[Tensor]) -> None:
    """Overwrite tensors in place with their values on rank 0.

    Args:
        tensors: Tensors that have the same shapes on all ranks.
    """
    if get_world_size() == 1:
        return
    for tensor in tensors:
        dist.broadcast(tensor.detach(), src=0)


def average_gradients(
    dense_parameters: Sequence[nn.Parameter], sparse_parameter: nn.Parameter | None
) -> None:
    """Replace each gradient with its mean over the ranks.

    Args:
        dense_parameters: The parameters with dense gradients.
        sparse_parameter: The parameter with a sparse gradient, if there is one.
    """
    if get_world_size() == 1:
        return
    _average_dense_gradients(dense_parameters)
    if sparse_parameter is not None:
        _average_sparse_gradient(sparse_parameter)


def _average_dense_gradients(parameters: Sequence[nn.Parameter]) -> None:
    gradients = []
    for parameter in parameters:
        # A batch whose targets are all repeats leaves some parameters without a gradient.
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        gradients.append(gradient.flatten())
    flat_gradients = torch.cat(gradients) / get_world_size()
    dist.all_reduce(flat_gradients)
    averaged = flat_gradients.split([parameter.numel() for parameter in parameters])
    for parameter, gradient in zip(parameters, averaged, strict=True):
        parameter.grad = gradient.view_as(parameter)


def _average_sparse_gradient(parameter: nn.Parameter) -> None:
    """Concatenate all ranks' rows, because NCCL cannot reduce sparse tensors."""
    assert parameter.grad is not None
    local_gradient = parameter.grad.coalesce()
    rows = _all_gather_rows(local_gradient.indices()[0])
    values = _all_gather_rows(local_gradient.values() / get_world_size())
    parameter.grad = torch.sparse_coo_tensor(
        rows[None], values, local_gradient.shape, check_invariants=False
    )


def _all_gather_rows(local_rows: Tensor) -> Tensor:
    """Concatenate a tensor of every rank, where the row counts may differ."""
    row_counts = torch.zeros(get_world_size(), dtype=torch.long, device=local_rows.device)
    row_counts[get_rank()] = len(local_rows)
    dist.all_reduce(row_counts)
    all_rows = local_rows.new_empty(int(row_counts.sum()), *local_rows.shape[1:])
    rows_by_rank = all_rows.split(row_counts.tolist())
    rows_by_rank[get_rank()].copy_(local_rows)
    for rank, rows in enumerate(rows_by_rank):
        dist.broadcast(rows, src=rank)
    return all_rows
