"""Commands that show how models performed."""

import datetime as dt
from functools import partial
from typing import Annotated

import typer

from cobra_jobs.cli.common import (
    AsJson,
    ConfigPath,
    FirstDay,
    LastDay,
    Overrides,
    TestDay,
    console,
    get_date,
    print_result,
)
from cobra_jobs.config import load_config

commands = typer.Typer()
command = partial(commands.command, rich_help_panel="Reports")

ModelName = Annotated[str, typer.Argument(help="A version, or a test day.")]


@command("report")
def extend_report(
    config_path: ConfigPath, date: TestDay = None, overrides: Overrides = None
) -> None:
    """Add the paper's analyses to a run's report: τ, cosines by ID, and a map of the items."""
    from cobra_jobs.pipeline.context import RunContext
    from cobra_jobs.pipeline.plan import Plan
    from cobra_jobs.pipeline.progress import ProgressDisplay
    from cobra_jobs.pipeline.runner import run_until
    from cobra_jobs.reporting.analyses import write_analyses
    from cobra_jobs.reporting.page import write_report
    from cobra_jobs.workspace.leases import hold_lease

    config = load_config(config_path, overrides)
    plan = Plan.from_sources(config, get_date(date))
    context = RunContext(plan, ProgressDisplay(show_reused=False))
    with hold_lease(context.workspace):
        run_until(context, "evaluate")
        with context.display.track_task("analyses"):
            write_analyses(context.results, context.workspace)
            report_path = write_report(context.results, config, context.mlflow_store)
    console.print(f"Report, with the paper's analyses: {report_path}")


@command("compare")
def compare_versions(
    config_path: ConfigPath,
    first: ModelName,
    second: ModelName,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show two runs side by side: their metrics, and the settings that differ."""
    from cobra_jobs.reporting import compare
    from cobra_jobs.workspace.layout import Workspace

    workspace = Workspace(load_config(config_path, overrides).workspace)
    result = compare.compare_versions(workspace, first, second)
    print_result(result, as_json, compare.print_version_comparison)


@command("trend")
def compare_days(
    config_path: ConfigPath,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Compare the days of a backfill, each and pooled, with the champion and the baselines."""
    from cobra_jobs.reporting import compare
    from cobra_jobs.workspace.layout import Workspace

    workspace = Workspace(load_config(config_path, overrides).workspace)
    result = compare.compare_days(
        workspace, get_date(first_day) or dt.date.min, get_date(last_day) or dt.date.max
    )
    print_result(result, as_json, compare.print_day_comparison)
