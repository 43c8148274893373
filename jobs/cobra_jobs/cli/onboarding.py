"""Commands that get a new user to a config."""

import datetime as dt
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from cobra_jobs.cli import pipeline, reports, serving
from cobra_jobs.cli.common import Overrides, console
from cobra_jobs.config import Config, load_config
from cobra_jobs.onboarding import amazon

DEMO_HISTORY_ROWS = 10

commands = typer.Typer()
command = partial(commands.command, rich_help_panel="Starting")

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="The default is inferred.")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="For the config and the workspace.")]


@command("init")
def initialize_project(
    directory: Directory,
    events: Annotated[str, typer.Option(metavar="PATH", help="A file, directory, glob or table.")],
    items: Annotated[
        str | None, typer.Option(metavar="PATH", help="The catalogue, if you have one.")
    ] = None,
    user: Column = None,
    item: Column = None,
    time: Column = None,
    event_type: Annotated[
        str | None, typer.Option("--type", metavar="COLUMN", help="The default is inferred.")
    ] = None,
    item_id: Column = None,
    text: Annotated[
        str | None, typer.Option(metavar="A,B", help="The columns that describe an item.")
    ] = None,
    time_format: Annotated[str | None, typer.Option(help="Such as 'd/M/yyyy H:mm'.")] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The columns of events with no header.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of CSV files.")] = "utf-8",
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="For a log too sparse to test on one day.")
    ] = False,
) -> None:
    """Inspect your files and write DIR/cobra.yaml."""
    from cobra_jobs.onboarding.init import InitOptions, write_config

    options = InitOptions(
        user=user,
        item=item,
        time=time,
        event_type=event_type,
        time_format=time_format,
        item_id=item_id,
        text=text.split(",") if text else None,
        columns=columns.split(",") if columns else None,
        encoding=encoding,
        leave_one_out=leave_one_out,
    )
    config_path = write_config(directory, events, items, options)
    console.print(config_path.read_text("utf-8"))
    console.print(f"Check the above, then: cobra run {config_path}")


@command("download")
def download_data_set(
    name: amazon.DataSet,
    directory: Directory,
    source: Annotated[str, typer.Option(metavar="URL", help="A mirror.")] = amazon.PUBLISHER_URL,
) -> None:
    """Download one of the paper's Amazon data sets, and write its config."""
    config_path = amazon.download_data_set(name, directory, source, console.print)
    console.print(f"Next: cobra run {config_path}")


@command("demo")
def run_demo(
    directory: Annotated[
        Path, typer.Option("--folder", help="The directory for its data, config and workspace.")
    ] = Path("cobra-demo"),
    overrides: Overrides = None,
) -> None:
    """Run the whole pipeline on real grocery purchases."""
    from cobra_jobs.onboarding.demo import SAMPLE_USER, TEST_DAY, prepare_demo

    config_path = prepare_demo(directory)
    console.print(
        "The Complete Journey (84.51°): the first quarter of 2017 and the products sold in it, "
        f"with default settings.\nConfig: {config_path}"
    )
    test_day = dt.datetime.combine(TEST_DAY, dt.time())
    pipeline.run_pipeline(config_path, test_day, overrides=overrides)
    _print_purchases(load_config(config_path, overrides), SAMPLE_USER)
    serving.recommend_items(config_path, SAMPLE_USER, overrides=overrides)
    reports.extend_report(config_path, test_day, overrides)


def _print_purchases(config: Config, user_id: str) -> None:
    from cobra_jobs.serving.bundle import ModelBundle

    bundle = ModelBundle.from_config(config)
    item_ids = bundle.get_history(user_id).item_ids
    table = Table("Times", "Product", box=box.SIMPLE_HEAD)
    for item_id, count in Counter(reversed(item_ids)).most_common(DEMO_HISTORY_ROWS):
        table.add_row(str(count), *bundle.champion.get_titles([item_id]))
    console.print(
        f"\nHousehold {user_id} made {len(item_ids)} purchases in 60 days. The commonest:"
    )
    console.print(table)
