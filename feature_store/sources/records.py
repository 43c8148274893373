"""Parses one line of a JSON Lines file in Python. Imports only the standard library."""

import ast
import json
from typing import Any


def parse_record(line: str) -> dict[str, Any] | None:
    """Parse a JSON object, or a Python dictionary literal as in Amazon's 2014 metadata.

    Args:
        line: One line of a file.

    Returns:
        The record, or None if the line is neither.
    """
    try:
        record = ast.literal_eval(line) if line.startswith("{'") else json.loads(line)
    except ValueError, SyntaxError:
        return None
    return record if isinstance(record, dict) else None
