from dataclasses import replace

import ir_measures
import numpy as np
import pytest

from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.evaluation.accumulator import CUTOFFS, MetricAccumulator
from cobra_model.evaluation.batch import iterate_evaluation_batches
from cobra_model.evaluation.metrics import compute_diversity
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.training.baseline_tuning import BASELINE_CHOICES
from support import synthetic_data
from support.synthetic_data import ITEM_COUNT, format_item_id


def test_metrics_agree_with_ir_measures(recommender):
    rng = np.random.default_rng(0)
    snapshot = recommender.snapshot
    sequences = synthetic_data.generate_sequences(60, 4)
    histories = [items[: user % 4] for user, items in enumerate(sequences)]
    item_ids = snapshot.id_map.ids.to_pylist() + [f"unknown {index}" for index in range(10)]
    targets = [rng.choice(item_ids, rng.integers(1, 20), replace=False).tolist() for _ in range(60)]
    dataset = synthetic_data.build_sequence_dataset(
        histories, now=[snapshot.now] * 60, targets=targets
    )
    accumulator = MetricAccumulator()
    run = []
    for batch in iterate_evaluation_batches(dataset, snapshot.id_map, batch_size=25):
        ranking = recommender.rank(batch.histories, max(CUTOFFS))
        accumulator.add(batch, ranking, snapshot)
        for row in ranking.to_table(batch.user_ids, snapshot.id_map).to_pylist():
            run.append(ir_measures.ScoredDoc(row["user_id"], row["item_id"], -row["rank"]))

    qrels = {f"u{user}": dict.fromkeys(items, 1) for user, items in enumerate(targets)}
    measures = {f"recall_at_{k}": ir_measures.R @ k for k in CUTOFFS}
    measures |= {f"ndcg_at_{k}": ir_measures.nDCG @ k for k in CUTOFFS}
    expected = ir_measures.calc_aggregate(measures.values(), qrels, run)
    means = accumulator.get_means()
    for name, measure in measures.items():
        assert means[name] == pytest.approx(expected[measure]), name
    assert accumulator.user_counts["new_users"] == 15
    assert accumulator.user_counts["users_with_history"] == 45


def test_diversity_counts_distinct_semantic_ids():
    assert compute_diversity(np.array([[4, 4, 7, 0], [0, -1, -1, -1]]), k=3).tolist() == [2, 1]


def compute_reference_scores(sequences, history):
    """Return each baseline's score of every item. Event `d` of a sequence is on day `d`."""
    interactions = np.zeros((len(sequences), ITEM_COUNT))
    popularity = np.zeros(ITEM_COUNT)
    for user, items in enumerate(sequences):
        for day, item in enumerate(items):
            interactions[user, item] = 1
            popularity[item] += 0.5 ** (-day / 7)
    popularity /= popularity.max()
    repeats = np.zeros(ITEM_COUNT)
    for day, item in enumerate(history):
        repeats[item] += 0.5 ** ((len(history) - day) / 60)
    columns = interactions / np.sqrt(interactions.sum(0) + 9)
    item_knn = repeats @ columns.T @ columns
    item_knn /= max(item_knn.max(), 1e-12)
    return {
        "popular": popularity,
        "repeat": repeats + 0.3 * popularity,
        "item_knn": item_knn,
        "blend": repeats + 0.5 * item_knn + 0.5 * popularity,
    }


@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize("name", ["popular", "repeat", "item_knn", "blend"])
def test_each_baseline_equals_a_dense_reference(recommender, catalogue, name, exclude_seen):
    sequences = np.random.default_rng(0).integers(40, size=(60, 5)).tolist()
    id_sequences = [[format_item_id(item) for item in items] for items in sequences]
    statistics = ItemStatistics.from_sequences(
        synthetic_data.build_sequence_dataset(id_sequences), catalogue.id_map
    )
    available = np.arange(ITEM_COUNT) % 7 != 0
    lengths = [5, 1, 3, 5, 2, 4]  # The last item is the target, so one history is empty.
    queries = [id_sequences[user][:length] for user, length in enumerate(lengths)]
    dataset = synthetic_data.build_evaluation_dataset(queries)
    [batch] = iterate_evaluation_batches(dataset, catalogue.id_map)
    model = replace(recommender.model, baselines={name: BASELINE_CHOICES[name][0]})
    snapshot = build_snapshot(model, catalogue, statistics).without_items(
        np.flatnonzero(~available)
    )
    baseline = Recommender(model, snapshot, "exclude" if exclude_seen else "allow", name)
    ranking = baseline.rank(batch.histories, 10)

    for user, length in enumerate(lengths):
        history = sequences[user][: length - 1]
        expected = compute_reference_scores(sequences, history)[name]
        expected /= 1 + expected
        expected[~available] = -1
        if exclude_seen:
            expected[history] = -1
        assert len(set(ranking.items[user])) == 10
        assert ranking.scores[user] == pytest.approx(expected[ranking.items[user]], abs=1e-5)
        assert ranking.scores[user] == pytest.approx(np.sort(expected)[::-1][:10], abs=1e-5)
