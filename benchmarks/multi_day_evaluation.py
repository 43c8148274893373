"""Evaluation of one model on several test days, with the users of all days pooled."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cobra_jobs.config import Config
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.pipeline.runner import run_until
from cobra_jobs.pipeline.scoring import list_rankers
from cobra_jobs.registry.gate import MODEL
from cobra_jobs.workspace.model_inputs import ModelInputs, convert_to_seconds
from cobra_jobs.workspace.outputs import SplitOutput
from cobra_model.data.event_types import EventTypes
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.evaluation.accumulator import CUTOFFS, MetricAccumulator
from cobra_model.evaluation.batch import (
    EvaluationBatch,
    build_day_batch,
    iterate_evaluation_batches,
)
from cobra_model.model import Model
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot, encode_items
from cobra_model.retrieval.snapshot import Snapshot
from cobra_model.training.training_data import TrainingData
from feature_store.storage.arrow_tables import open_dataset

CASE_COUNT_COLUMN = "Cases"
# The target group and the metric behind each column title.
METRIC_COLUMNS = {
    "R@5": ("all", "recall_at_5"),
    "N@5": ("all", "ndcg_at_5"),
    "R@10": ("all", "recall_at_10"),
    "N@10": ("all", "ndcg_at_10"),
    **{f"R@{k}": ("all", f"recall_at_{k}") for k in CUTOFFS if k > 10},
    "First-time R@50": ("first_time_targets", "recall_at_50"),
}

type Metrics = dict[str, float]  # By column title.
type TestSet = tuple[Snapshot, EvaluationBatch]


def run_pipeline(config: Config, day: dt.date | None, last_stage: str) -> RunContext:
    """Run the pipeline's first stages.

    Args:
        config: The data set's config.
        day: The test day. Default: the last valid one.
        last_stage: The stage after which to stop.

    Returns:
        The run.
    """
    run = RunContext(Plan.from_sources(config, day))
    run_until(run, last_stage)
    return run


@dataclass(frozen=True)
class TestDays:
    """The test data of a range of days, from one `split` whose histories cover them all.

    Attributes:
        config: The data set's config.
        run: The run of the last day.
        days: The test days. Leave-one-out has none.
    """

    config: Config
    run: RunContext
    days: list[dt.date]

    @classmethod
    def prepare(cls, config: Config, first_day: dt.date | None, day_count: int) -> Self:
        """Run the pipeline up to `split`.

        Args:
            config: The data set's config.
            first_day: The first test day, which the daily split requires.
            day_count: The length of the range. Its last day must be valid.

        Returns:
            The test days.
        """
        if not config.is_daily:
            return cls(config, run_pipeline(config, None, "split"), [])
        if first_day is None:
            raise SystemExit("The daily split needs --first-day.")
        days = [first_day + dt.timedelta(offset) for offset in range(day_count)]
        window = {"history_days": config.split.history_day_count + day_count}
        wide_config = config.model_copy(update={"split": config.split.model_copy(update=window)})
        return cls(config, run_pipeline(wide_config, days[-1], "split"), days)

    def iterate_test_sets(
        self, model: Model, targets: EventTypes | None = None
    ) -> Iterator[TestSet]:
        """Build each day's snapshot from the events before it, as the pipeline does.

        Args:
            model: The model, which is not retrained between days.
            targets: The types to score on. Default: the model's own.

        Yields:
            A snapshot, and the day's users who have an event in the window before it.
        """
        results = self.run.results
        if not self.days:
            inputs = ModelInputs.for_test(self.config, results)
            snapshot = inputs.build_recommender(model).snapshot
            test_set = open_dataset(inputs.directory / "test")
            for batch in iterate_evaluation_batches(test_set, snapshot.id_map):
                yield snapshot, batch
            return

        inputs = ModelInputs.for_serving(self.config, results[SplitOutput].directory, results.date)
        catalogue = inputs.load_catalogue(model.settings.text_model)
        histories = open_dataset(inputs.directory / "histories")
        item_vectors = encode_items(model, catalogue)
        for day in self.days:
            now = convert_to_seconds(day)
            start_time = convert_to_seconds(day - dt.timedelta(self.config.split.history_day_count))
            statistics = ItemStatistics.from_sequences(histories, catalogue.id_map, start_time)
            batch = build_day_batch(statistics, now, targets or model.event_types)
            window_start = convert_to_seconds(day - dt.timedelta(self.config.split.window_days))
            last_times = batch.histories.times[batch.histories.stops - 1]
            batch = batch[np.flatnonzero(last_times >= window_start)]
            if len(batch.histories) == 0:
                continue
            data = TrainingData(histories, catalogue, statistics)
            past = data.truncate_at(now, model.settings.text_model)
            snapshot = build_snapshot(
                model, past.catalogue, past.item_statistics, now, item_vectors=item_vectors
            )
            yield snapshot.without_items(np.flatnonzero(~catalogue.metadata.available)), batch

    def select_days(self, days: list[dt.date]) -> Self:
        """Narrow the range.

        Args:
            days: Some of `self.days`.

        Returns:
            The test data of those days.
        """
        return replace(self, days=days)


def evaluate_model(
    model: Model, test_days: TestDays, exclude_seen: bool, include_baselines: bool = False
) -> dict[str, Metrics]:
    """Evaluate a model with each day's own histories and item statistics.

    Args:
        model: The model, which is not retrained between days.
        test_days: The test data.
        exclude_seen: Whether the items of a user's history are excluded from the rankings.
        include_baselines: Whether to evaluate the baselines and COBRA's own ranking too.

    Returns:
        The metrics and the number of test cases, by the names of `list_rankers`.
    """
    accumulators: dict[str, MetricAccumulator] = defaultdict(MetricAccumulator)
    for snapshot, batch in test_days.iterate_test_sets(model):
        recommender = Recommender(model, snapshot, "exclude" if exclude_seen else "allow")
        rankers = list_rankers(recommender) if include_baselines else {MODEL: recommender}
        for name, ranker in rankers.items():
            accumulators[name].add(batch, ranker.rank(batch.histories, max(CUTOFFS)), snapshot)
    return {name: _get_metrics(accumulator) for name, accumulator in accumulators.items()}


def _get_metrics(accumulator: MetricAccumulator) -> Metrics:
    metrics = {
        title: accumulator.get_means(group).get(metric, np.nan)
        for title, (group, metric) in METRIC_COLUMNS.items()
    }
    metrics[CASE_COUNT_COLUMN] = accumulator.user_counts["all"]
    return metrics
