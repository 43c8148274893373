"""Prints the paper's Table 2 and Table 3 for the data of one config, as Markdown.

    python benchmarks/accuracy.py CONFIG [--first-day D --days N] [--set key.path=value]...

The pipeline's own stages prepare the data. Under the daily split, a model is trained once, before
the first day. Histories and trends then advance daily, and the users who were active in the
training window are pooled.
"""

import argparse
import datetime as dt
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from multi_day_evaluation import (
    CASE_COUNT_COLUMN,
    METRIC_COLUMNS,
    Metrics,
    TestDays,
    evaluate_model,
    run_pipeline,
)

from cobra_jobs.cli import silence_libraries
from cobra_jobs.config import load_config
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.runner import run_until
from cobra_jobs.pipeline.stages.train import load_training_data
from cobra_jobs.registry.gate import MODEL
from cobra_jobs.workspace.outputs import TrainOutput
from cobra_model.items.rqvae import train_rqvae
from cobra_model.model import Model
from cobra_model.settings import PRESETS
from cobra_model.training.train import train_model

DEFAULT_SYSTEM = "default"
SHUFFLED_TIES_SYSTEM = "shuffled_ties"
SYSTEMS = [*PRESETS, SHUFFLED_TIES_SYSTEM]
TRAINING_TIME_COLUMN = "Training, s"


class RowKey(NamedTuple):
    """A row of the table: a preset or a baseline, and its treatment of seen items."""

    system: str
    exclude_seen: bool


def load_or_train_model(run: RunContext, seed: int) -> tuple[Model, float]:
    """Get the model of one seed.

    The config's own seed goes through the pipeline, which reuses an earlier result. Other seeds
    are trained in this process on the same data, so that Spark does not run again.

    Args:
        run: The run of the first test day.
        seed: The seed of the RQ-VAE and of training.

    Returns:
        The model, and the seconds that its training took.
    """
    config = run.config
    if seed == config.seed:
        run_until(run, "train")
        result = run.results[TrainOutput]
        return Model.load(result.directory), result.seconds
    run_until(run, "embed")
    data = load_training_data(run)
    rqvae = train_rqvae(data.catalogue, config.model.ids, seed)
    start_time = time.perf_counter()
    model = train_model(data, config.model, config.objective, rqvae=rqvae, seed=seed).model
    return model, time.perf_counter() - start_time


def evaluate_seed(system: str, test_days: TestDays, seed: int) -> Iterator[tuple[RowKey, Metrics]]:
    """Train and evaluate one seed of one system.

    The daily split keeps seen items, and leave-one-out excludes them. Seed 0 adds the baselines
    to the default system and, under leave-one-out, a row that keeps seen items to every system.

    Args:
        system: One of `SYSTEMS`.
        test_days: The test data, under the system's config.
        seed: The seed.

    Yields:
        Each row's key and metrics.
    """
    config = test_days.config
    first_day = test_days.days[0] if config.is_daily else None
    model, training_seconds = load_or_train_model(run_pipeline(config, first_day, "split"), seed)
    exclude_seen = not config.is_daily
    include_baselines = system == DEFAULT_SYSTEM and seed == 0
    timing = {TRAINING_TIME_COLUMN: training_seconds}

    results = evaluate_model(model, test_days, exclude_seen, include_baselines)
    yield RowKey(system, exclude_seen), results.pop(MODEL) | timing
    for baseline, metrics in results.items():
        yield RowKey(baseline, exclude_seen), metrics
    if exclude_seen and seed == 0:
        results = evaluate_model(model, test_days, exclude_seen=False)
        yield RowKey(system, exclude_seen=False), results[MODEL] | timing


def print_table(rows: dict[RowKey, list[Metrics]]) -> None:
    """Print the mean over the seeds of each cell, and the standard deviation of each metric.

    Args:
        rows: For each row, the metrics of each seed.
    """
    value_titles = [*METRIC_COLUMNS, CASE_COUNT_COLUMN, TRAINING_TIME_COLUMN]
    titles = ["System", "Seen", "Seeds", *value_titles]
    print(f"| {' | '.join(titles)} |")
    print("|---" * len(titles) + "|")
    for key in sorted(rows, key=lambda key: key.exclude_seen, reverse=True):
        seed_metrics = rows[key]
        cells = [key.system, "removed" if key.exclude_seen else "kept", str(len(seed_metrics))]
        cells += [_format_cell(title, seed_metrics) for title in value_titles]
        print(f"| {' | '.join(cells)} |", flush=True)


def _format_cell(title: str, seed_metrics: Sequence[Metrics]) -> str:
    values = [metrics[title] for metrics in seed_metrics if title in metrics]
    if not values:
        return ""
    mean = np.mean(values)
    if title not in METRIC_COLUMNS:
        return f"{mean:,.0f}"
    if len(values) == 1:
        return f"{mean:.4f}"
    return f"{mean:.4f} ±{np.std(values, ddof=1):.4f}"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config", type=Path)
    parser.add_argument("--first-day", type=dt.date.fromisoformat)
    parser.add_argument("--days", type=int, default=1)
    parser.add_argument(
        "--seeds", type=int, default=3, help="seeds of the default system; the others have one"
    )
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY.PATH=VALUE")
    return parser.parse_args()


def main() -> None:
    """Evaluate the systems that the command line selects."""
    arguments = _parse_arguments()
    silence_libraries()

    rows: dict[RowKey, list[Metrics]] = defaultdict(list)
    for system in arguments.systems:
        override = "split.ties=shuffle" if system == SHUFFLED_TIES_SYSTEM else f"preset={system}"
        config = load_config(arguments.config, [*arguments.set, override])
        if config.is_daily and system == SHUFFLED_TIES_SYSTEM:
            continue  # The daily split always shuffles ties.
        test_days = TestDays.prepare(config, arguments.first_day, arguments.days)
        seed_count = arguments.seeds if system == DEFAULT_SYSTEM else 1
        for seed in range(seed_count):
            for key, metrics in evaluate_seed(system, test_days, seed):
                rows[key].append(metrics)
                print(key, f"seed {seed}", metrics, file=sys.stderr, flush=True)
    print_table(rows)


if __name__ == "__main__":
    main()
