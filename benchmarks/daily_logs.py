"""Compares COBRA, its baselines and outside systems' lists on the same users of a daily log.

    python benchmarks/daily_logs.py CONFIG --first-day D --days N [--lists NAME=PATH]...

The pipeline trains once, before the first day, and histories and counts then advance daily. A
day's users are those who also have an event in the window before it. A file of outside lists is
Parquet with the columns `date`, `user_id`, `rank` and `item_id`.
"""

import argparse
import datetime as dt
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from multi_day_evaluation import TestDays, run_pipeline

from cobra_jobs.cli import silence_libraries
from cobra_jobs.config import load_config
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.scoring import list_rankers
from cobra_jobs.pipeline.stages.train import load_training_data
from cobra_jobs.workspace.model_inputs import convert_to_date
from cobra_jobs.workspace.outputs import CheckOutput, TrainOutput
from cobra_model.data.event_types import EventTypes
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import FloatArray, IntArray
from cobra_model.evaluation.batch import EvaluationBatch
from cobra_model.evaluation.metrics import compute_ndcg, compute_recall
from cobra_model.model import Model
from cobra_model.recommender import Recommender
from cobra_model.retrieval.snapshot import Snapshot
from cobra_model.training.train import train_model

K = 50
NDCG_CUTOFF = 10

type Scores = dict[str, list[FloatArray]]  # By system: [users, 2] NDCG@10 and Recall@50.


def score_items(batch: EvaluationBatch, items: IntArray) -> FloatArray:
    """Score lists.

    Args:
        batch: The users and their targets.
        items: [Q, K] ranked item indices.

    Returns:
        [Q, 2] NDCG@10 and Recall@50.
    """
    hits, target_counts = batch.find_hits(items)
    ndcg = compute_ndcg(hits, target_counts, NDCG_CUTOFF)
    return np.column_stack([ndcg, compute_recall(hits, target_counts, K)])


def look_up_lists(lists: pd.DataFrame, snapshot: Snapshot, batch: EvaluationBatch) -> IntArray:
    """Select an outside system's lists for a day's users.

    Args:
        lists: The system's file.
        snapshot: The day's snapshot.
        batch: The day's users. One whom the file lacks gets an empty list.

    Returns:
        [Q, K] ranked item indices.
    """
    is_on_day = lists["date"] == pd.Timestamp(convert_to_date(snapshot.now))
    day_lists = lists[is_on_day & (lists["rank"] <= K)]
    rows = pd.Index(batch.user_ids.to_pylist()).get_indexer(day_lists["user_id"].astype(str))
    day_lists = day_lists[rows >= 0]
    items = np.full((len(batch.histories), K), NO_ITEM)
    items[rows[rows >= 0], day_lists["rank"] - 1] = snapshot.id_map.get_indices(
        day_lists["item_id"]
    )
    return items


def score_models(
    models: Mapping[str, Model],
    test_days: TestDays,
    outside_lists: Mapping[str, pd.DataFrame],
    targets: EventTypes | None,
    scores: Scores,
) -> None:
    """Score models on each test day.

    Args:
        models: The pipeline's model, under the name "", and any others.
        test_days: The test data.
        outside_lists: Each outside system's file.
        targets: The types to score on. Default: the model's own.
        scores: Receives the results.
    """
    for model_name, model in models.items():
        for snapshot, batch in test_days.iterate_test_sets(model, targets):
            recommender = Recommender(model, snapshot, test_days.config.recommend.seen)
            if model_name:
                ranking = recommender.rank(batch.histories, K)
                scores[model_name].append(score_items(batch, ranking.items))
                continue
            for name, ranker in list_rankers(recommender).items():
                scores[name].append(score_items(batch, ranker.rank(batch.histories, K).items))
            for name, lists in outside_lists.items():
                scores[name].append(score_items(batch, look_up_lists(lists, snapshot, batch)))


def train_without_network(run: RunContext, model: Model) -> Model:
    """Train the second stage beside a network that keeps its random weights.

    Args:
        run: The run that trained `model`.
        model: Provides the settings and the RQ-VAE.

    Returns:
        A model that has only the counted signals to learn from.
    """
    training = model.settings.training.model_copy(update={"steps": 2, "learning_rate": 1e-12})
    settings = model.settings.model_copy(update={"training": training})
    return train_model(load_training_data(run), settings, model.objective, rqvae=model.rqvae).model


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config", type=Path)
    parser.add_argument("--first-day", type=dt.date.fromisoformat, required=True)
    parser.add_argument("--days", type=int, default=1)
    parser.add_argument("--lists", action="append", default=[], metavar="NAME=PATH")
    parser.add_argument("--daily", action="store_true", help="run the pipeline on every day")
    parser.add_argument("--ablate", action="store_true", help="add a row without COBRA's network")
    parser.add_argument("--score-types", nargs="+", help="score on these event types only")
    parser.add_argument("--set", action="append", default=[], metavar="KEY.PATH=VALUE")
    return parser.parse_args()


def main() -> None:
    """Print NDCG@10 and Recall@50 of every system as Markdown."""
    arguments = _parse_arguments()
    silence_libraries()
    config = load_config(arguments.config, arguments.set)
    paths = dict(entry.split("=", 1) for entry in arguments.lists)
    outside_lists = {name: pd.read_parquet(path) for name, path in paths.items()}
    targets = EventTypes(target_names=arguments.score_types) if arguments.score_types else None

    test_days = TestDays.prepare(config, arguments.first_day, arguments.days)
    day_groups = [test_days.days]
    if arguments.daily:
        valid_days = test_days.run.results[CheckOutput].output.valid_days
        day_groups = [[day] for day in test_days.days if str(day) in valid_days]
    scores: Scores = defaultdict(list)
    for days in day_groups:
        # The next day's warm start needs the gate's decision.
        run = run_pipeline(config, days[0], "promote" if arguments.daily else "train")
        models = {"": Model.load(run.results[TrainOutput].directory)}
        if arguments.ablate:
            models["without the network"] = train_without_network(run, models[""])
        score_models(models, test_days.select_days(days), outside_lists, targets, scores)

    print("| System | User-days | N@10 | R@50 |")
    print("|---|---|---|---|")
    for name, parts in scores.items():
        values = np.concatenate(parts)
        ndcg, recall = values.mean(axis=0)
        print(f"| {name} | {len(values):,} | {ndcg:.4f} | {recall:.4f} |")


if __name__ == "__main__":
    main()
