"""Arguments and output that several commands share."""

import datetime as dt
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

DATE_FORMATS = ["%Y-%m-%d"]

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML config.")]
TestDay = Annotated[
    dt.datetime | None,
    typer.Option(
        formats=DATE_FORMATS, help="The test day. The default is the last valid, finished one."
    ),
]
FirstDay = Annotated[
    dt.datetime | None, typer.Option("--from", formats=DATE_FORMATS, help="The first day.")
]
LastDay = Annotated[
    dt.datetime | None, typer.Option("--to", formats=DATE_FORMATS, help="The last day.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Override a setting.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]


def get_date(option: dt.datetime | None) -> dt.date | None:
    """Convert a date option, which Typer parses as a time.

    Args:
        option: The option's value.

    Returns:
        Its date, or `None` if it was not given.
    """
    return option.date() if option else None


def print_result(
    result: dict[str, Any], as_json: bool, print_text: Callable[[dict[str, Any], Console], None]
) -> None:
    """Print a command's result to standard output.

    Args:
        result: JSON values.
        as_json: Whether `--json` was given.
        print_text: Prints the result for a person.
    """
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_text(result, console)
