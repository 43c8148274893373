import os
import socket
import subprocess
import time

import pytest

from cobra_jobs.workspace import leases
from cobra_jobs.workspace.layout import Workspace
from feature_store.errors import SetupError
from support.commands import wait_until


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(str(tmp_path))
    workspace.leases.mkdir()
    return workspace


def set_age(path, seconds):
    os.utime(path, (time.time() - seconds, time.time() - seconds))


def test_a_lease_of_another_host_expires_after_the_timeout(workspace):
    lease = workspace.leases / "shared@elsewhere@1@id"
    lease.touch()
    set_age(lease.path, leases.LEASE_TIMEOUT.total_seconds() - 60)
    with pytest.raises(SetupError, match="Another job"), leases.hold_lease(workspace, True):
        pass
    set_age(lease.path, leases.LEASE_TIMEOUT.total_seconds() + 60)
    assert leases.list_active_leases(workspace) == []
    assert not lease.exists()


def test_the_lease_of_a_dead_local_process_expires_at_once(workspace):
    with subprocess.Popen(["true"]) as process:
        pass
    (workspace.leases / f"alone@{socket.gethostname()}@{process.pid}@id").touch()
    assert leases.list_active_leases(workspace) == []


def test_a_held_lease_is_renewed_and_an_exclusive_one_blocks_others(workspace, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_INTERVAL", leases.RENEWAL_INTERVAL / 1000)
    with leases.hold_lease(workspace, exclusive=True):
        [lease] = leases.list_active_leases(workspace)
        set_age(lease.path, 2 * leases.LEASE_TIMEOUT.total_seconds())
        wait_until(lambda: lease.stat().st_mtime > time.time() - 60)
        with pytest.raises(SetupError, match="An erasure"), leases.hold_lease(workspace):
            pass
    assert leases.list_active_leases(workspace) == []
