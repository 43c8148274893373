"""Commands that maintain a workspace and its champion."""

import datetime as dt
from functools import partial
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from cobra_jobs.cli.common import (
    DATE_FORMATS,
    AsJson,
    ConfigPath,
    FirstDay,
    LastDay,
    Overrides,
    Port,
    console,
    get_date,
    print_result,
)
from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError

if TYPE_CHECKING:
    from cobra_jobs.operations.champion import ManualAction

NO_REASON = "No reason was given."

commands = typer.Typer()
command = partial(commands.command, rich_help_panel="Operating")

Reason = Annotated[str, typer.Option("--why", help="The reason, for the record.")]
Day = Annotated[dt.datetime | None, typer.Option(formats=DATE_FORMATS, help="One day of the log.")]


@command("up")
def start_services(config_path: ConfigPath, port: Port = 8080, mlflow_port: Port = 5000) -> None:
    """Start Airflow and MLflow with their web pages, on loopback."""
    config = load_config(config_path)
    from cobra_jobs.operations.services import run_services

    run_services(config, config_path, port, mlflow_port, console.print)


@command("status")
def show_status(
    config_path: ConfigPath,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Show what was live then. ISO 8601.")
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show the log's days, the runs and the champion."""
    from cobra_jobs.registry.relocation import get_embedded_uri, relocate_embedded_store
    from cobra_jobs.reporting.status import build_status, print_status

    config = load_config(config_path, overrides)
    relocate_embedded_store(get_embedded_uri(config.workspace))
    time = _parse_time(at, config.time_zone) if at else None
    print_result(build_status(config, time), as_json, partial(print_status, with_config=bool(at)))


@command("rollback")
def roll_back_champion(
    config_path: ConfigPath,
    to: Annotated[
        int | None, typer.Option(metavar="VERSION", help="The default is the previous champion.")
    ] = None,
    reason: Reason = NO_REASON,
    overrides: Overrides = None,
) -> None:
    """Return to an earlier champion, and publish its lists."""
    version = _apply_action("rollback", config_path, to, reason, overrides)
    console.print(f"Version {version} is the champion.")


@command("approve")
def approve_version(
    config_path: ConfigPath,
    version: Annotated[
        int | None, typer.Option(help="The default is the newest that waits for approval.")
    ] = None,
    reason: Reason = NO_REASON,
    overrides: Overrides = None,
) -> None:
    """Promote a model that was held or refused, and publish its lists."""
    version = _apply_action("approve", config_path, version, reason, overrides)
    console.print(f"Version {version} is the champion.")


@command("pin")
def pin_champion(
    config_path: ConfigPath, reason: Reason = NO_REASON, overrides: Overrides = None
) -> None:
    """Keep the champion, whatever new models score."""
    version = _apply_action("pin", config_path, None, reason, overrides)
    console.print(f"Version {version} is pinned.")


@command("unpin")
def unpin_champion(
    config_path: ConfigPath, reason: Reason = NO_REASON, overrides: Overrides = None
) -> None:
    """Let new models be promoted again."""
    version = _apply_action("unpin", config_path, None, reason, overrides)
    console.print(f"Version {version} is no longer pinned.")


@command("accept")
def accept_data(
    config_path: ConfigPath,
    reason: Reason,
    date: Day = None,
    catalogue: Annotated[bool, typer.Option("--catalogue", help="A smaller catalogue.")] = False,
    overrides: Overrides = None,
) -> None:
    """Keep a day, or a catalogue, that failed its checks."""
    from cobra_jobs.operations import waivers

    config = load_config(config_path, overrides)
    waiver = waivers.accept_data(config, get_date(date), catalogue, reason)
    console.print(f"Accepted {waiver.subject}. Run it again.")


@command("drop")
def drop_events(
    config_path: ConfigPath,
    reason: Reason,
    date: Day = None,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    file: Annotated[
        str | None, typer.Option(metavar="GLOB", help="A file name, such as 'test-*.csv'.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Remove events that the workspace has kept after their source files were deleted."""
    from cobra_jobs.operations import removal

    if not (date or first_day or last_day or file):
        raise JobError("Select the events to drop with --date, --from, --to or --file.")
    if date and (first_day or last_day):
        raise JobError("Give either --date, or --from and --to.")
    config = load_config(config_path, overrides)
    dropped = removal.drop_events(
        config, get_date(date or first_day), get_date(date or last_day), file, reason
    )
    console.print(f"Dropped {dropped.row_count:,} rows. The next run does not see them.")


@command("freshness")
def check_freshness(config_path: ConfigPath, overrides: Overrides = None) -> None:
    """Fail if the champion or the published lists are too old."""
    from cobra_jobs.operations.freshness import require_freshness

    require_freshness(load_config(config_path, overrides))
    console.print("The champion and the published lists are recent.")


@command("tidy")
def tidy_workspace(config_path: ConfigPath, overrides: Overrides = None) -> None:
    """Delete what is past its retention, and compact the tables."""
    from cobra_jobs.operations.retention import apply_retention

    result = apply_retention(load_config(config_path, overrides))
    deleted = result.deleted_directory_count
    console.print(
        f"Results expired: {result.expired_result_count}. "
        f"Directories deleted: {'none, because a job is running' if deleted is None else deleted}."
    )


@command("erase")
def erase_users(
    config_path: ConfigPath,
    user: Annotated[list[str], typer.Option(help="A user id. It can be given many times.")],
    overrides: Overrides = None,
) -> None:
    """Remove users from the whole workspace, permanently."""
    from cobra_jobs.operations import erasure

    erasure.erase_users(load_config(config_path, overrides), user)
    console.print("Erased. Your own source files are unchanged.")


def _parse_time(text: str, time_zone: str) -> dt.datetime:
    try:
        time = dt.datetime.fromisoformat(text)
    except ValueError:
        raise JobError(f"--at takes a time such as 2024-03-01T14:30, not '{text}'.") from None
    return time if time.tzinfo else time.replace(tzinfo=ZoneInfo(time_zone))


def _apply_action(
    action: ManualAction,
    config_path: ConfigPath,
    version: int | None,
    reason: str,
    overrides: Overrides,
) -> int:
    from cobra_jobs.operations.champion import apply_action

    return apply_action(load_config(config_path, overrides), action, version, reason).version
