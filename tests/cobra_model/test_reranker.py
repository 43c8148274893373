"""The second stage, and what is learned from held-out days."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import cobra_model
from cobra_model.data.catalogue import Catalogue
from cobra_model.data.histories import SECONDS_PER_DAY, Histories
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.data.neighbours import Neighbours
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.errors import ModelError, RequestError
from cobra_model.items.behaviour import embed_behaviour
from cobra_model.ranking.features import build_candidate_features
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.training.examples import iterate_training_batches
from cobra_model.training.reranker_training import RankingExample, train_reranker
from cobra_model.training.train import create_trainer
from cobra_model.training.training_data import TrainingData
from support import synthetic_data
from support.synthetic_data import ITEM_COUNT, format_item_id

SMALL_MODEL = {"network": {"width": 16}, "ids": {"steps": 10}, "training": {"steps": 40}}
COLUMNS = ["user_id", "item_id", "time"]
START = pd.Timestamp(2024, 3, 1)
KINDS = ["Tea", "Boots", "Lamp", "Novel", "Drill"]


def get_items(recommender, histories, k=3, **options):
    return recommender.recommend(histories, k, **options)["item_id"].to_pylist()


def generate_random_sequences(seed, length):
    indices = np.random.default_rng(seed).integers(ITEM_COUNT, size=(80, length))
    return [[format_item_id(index) for index in row] for row in indices]


@pytest.mark.parametrize("text_model", ["column:embedding", "events:"])
def test_no_feature_of_a_validation_day_depends_on_that_day_or_later(
    recommender, catalogue, text_model
):
    """The features must equal those of a log that ends before the day."""
    settings = recommender.model.settings.model_copy(update={"text_model": text_model})
    model = replace(recommender.model, settings=settings, objective="next_day")
    if text_model == "events:":  # The RQ-VAE reads embeddings of another size.
        events = pd.DataFrame(
            [(0, "a", 0), (0, "b", 1), (0, "a", SECONDS_PER_DAY)], columns=COLUMNS
        )
        model = cobra_model.fit(events, settings=SMALL_MODEL).model

    past = generate_random_sequences(seed=0, length=3)
    features = []
    for seed in (1, 2):
        future = generate_random_sequences(seed, length=3)
        sequences = [first + second for first, second in zip(past, future, strict=True)]
        dataset = synthetic_data.build_sequence_dataset(sequences)
        statistics = ItemStatistics.from_sequences(dataset, catalogue.id_map)
        if text_model == "events:":
            embeddings = embed_behaviour(statistics)
            catalogue = Catalogue.from_embeddings(
                catalogue.id_map.ids, catalogue.metadata, embeddings
            )
        data = TrainingData(dataset, catalogue, statistics)
        served, batch = next(data.iterate_validation_sets(model))
        assert batch.histories.lengths.tolist() == [3] * 80
        features.append(build_candidate_features(served.retriever, batch.histories, False))
    np.testing.assert_array_equal(features[0].items, features[1].items)
    is_item = features[0].items != NO_ITEM
    np.testing.assert_array_equal(features[0].values[is_item], features[1].values[is_item])
    past_items = catalogue.id_map.get_indices(set().union(*past))
    assert set(features[0].items[is_item]) <= set(past_items)


def test_a_validation_day_has_the_snapshot_that_would_have_been_served(recommender, catalogue):
    sequences = generate_random_sequences(seed=0, length=6)
    datasets = [
        synthetic_data.build_sequence_dataset([items[:length] for items in sequences])
        for length in (6, 3)
    ]
    whole, past = [ItemStatistics.from_sequences(dataset, catalogue.id_map) for dataset in datasets]
    data = TrainingData(datasets[0], catalogue, whole)
    served, _ = next(data.iterate_validation_sets(recommender.model))
    expected = build_snapshot(recommender.model, catalogue, past)
    items = np.flatnonzero(past.has_events)
    served_features = served.snapshot.signals.features[items]
    np.testing.assert_array_equal(served_features, expected.signals.features[items])
    np.testing.assert_array_equal(served.snapshot.get_factors(items), expected.get_factors(items))


def test_neighbours_equal_a_dense_reference():
    rng = np.random.default_rng(0)
    baskets = rng.random((30, 3, 9)) < 0.3  # By user, day and item.
    baskets[:, :, 0] = True
    users, days, items = np.nonzero(baskets)
    offsets = np.searchsorted(users, np.arange(31))
    columns = {"items": items, "times": days * SECONDS_PER_DAY}
    histories = Histories(columns, offsets[:-1], offsets[1:], np.zeros(30, int))
    neighbours = Neighbours.from_histories(histories, item_count=10, time_scale=1)

    user_items = baskets.any(1) / np.sqrt(baskets.any(1).sum(0) + 9)
    shares = baskets / (baskets.sum((0, 1)) + 9)
    decay = 0.5 ** (np.array([2, 1, 0]) / 14)[:, None]
    weighted = baskets * decay / np.sqrt(baskets.sum(2, keepdims=True))
    recent_items = (baskets * decay**4).sum(1) / np.sqrt(baskets.any(1).sum(1, keepdims=True) + 1)
    expected = [
        user_items.T @ user_items,
        (baskets.any(1) / (baskets.any(1).sum(0) + 9)).T @ recent_items,
        np.einsum("udi,udj->ij", shares, weighted),
        np.einsum("udi,udj->ij", shares[:, :-1], weighted[:, 1:]),
    ]
    scores = neighbours.sum_weights(10, np.arange(10), np.arange(10), np.ones((4, 10)))
    actual = scores.get_values(np.tile(np.arange(10), (10, 1)))
    np.testing.assert_allclose(actual, np.pad(expected, [(0, 0), (0, 1), (0, 1)]), atol=1e-5)


def build_examples(target_feature, count):
    """The target has the highest value of one feature. Feature 0 is COBRA's score."""
    features = torch.randn(count, 20, 3, generator=torch.Generator().manual_seed(count))
    is_target = features[..., target_feature] == features[..., target_feature].amax(1, keepdim=True)
    return [RankingExample(*example, 1) for example in zip(features.half(), is_target, strict=True)]


def test_the_reranker_learns_a_feature_that_cobra_lacks():
    network = train_reranker(build_examples(target_feature=2, count=200), seed=0)
    examples = build_examples(target_feature=2, count=100)
    hits = [example.is_target[network(example.features.float()).argmax()] for example in examples]
    assert np.mean(hits) > 0.7


def test_a_reranker_with_too_few_examples_or_that_fails_on_the_newest_is_dropped():
    assert train_reranker(build_examples(target_feature=2, count=99), seed=0) is None
    examples = build_examples(target_feature=2, count=160) + build_examples(0, count=40)
    assert train_reranker(examples, seed=0) is None


def test_scores_are_probabilities_and_factorize_by_semantic_id(recommender):
    history = synthetic_data.generate_sequences(1, 3)
    rows = recommender.recommend(history, 100, details=True, tau=0.5, psi=8).to_pandas()
    assert rows.score.sum() == pytest.approx(1, abs=0.05)
    assert rows.score.is_monotonic_decreasing
    cascade = rows.query("source == 'cascade'")
    assert list(cascade.id_score * cascade.item_score) == pytest.approx(list(cascade.score))
    equal_ids = recommender.recommend(history, 100, details=True, tau=0).to_pandas()
    assert equal_ids.id_score.dropna().tolist() == pytest.approx(
        [1 / 7] * equal_ids.id_score.count()
    )


def test_a_baseline_is_saved_and_obeys_the_options(recommender, tmp_path):
    recommender.with_baseline("repeat").save(tmp_path)
    baseline = Recommender.load(tmp_path, seen="allow")
    history = ["00007", "00009", "00007"]
    assert set(get_items(baseline, [history], 2)) == {"00007", "00009"}
    assert get_items(baseline, [history], allow=["00009", "00050"]) == ["00009", "00050"]
    assert "00009" not in get_items(baseline.without_items(["00009"]), [history])


def test_short_lived_items_are_ranked_by_the_last_hours_without_a_catalogue():
    """Each evening's item is read on the next day. The morning's item has more events."""
    rng = np.random.default_rng(0)
    rows = []
    for day in range(12):
        for item, hour, count in ((day - 1, 9, 40), (day, 23, 5), (f"morning {day}", 8, 50)):
            time = START + pd.Timedelta(days=day, hours=hour)
            rows += [(user, item, time) for user in rng.choice(300, count, replace=False)]
    fitted = cobra_model.fit(pd.DataFrame(rows, columns=COLUMNS), settings=SMALL_MODEL)
    assert get_items(fitted, [["3"], []], k=1) == ["11", "11"]
    assert fitted.model.baselines["trending"].count_name in ("1h", "4h")
    assert get_items(fitted.with_baseline("trending"), [[]], k=1) == ["11"]
    with pytest.raises(RequestError, match="trained without `items`"):
        fitted.with_items(pa.table({"item_id": ["new"]}))


def test_semantic_ids_from_behaviour_group_items_with_the_same_users_whatever_their_ids():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(400), 8)
    items = users % 4 * 16 + rng.integers(16, size=len(users))
    times = rng.integers(4 * SECONDS_PER_DAY, size=len(users))
    ids_by_item = []
    for names in (np.arange(64), rng.permutation(64)):
        events = {"user_id": users, "item_id": names[items], "time": times}
        settings = SMALL_MODEL | {"ids": {"steps": 50}, "training": {"steps": 2}, "reranker": False}
        snapshot = cobra_model.fit(events, settings=settings).snapshot
        ids_by_item.append(snapshot.item_shards[snapshot.id_map.get_indices(names)].reshape(4, 16))
    for semantic_ids in ids_by_item:
        assert (semantic_ids == semantic_ids[:, :1]).all()
        assert len(set(semantic_ids[:, 0])) == 4


def test_target_types_are_predicted_from_the_other_types():
    """Users buy what they put in the cart the day before, and never what they only viewed."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(60):
        for day in range(8):
            viewed, carted = rng.choice(200, 2, replace=False)
            time = START + pd.Timedelta(days=day)
            rows += [(user, viewed, time, "view"), (user, viewed, time, "View")]
            rows += [
                (user, carted, time, "cart"),
                (user, carted, time + pd.Timedelta(days=1), "buy"),
            ]
    events = pd.DataFrame(rows, columns=[*COLUMNS, "action"])
    events = events[events.time < START + pd.Timedelta(days=8)]
    fitted = cobra_model.fit(events, type="action", target_types=["BUY"], settings=SMALL_MODEL)
    assert list(fitted.model.event_types.names) == ["view", "cart", "buy"]
    types = [["cart", None], ["view", "Cart"]]
    assert get_items(fitted, fitted.as_table([[1, 2], [1, 2]], types=types), k=1) == ["1", "2"]
    with pytest.raises(RequestError, match=r"`types\[0\]` has 1 types, but .* has 2 items"):
        fitted.as_table([[1, 2]], types=[["cart"]])
    with pytest.raises(ModelError, match=r"target_types \['sale'\].*\['view', 'cart', 'buy'\]"):
        cobra_model.fit(events, type="action", target_types=["sale"])


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_new_item_ranks_among_its_kind(is_listed):
    """Each user buys one kind. The new item is in the first catalogue, or is added afterwards."""
    rng = np.random.default_rng(0)
    kind_vectors = rng.standard_normal((len(KINDS), 96))
    vectors = kind_vectors[np.arange(61) % 5] + 0.3 * rng.standard_normal((61, 96))
    items = pa.table({"item_id": np.arange(61), "embedding": vectors.tolist()})
    users = rng.integers(100, size=1500)
    events = {
        "user_id": users,
        "item_id": users % 5 + 5 * rng.integers(12, size=len(users)),
        "time": rng.integers(20 * SECONDS_PER_DAY, size=len(users)),
    }
    settings = SMALL_MODEL | {"text_model": "column:embedding"}
    fitted = cobra_model.fit(events, items if is_listed else items[:60], settings=settings)
    assert fitted.model.reranker is not None
    ranked = get_items(fitted.with_items(items), [[0, 5, 10]], k=61, seen="exclude")
    assert ranked.index("60") < 10


def test_an_item_is_no_target_and_no_negative_before_its_first_day(recommender, catalogue):
    dataset = synthetic_data.build_sequence_dataset(
        [["00001", "00002", "00003"], ["00003", "00001"]]
    )
    data = TrainingData(
        dataset, catalogue, ItemStatistics.from_sequences(dataset, catalogue.id_map)
    )
    model = recommender.model
    trainer = create_trainer(data, model.settings, "next_day", rqvae=model.rqvae)
    rng = np.random.default_rng(0)
    examples = next(iterate_training_batches(trainer.model, data, -np.inf, np.inf, rng))
    assert sorted(examples.get_targets().item_indices) == [1, 3]
    offsets = trainer.collator.collate(examples, rng).logit_offsets
    assert (offsets > -100).tolist() == [[True, False, True], [True, True, True]]
