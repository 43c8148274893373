"""Commands that recommend with the champion."""

import os
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError
from rich import box
from rich.console import Console
from rich.table import Table

from cobra_jobs.cli.common import AsJson, ConfigPath, Overrides, Port, console, print_result
from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError

if TYPE_CHECKING:
    from cobra_jobs.serving.messages import RecommendRequest

commands = typer.Typer()
command = partial(commands.command, rich_help_panel="Serving")

Tau = Annotated[float | None, typer.Option(help="BeamFusion's τ.")]
Psi = Annotated[float | None, typer.Option(help="BeamFusion's ψ.")]


@command("recommend")
def recommend_items(
    config_path: ConfigPath,
    user: Annotated[str | None, typer.Option(help="A user of the log.")] = None,
    history: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="Item ids, oldest first.")
    ] = None,
    k: Annotated[int, typer.Option("-k", help="The number of items.")] = 10,
    tau: Tau = None,
    psi: Psi = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Recommend items with the champion."""
    if user is None and history is None:
        raise JobError("Give --user, --history or both.")
    config = load_config(config_path, overrides)
    from cobra_jobs.serving.bundle import ModelBundle
    from cobra_jobs.serving.responses import answer_requests

    item_ids = [item_id for item_id in (history or "").split(",") if item_id.strip()]
    request = _validate_request(user_id=user, history=item_ids, k=k, tau=tau, psi=psi, details=True)
    [response] = answer_requests(ModelBundle.from_config(config), [request])
    if isinstance(response, Exception):
        raise response
    print_result(response, as_json, _print_recommendations)


@command("serve")
def serve_http(
    config_path: ConfigPath,
    port: Port = 8000,
    host: Annotated[str, typer.Option(help="Off loopback, COBRA_TOKEN must be set.")] = "127.0.0.1",
    overrides: Overrides = None,
) -> None:
    """Serve recommendations over HTTP, following the champion."""
    config = load_config(config_path, overrides)
    from cobra_jobs.serving.server import run_server

    run_server(config, host, port, os.environ.get("COBRA_TOKEN"), console.print)


@command("experiment")
def manage_experiment(
    config_path: ConfigPath,
    start: Annotated[str | None, typer.Option(metavar="NAME", help="Start one.")] = None,
    challenger: Annotated[
        int | None, typer.Option(metavar="VERSION", help="The default is the champion.")
    ] = None,
    tau: Tau = None,
    psi: Psi = None,
    share: Annotated[
        float, typer.Option(min=0.001, max=0.999, help="The challenger's fraction of users.")
    ] = 0.1,
    stop: Annotated[bool, typer.Option("--stop", help="End the one that is running.")] = False,
    name: Annotated[str | None, typer.Option(help="Report on an earlier one.")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Start or stop an A/B test, or report on the latest."""
    from cobra_jobs.registry import experiments
    from cobra_jobs.workspace.layout import Workspace

    config = load_config(config_path, overrides)
    workspace = Workspace(config.workspace)
    if not start and (challenger, tau, psi) != (None, None, None):
        raise JobError("--challenger, --tau and --psi need --start NAME.")
    _validate_request(tau=tau, psi=psi)
    if stop:
        experiments.stop_experiment(workspace)
        console.print("Stopped. Every user now gets the champion.", style="dim")
    if start:
        experiment = experiments.start_experiment(workspace, start, share, challenger, tau, psi)
        print_result(experiment.model_dump(), as_json, _print_arms)
    if start or stop:
        return

    from cobra_jobs.reporting.experiment_results import build_experiment_results

    by_name = experiments.list_experiments(workspace)
    name = name or next(reversed(by_name), "")
    if name not in by_name:
        raise JobError(f"The experiments are: {', '.join(by_name) or 'none'}. See --start.")
    print_result(build_experiment_results(config, by_name[name]), as_json, _print_experiment)


def _validate_request(**fields: object) -> RecommendRequest:
    from cobra_jobs.serving.messages import RecommendRequest

    try:
        return RecommendRequest.model_validate(fields)
    except ValidationError as error:
        detail = error.errors()[0]
        raise JobError(f"{detail['loc'][0]}: {detail['msg']}, not {detail['input']!r}.") from error


def _print_recommendations(response: dict[str, Any], console: Console) -> None:
    if response["unknown_items"]:
        console.print(f"Skipped, as not in the catalogue: {', '.join(response['unknown_items'])}")
    heading = "Recommended"
    if response["trending"]:
        heading = "No history is known, so this is what is trending"
    version = f"version {response['model_version']}"
    if response["baseline"]:
        version += f", the baseline {response['baseline']}"
    console.print(f"{heading} ({version}, logs up to {response['date']}):")
    table = Table("Item", "Score", "Title", box=box.SIMPLE_HEAD)
    for item in response["items"]:
        table.add_row(item["item_id"], f"{item['score']:.4f}", item["title"])
    console.print(table)


def _print_arms(experiment: dict[str, Any], console: Console) -> None:
    console.print(f"{experiment['name']}: {experiment['share']:.0%} of users get the challenger.")
    for name, arm in experiment["arms"].items():
        settings = [f"{key} {value}" for key, value in arm.items() if value is not None]
        console.print(f"  {name}: {', '.join(settings)}")


def _print_experiment(results: dict[str, Any], console: Console) -> None:
    _print_arms(results, console)
    table = Table("Per user", "Control", "Challenger", "Lift", "95% interval", box=box.SIMPLE_HEAD)
    table.add_row("users", *(f"{count:,}" for count in results["users"].values()))
    for name, metric in results["metrics"].items():
        cells = [name, f"{metric['control']:.4f}", f"{metric['challenger']:.4f}"]
        if metric["interval"]:
            low, high = metric["interval"]
            cells += [f"{metric['lift']:+.1%}", f"{low:+.1%} to {high:+.1%}"]
        table.add_row(*cells)
    console.print(table)
    sample_ratio = results["sample_ratio"]
    outcome = "as planned" if sample_ratio["sound"] else "NOT as planned, so do not trust the lift"
    console.print(f"The arms' sizes are {outcome} (p = {sample_ratio['p_value']:.2g}).")
