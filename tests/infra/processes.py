"""Starting, inspecting and stopping the server processes that tests need."""

import os
import socket
import subprocess
import sysconfig
from contextlib import contextmanager, suppress

import psutil

# Services start `airflow`, `mlflow` and Spark's scripts by name.
SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def run_process(*command, **options):
    """Run a command that must succeed, and return its standard output."""
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@contextmanager
def start_process(command, log_path, **options):
    """Run a command in the background, and kill it and its descendants on exit."""
    with log_path.open("ab") as log:
        process = psutil.Popen(command, stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        kill_process_tree(process)


def kill_process_tree(root):
    if root.poll() is not None:
        return
    processes = [root, *root.children(recursive=True)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    root.wait()


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def get_listening_addresses(root):
    """Return the IP addresses on which a process and its descendants accept connections."""
    addresses = set()
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    addresses.add(connection.laddr.ip.removeprefix("::ffff:"))
    return addresses
