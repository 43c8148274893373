"""Compares a model after two weeks of warm starts with a full retrain on the same day.

    python benchmarks/warm_start.py CONFIG --first-day D [--set key.path=value]...

The first day is a full retrain, and each of the next 14 starts from the previous day's model. The
two final models are then evaluated on that last day and the 6 days after it.
"""

import argparse
import datetime as dt
import statistics
import time
from pathlib import Path

from multi_day_evaluation import CASE_COUNT_COLUMN, TestDays, evaluate_model, run_pipeline

from cobra_jobs.cli import silence_libraries
from cobra_jobs.config import load_config
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.runner import run_until
from cobra_jobs.pipeline.stages.train import load_training_data
from cobra_jobs.registry.gate import MODEL
from cobra_jobs.workspace.outputs import CheckOutput
from cobra_model.items.rqvae import train_rqvae
from cobra_model.model import Model
from cobra_model.training.train import train_model

WARM_START_DAY_COUNT = 14
TEST_DAY_COUNT = 7


def train_for_day(run: RunContext, parent_model: Model | None = None) -> tuple[Model, float]:
    """Train one day's model.

    Args:
        run: The day's run.
        parent_model: The model to warm-start from. Default: a full retrain.

    Returns:
        The model, and the seconds that training took, without those of the RQ-VAE.
    """
    config = run.config
    run_until(run, "embed")
    data = load_training_data(run)
    rqvae = None
    if parent_model is None:
        rqvae = train_rqvae(data.catalogue, config.model.ids, config.seed)
    start_time = time.perf_counter()
    result = train_model(
        data,
        config.model,
        config.objective,
        rqvae=rqvae,
        parent_model=parent_model,
        seed=config.seed,
    )
    return result.model, time.perf_counter() - start_time


def _print_row(name: str, model: Model, seconds: float, test_days: TestDays) -> None:
    metrics = evaluate_model(model, test_days, exclude_seen=False)[MODEL]
    print(
        f"| {name} | {seconds:.1f} | {metrics['R@50']:.4f} | {metrics['N@10']:.4f} "
        f"| {metrics[CASE_COUNT_COLUMN]} |"
    )


def main() -> None:
    """Train both models, and print their training times and metrics as Markdown."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config", type=Path)
    parser.add_argument("--first-day", type=dt.date.fromisoformat, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY.PATH=VALUE")
    arguments = parser.parse_args()
    silence_libraries()

    config = load_config(arguments.config, arguments.set)
    first_test_day = arguments.first_day + dt.timedelta(WARM_START_DAY_COUNT)
    test_days = TestDays.prepare(config, first_test_day, TEST_DAY_COUNT)
    valid_days = map(dt.date.fromisoformat, test_days.run.results[CheckOutput].output.valid_days)
    days = [day for day in valid_days if arguments.first_day <= day <= first_test_day]
    runs = [run_pipeline(config, day, "split") for day in days]

    warm_model, _ = train_for_day(runs[0])
    warm_durations = []
    for run in runs[1:]:
        warm_model, seconds = train_for_day(run, warm_model)
        warm_durations.append(seconds)
    cold_model, cold_seconds = train_for_day(runs[-1])

    print("| Start | Training, s | R@50 | N@10 | Cases |")
    print("|---|---|---|---|---|")
    _print_row("cold", cold_model, cold_seconds, test_days)
    _print_row("warm", warm_model, statistics.median(warm_durations), test_days)


if __name__ == "__main__":
    main()
