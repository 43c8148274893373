"""Lease files, by which running jobs prevent the deletion of what they use."""

import datetime as dt
import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from upath import UPath

from cobra_jobs.workspace.layout import Workspace
from feature_store.errors import SetupError

RENEWAL_INTERVAL = dt.timedelta(minutes=1)
LEASE_TIMEOUT = dt.timedelta(minutes=15)  # ends a lease that a killed job left on another host
EXCLUSIVE_PREFIX = "alone"  # the prefixes are stored in file names
SHARED_PREFIX = "shared"


@contextmanager
def hold_lease(workspace: Workspace, exclusive: bool = False) -> Iterator[None]:
    """Hold a lease on the workspace for the duration of a `with` block.

    Args:
        workspace: The workspace.
        exclusive: Whether no other job may be running or start.

    Raises:
        SetupError: If another job's lease conflicts with this one.
    """
    prefix = EXCLUSIVE_PREFIX if exclusive else SHARED_PREFIX
    path = workspace.leases / f"{prefix}@{socket.gethostname()}@{os.getpid()}@{uuid.uuid4().hex}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    released = threading.Event()

    def renew_lease() -> None:
        while not released.wait(RENEWAL_INTERVAL.total_seconds()):
            with suppress(OSError):
                path.write_bytes(b"")

    renewal_thread = threading.Thread(target=renew_lease, daemon=True)
    renewal_thread.start()
    try:
        # Each job writes before it lists, so two that start at once cannot miss each other.
        others = [other for other in list_active_leases(workspace) if other.name != path.name]
        if any(exclusive or other.name.startswith(EXCLUSIVE_PREFIX) for other in others):
            holder = "Another job" if exclusive else "An erasure"
            raise SetupError(f"{holder} is running in {workspace.root}. Retry when it has ended.")
        yield
    finally:
        released.set()
        renewal_thread.join()
        path.unlink(missing_ok=True)


def list_active_leases(workspace: Workspace) -> list[UPath]:
    """List the leases of running jobs, and delete those of dead ones.

    Args:
        workspace: The workspace.

    Returns:
        The lease files.
    """
    active = []
    for path in workspace.leases.glob("*@*"):
        with suppress(FileNotFoundError):  # its job has just released it
            if _is_expired(path):
                path.unlink()
            else:
                active.append(path)
    return active


def _is_expired(lease: UPath) -> bool:
    _, host, process_id, _ = lease.name.split("@")
    if host == socket.gethostname() and not psutil.pid_exists(int(process_id)):
        return True
    return dt.datetime.now(dt.UTC) - lease.fs.modified(lease.path) > LEASE_TIMEOUT
