"""Turns exceptions into messages, and into the exit statuses that decide whether to retry."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from cobra_jobs.config import redact_uri_credentials
from cobra_jobs.errors import (
    ERROR_PREFIX,
    EXIT_BAD_INPUT,
    EXIT_FAILURE,
    JobError,
    format_install_hint,
)
from cobra_model.errors import ModelError, TransientError
from feature_store.errors import DataError, SetupError

# Python, the JVM, SQLite and Rust each wrap a full disk in an exception type of their own.
DISK_FULL_MESSAGES = ("No space left on device", "database or disk is full", "Disk quota exceeded")
MAX_CAUSE_LENGTH = 300  # characters


class Failure(NamedTuple):
    """An expected error, as the command reports it."""

    message: str
    exit_status: int


def classify_error(error: Exception) -> Failure | None:
    """Classify an exception that ended a command.

    Args:
        error: The exception.

    Returns:
        The failure, or `None` if it is a bug in COBRA, which gets a traceback.
    """
    if any(message in str(error) for message in DISK_FULL_MESSAGES):
        message = (
            "The disk is full. Free space (`cobra tidy` helps) and run again. "
            "The champion and its published lists are intact."
        )
        return Failure(message, EXIT_FAILURE)
    if isinstance(error, DataError | JobError | ModelError):
        return Failure(str(error), EXIT_BAD_INPUT)
    if isinstance(error, ModuleNotFoundError):
        message = f"{error.name} is missing. {format_install_hint('pipeline,serve')}"
        return Failure(message, EXIT_BAD_INPUT)
    if type(error).__module__.startswith(("mlflow", "sqlalchemy")):
        first_line, _, _ = redact_uri_credentials(str(error)).partition("\n")
        cause = first_line[:MAX_CAUSE_LENGTH]
        return Failure(
            f"Cannot use MLflow. Check it, and mlflow.tracking_uri. {cause}", EXIT_FAILURE
        )
    if isinstance(error, OSError | SetupError | TransientError):
        return Failure(str(error), EXIT_FAILURE)
    return None


def print_error(message: str, notes: Sequence[str]) -> None:
    """Print an error in the form that the DAG's operators parse.

    Args:
        message: Its lines after the first are indented. An alert repeats it.
        notes: They start unindented lines, and may hold sample rows. No alert repeats them.
    """
    lines = [line.strip() for line in redact_uri_credentials(message).splitlines()]
    print(ERROR_PREFIX + "\n  ".join(lines), file=sys.stderr)
    for note in notes:
        print(note.lstrip(), file=sys.stderr)
