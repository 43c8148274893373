from functools import partial

import numpy as np
import pytest
import torch
from upath import UPath

from cobra_model.errors import ModelError
from cobra_model.items.rqvae import train_rqvae
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.settings import ModelSettings
from cobra_model.training.train import train_model
from support.synthetic_data import ITEM_COUNT, format_item_id, generate_sequences


def measure_recall(recommender, sequences):
    """Return Recall@10 of each sequence's last item. A random list gives 0.09."""
    histories = [items[:-1] for items in sequences]
    day_times = [[86_400 * (19_000 + day) for day in range(len(items))] for items in histories]
    table = recommender.as_table(histories, day_times)
    table = table.append_column("now", [[times[-1] + 86_400 for times in day_times]])
    rows = recommender.recommend(table, 10).to_pylist()
    hits = [row for row in rows if row["item_id"] == sequences[int(row["user_id"])][-1]]
    return len(hits) / len(sequences)


def assert_same_weights(first_model, second_model):
    first_weights = first_model.network.state_dict()
    torch.testing.assert_close(first_weights, second_model.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("objective", "preset", "overrides"),
    [
        ("next_item", "default", {}),
        ("next_day", "default", {"training": {"steps": 200}}),
        ("next_item", "default", {"ids": {"levels": 2, "codes": 4}}),
        ("next_item", "paper", {"training": {"steps": 100}}),
        ("next_item", "without_id", {}),
        ("next_item", "without_dense", {"ids": {"codes": 16}}),
        ("next_item", "without_beamfusion", {"training": {"steps": 100}}),
        ("next_item", "sasrec", {}),
    ],
)
def test_every_variant_learns_the_synthetic_cycle(train_recommender, objective, preset, overrides):
    sequences = generate_sequences(200, 7)
    training_sequences = [items[:-1] for items in sequences]
    recommender = train_recommender(training_sequences, objective, preset, **overrides)
    assert measure_recall(recommender, sequences) > 0.8


def test_the_decoder_learns_in_bf16(train_recommender, monkeypatch):
    monkeypatch.setattr("cobra_model.network.decoder.supports_bf16", lambda device: True)
    sequences = generate_sequences(200, 7)
    training_sequences = [items[:-1] for items in sequences]
    recommender = train_recommender(training_sequences, ids={"levels": 2, "codes": 4})
    assert measure_recall(recommender, sequences) > 0.8


def test_repeats_are_learned_from_the_log(train_recommender):
    rng = np.random.default_rng(0)
    sequences = []
    for _ in range(200):
        favourites = rng.choice(ITEM_COUNT, 2, replace=False)
        items = [*favourites, *rng.choice(favourites, 5)]
        sequences.append([format_item_id(item) for item in items])
    recommender = train_recommender(sequences, "next_day")
    rows = recommender.recommend([["00007", "00093", "00007"]], 2, details=True).to_pydict()
    assert set(rows["item_id"]) == {"00007", "00093"}
    assert rows["source"] == ["repeat", "repeat"]


@pytest.mark.usefixtures("cpu_only")
def test_a_seed_gives_the_same_weights(train_recommender):
    first = train_recommender(generate_sequences(50, 6), training={"steps": 5})
    second = train_recommender(generate_sequences(50, 6), training={"steps": 5})
    assert_same_weights(first.model, second.model)


def test_a_nan_loss_stops_training(train_recommender):
    with pytest.raises(ModelError, match=r"The loss is nan at step \d.*learning_rate \(1e\+30\)"):
        train_recommender(generate_sequences(50, 6), training={"learning_rate": 1e30})


def test_a_log_of_one_event_per_user_trains_no_network_but_has_baselines(train_recommender):
    recommender = train_recommender(generate_sequences(50, 2))
    assert (recommender.model.step_count, recommender.model.reranker) == (0, None)
    assert len(recommender.with_baseline("blend").recommend([["00001"]], 5)) == 5


def test_training_stops_once_the_validation_loss_stops_falling(catalogue, build_training_data):
    random_items = np.random.default_rng(0).integers(ITEM_COUNT, size=(100, 8))
    sequences = [[format_item_id(item) for item in items] for items in random_items]
    settings = ModelSettings(ids={"steps": 2}, network={"width": 16}, reranker=False)
    rqvae = train_rqvae(catalogue, settings.ids, seed=0)
    data = build_training_data(sequences, hold_out_days=True)
    model = train_model(data, settings, "next_day", rqvae=rqvae).model
    assert model.step_count == 2 * 80  # The second measurement is after 80 steps.


def test_training_needs_either_an_rqvae_or_a_parent_model(recommender, build_training_data):
    model = recommender.model
    data = build_training_data(generate_sequences(10, 4))
    for arguments in ({}, {"rqvae": model.rqvae, "parent_model": model}):
        with pytest.raises(ValueError, match="exactly one of `rqvae` and `parent_model`"):
            train_model(data, model.settings, "next_item", **arguments)


def test_a_warm_start_is_short_and_keeps_what_the_parent_learned(
    recommender, catalogue, build_training_data
):
    parent = recommender.model
    parent_weight = parent.network.vector_head.weight.clone()
    sequences = generate_sequences(30, 4)
    data = build_training_data(sequences, hold_out_days=True)
    result = train_model(data, parent.settings, "next_item", parent_model=parent)
    child = result.model

    assert result.loss_curve[-1]["step"] == parent.settings.training.steps // 8
    assert set(child.trained_items.ids.to_pylist()) == set().union(*sequences)
    assert (child.fusion, child.baselines) == (parent.fusion, parent.baselines)
    assert child.reranker is parent.reranker
    assert parent.network.vector_head.weight.equal(parent_weight)
    assert not child.network.vector_head.weight.equal(parent_weight)
    snapshot = build_snapshot(child, catalogue, data.item_statistics)
    assert snapshot.semantic_ids.tolist() == recommender.snapshot.semantic_ids.tolist()
    assert measure_recall(Recommender(child, snapshot), sequences) > 0.9


@pytest.mark.usefixtures("cpu_only")
@pytest.mark.parametrize(("last_step", "checkpoint_step"), [(7, 6), (10, 10), (19, 18)])
def test_an_interrupted_run_resumes_to_the_same_model(
    catalogue, build_training_data, tmp_path, last_step, checkpoint_step
):
    data = build_training_data(generate_sequences(60, 6), hold_out_days=True)
    settings = ModelSettings(ids={"steps": 2}, network={"width": 16}, training={"steps": 20})
    rqvae = train_rqvae(catalogue, settings.ids, seed=0)
    train = partial(train_model, data, settings, "next_day", rqvae=rqvae)

    def interrupt_after_last_step(completed, total):
        if completed > last_step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(progress=interrupt_after_last_step, checkpoint_directory=UPath(tmp_path))
    [checkpoint] = tmp_path.iterdir()
    truncated_checkpoint = tmp_path / "999999999.safetensors"
    truncated_checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    resumed = train(checkpoint_directory=UPath(tmp_path))
    uninterrupted = train()

    assert resumed.resumed_from_step == checkpoint_step
    assert resumed.loss_curve == uninterrupted.loss_curve
    assert resumed.validation_ndcg == uninterrupted.validation_ndcg
    assert resumed.model.fusion == uninterrupted.model.fusion
    assert resumed.model.baselines == uninterrupted.model.baselines
    assert_same_weights(resumed.model, uninterrupted.model)
    rerankers = [result.model.reranker.layers.state_dict() for result in (resumed, uninterrupted)]
    # The SVD of this small log has repeated singular values, so its last digits vary.
    torch.testing.assert_close(*rerankers, rtol=0, atol=1e-3)
