"""Commands that run stages."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from cobra_jobs.cli.common import (
    AsJson,
    ConfigPath,
    Overrides,
    TestDay,
    console,
    get_date,
    print_result,
)
from cobra_jobs.config import load_config
from cobra_jobs.errors import EXIT_NOT_READY, EXIT_SKIPPED, JobError
from cobra_jobs.pipeline.stages import STAGE_NAMES, STAGES
from cobra_jobs.workspace.outputs import PromoteOutput

commands = typer.Typer()

PlanName = Annotated[
    str | None,
    typer.Option(help="A name under which `ingest` saves the files and settings for later stages."),
]


@commands.command("run")
def run_pipeline(
    config_path: ConfigPath,
    date: TestDay = None,
    until: Annotated[str, typer.Option(metavar="STAGE", help="The last stage.")] = STAGE_NAMES[-1],
    overrides: Overrides = None,
    as_json: AsJson = False,
    plan_name: Annotated[str | None, typer.Option("--plan", hidden=True)] = None,
) -> None:
    """Run the pipeline. A stage whose inputs have not changed is reused."""
    from cobra_jobs.pipeline.context import RunContext
    from cobra_jobs.pipeline.plan import Plan
    from cobra_jobs.pipeline.republishing import republish_champion
    from cobra_jobs.pipeline.runner import run_until
    from cobra_jobs.reporting.summary import build_summary, print_summary

    if until not in STAGE_NAMES:
        raise JobError(f"--until takes one of {', '.join(STAGE_NAMES)}; not '{until}'.")
    config = load_config(config_path, overrides)
    if plan_name and until != STAGE_NAMES[0]:
        plan = Plan.load(config, plan_name)
    else:
        plan = Plan.from_sources(config, get_date(date))
        if plan_name:
            plan.save(plan_name)
    context = RunContext(plan)
    try:
        run_until(context, until)
    except Exception:
        # A day that gave no decision still gets the champion's recommendations.
        if until == STAGE_NAMES[-1] and PromoteOutput not in context.results:
            with suppress(Exception):  # the first error is the one to report
                republish_champion(config, context.results.date or plan.date)
        raise
    print_result(build_summary(context.results, plan.config), as_json, print_summary)


def _build_stage_command(stage: str) -> Callable[..., None]:
    def run_stage(
        config_path: ConfigPath,
        date: TestDay = None,
        overrides: Overrides = None,
        as_json: AsJson = False,
        plan: PlanName = None,
    ) -> None:
        run_pipeline(config_path, date, stage, overrides, as_json, plan)

    return run_stage


for _stage in STAGES:
    _register = commands.command(
        _stage.name, help=_stage.summary, rich_help_panel="Stages (each runs any that it needs)"
    )
    _register(_build_stage_command(_stage.name))


@commands.command("republish", rich_help_panel="Operating")
def republish_recommendations(
    config_path: ConfigPath,
    date: TestDay = None,
    if_possible: Annotated[
        bool, typer.Option("--if-possible", help="With no champion or no recent data, do nothing.")
    ] = False,
    allow_smaller: Annotated[
        bool, typer.Option("--allow-smaller", help="Replace the table even if it is much larger.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Publish the champion's lists from the latest clean data, with no new model."""
    from cobra_jobs.pipeline.republishing import republish_champion

    config = load_config(config_path, overrides)
    if if_possible:  # it follows a failed day, whose cause may be MLflow
        with suppress(JobError):
            republish_champion(config, get_date(date), allow_smaller)
        return

    from cobra_jobs.registry.mlflow_mirror import mirror_promotion_log
    from cobra_jobs.registry.mlflow_store import MlflowStore

    republish_champion(config, get_date(date), allow_smaller)
    mirror_promotion_log(MlflowStore(config))


@commands.command("ready", rich_help_panel="Operating")
def check_arrival(
    config_path: ConfigPath, date: TestDay = None, overrides: Overrides = None
) -> None:
    """Exit 0 if a day's logs have come or are overdue, 75 if not yet, and 99 if it is closed."""
    from cobra_jobs.pipeline.arrival import is_day_ready

    config = load_config(config_path, overrides)
    day = get_date(date)
    if day and config.events.is_closed(day):
        console.print(f"{day} is a closed day.")
        raise typer.Exit(EXIT_SKIPPED)
    if day and not is_day_ready(config, day):
        console.print(f"The logs of {day} have not come yet.")
        raise typer.Exit(EXIT_NOT_READY)
