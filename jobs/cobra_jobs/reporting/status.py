"""What a workspace holds, and which model was the champion at any time."""

import datetime as dt
import json

from rich.console import Console

from cobra_jobs.config import Config
from cobra_jobs.registry.promotion_log import (
    CHAMPION_CHANGING_ACTIONS,
    PromotionEvent,
    PromotionLog,
)
from cobra_jobs.reporting.summary import Json
from cobra_jobs.workspace.layout import Workspace, find_latest_check
from cobra_jobs.workspace.published_table import list_published_days
from cobra_jobs.workspace.records import list_removals

MAX_PRINTED_ROWS = 14


def build_status(config: Config, time: dt.datetime | None = None) -> Json:
    """Describe a workspace.

    Args:
        config: The project's config.
        time: If given, only the promotion log is described, as it was at that time.

    Returns:
        The object that `cobra status --json` prints.
    """
    workspace = Workspace(config.workspace)
    log = PromotionLog.from_workspace(workspace)
    if time:
        log = log.truncate_at(time)
    changes = [event for event in log.events if event.action not in ("refuse", "hold")]
    status: Json = {
        "champion": None,
        "pinned_by": log.active_pin.who if log.active_pin else None,
        "runs": [_describe_event(event, log) for event in log.events if event.model],
        "changes": [_describe_event(event, log) for event in changes],
    }
    if champion := log.get_champion():
        promotions = [event for event in changes if event.action in CHAMPION_CHANGING_ACTIONS]
        status["champion"] = champion.model_dump(mode="json", include={"version", "date"})
        if champion.baseline:
            status["champion"]["baseline"] = champion.baseline
        status["provenance"] = champion.model_dump(mode="json") | {
            "since": _describe_event(promotions[-1], log),
            "gate": {name: str(comparison) for name, comparison in champion.comparisons.items()},
        }
    if time:
        return status

    check = find_latest_check(config) if config.is_daily else None
    status["days"] = list(check.output.valid_days) if check else []
    status["refused_days"] = check.output.refused_days if check else {}
    status["accepted_days"] = check.output.accepted_days if check else {}
    status["removals"] = [
        {"at": _format_time(removal.written), "days": removal.days, "rows": removal.row_count}
        | removal.model_dump(include={"who", "why"})
        for removal in list_removals(workspace)
    ]
    status["published_days"] = list_published_days(workspace)
    return status


def print_status(status: Json, console: Console, with_config: bool) -> None:
    """Print a workspace's status as text.

    Args:
        status: From `build_status`.
        console: Where to print.
        with_config: Whether to print the champion's settings.
    """
    if status["champion"]:
        _print_champion(status, console, with_config)
    else:
        console.print("There is no champion.")
    if days := status.get("days"):
        console.print(f"{len(days)} valid days, from {days[0]} to {days[-1]}")
    for day, reasons in list(status.get("refused_days", {}).items())[-MAX_PRINTED_ROWS:]:
        console.print(f"{day} failed the check {reasons[0]}")
    for day, reason in status.get("accepted_days", {}).items():
        console.print(f"{day} was accepted by {reason}")
    for removal in status.get("removals", [])[-MAX_PRINTED_ROWS:]:
        console.print(
            f"{removal['rows']:,} rows of {removal['days'][0]} to {removal['days'][-1]} were "
            f"dropped by {removal['who']}: {removal['why']}"
        )
    if published_days := status.get("published_days"):
        console.print(f"Lists are published up to {published_days[-1]}")

    manual_changes = [event for event in status["changes"] if event["action"] != "promote"]
    events = sorted(status["runs"] + manual_changes, key=lambda event: event["at"])
    for event in events[-MAX_PRINTED_ROWS:]:
        day = f" for {event['date']}" if event["date"] else ""
        console.print(
            f"\n{event['at']}  {event['action']}  version {event['version']}{day}, "
            f"by {event['who']}"
        )
        console.print(f"  {event['why']}", style="dim")


def _print_champion(status: Json, console: Console, with_config: bool) -> None:
    model = status["provenance"]
    since = model["since"]
    pin = f", pinned by {status['pinned_by']}" if status["pinned_by"] else ""
    parent = f"version {model['parent']}" if model["parent"] else "none: a full retrain"
    test_data = model["date"] or "held-out events"
    kind = f" (the baseline {model['baseline']})" if model["baseline"] else ""
    lines = [
        f"Champion: version {model['version']}{kind}, tested on {test_data}{pin}",
        f"  since   {since['at']} ({since['action']} by {since['who']}): {since['why']}",
        f"  parent  {parent}",
        f"  code    {model['code_version']}",
        f"  data    {model['data_digest']}",
    ]
    if model["mlflow_run_id"]:
        lines.append(f"  MLflow  run {model['mlflow_run_id']}")
    lines.extend(f"  against {name}: {gain}" for name, gain in model["gate"].items())
    if with_config:
        lines.append(f"  config  {json.dumps(model['config'])}")
    console.print("\n".join(lines))


def _describe_event(event: PromotionEvent, log: PromotionLog) -> Json:
    date = log.versions[event.version].date
    fields = event.model_dump(include={"action", "version", "who", "why"})
    return fields | {"at": _format_time(event.written), "date": str(date) if date else None}


def _format_time(time: dt.datetime | None) -> str | None:
    return time.isoformat(timespec="seconds") if time else None
