"""Measurement of time and memory."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

MEMORY_SAMPLING_INTERVAL_SECONDS = 0.2


class CommandResult(NamedTuple):
    """What a command printed, and its peak memory."""

    output: Any
    peak_gigabytes: float


def measure_seconds(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Time a function.

    Args:
        function: The work to time.
        repeat_count: How many times to call it.

    Returns:
        The wall-clock seconds of the fastest call.
    """
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def run_with_memory_sampling(command: Sequence[str]) -> CommandResult:
    """Run a command that prints JSON.

    Args:
        command: The program and its arguments.

    Returns:
        The parsed output, and the peak resident memory of the process and its descendants,
        which includes mapped files.

    Raises:
        subprocess.CalledProcessError: The command failed.
    """
    peak_bytes = 0
    with tempfile.TemporaryFile() as output_file:
        process = psutil.Popen(command, stdout=output_file)
        while process.poll() is None:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                resident_bytes = sum(member.memory_info().rss for member in processes)
                peak_bytes = max(peak_bytes, resident_bytes)
            time.sleep(MEMORY_SAMPLING_INTERVAL_SECONDS)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        output_file.seek(0)
        return CommandResult(json.load(output_file), peak_bytes / 1e9)
