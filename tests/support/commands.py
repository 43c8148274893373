"""The `cobra` command, in the test process or in a subprocess."""

import json
import socket
import sys
import time
from contextlib import suppress

import httpx
from typer.testing import CliRunner

from cobra_jobs.cli import app


def run_cli(*arguments):
    """Run a command in this process and return its standard output. Exceptions propagate."""
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_cli_json(*arguments):
    return json.loads(run_cli(*arguments, "--json"))


def build_command(*arguments):
    """Return the argument list that runs a command in a subprocess."""
    return [sys.executable, "-m", "cobra_jobs", *map(str, arguments)]


def get_executed_stages(summary):
    return [name for name, stage in summary["stages"].items() if not stage["reused"]]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=90, interval=0.2):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(httpx.ConnectError):
            if value := condition():
                return value
        time.sleep(interval)
    raise TimeoutError(f"The condition was still false after {timeout} s.")
