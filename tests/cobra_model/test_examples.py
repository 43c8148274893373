"""Training examples and their collation."""

import numpy as np
import pytest
import torch

from cobra_model.data.histories import SECONDS_PER_DAY, Histories
from cobra_model.training.examples import build_next_day_examples, build_next_item_examples
from cobra_model.training.train import create_trainer
from support.synthetic_data import ITEM_COUNT, format_item_id


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_one_user(days):
    """Return a history whose event `i` has item `i`."""
    columns = {"items": np.arange(len(days)), "times": np.array(days) * SECONDS_PER_DAY}
    return Histories(columns, np.array([0]), np.array([len(days)]), np.array([0]))


def is_query_after_history(examples):
    histories = examples.histories
    return histories.times[histories.stops - 1] < histories.query_times


def iterate_leaves(value):
    if isinstance(value, tuple):
        for field in value:
            yield from iterate_leaves(field)
    else:
        yield value


def test_next_item_examples_target_every_event_but_the_first(rng):
    examples = build_next_item_examples(build_one_user(range(6)), 2, rng)
    assert examples.get_targets().item_indices.tolist() == [1, 2, 3, 4, 5]
    assert examples.histories.lengths.tolist() == [1, 2, 3, 4, 5]
    assert examples.windows.lengths.tolist() == [1, 1, 2, 1, 2]


def test_next_day_examples_target_whole_days_from_earlier_days(rng):
    examples = build_next_day_examples(build_one_user([1, 1, 4, 4, 4, 9]), 4, rng)
    examples = examples[is_query_after_history(examples)]
    targets = examples.get_targets()
    assert targets.get_items(0).tolist() == [2, 3, 4]
    assert targets.get_items(1).tolist() == [5]
    assert examples.histories.lengths.tolist() == [2, 5]


def test_a_single_basket_is_split_into_a_history_and_targets(rng):
    examples = build_next_day_examples(build_one_user([3] * 400), 4, rng)
    assert len(examples) == 4
    assert not is_query_after_history(examples).any()
    for index in range(len(examples)):
        items = [*examples.histories.get_items(index), *examples.get_targets().get_items(index)]
        assert sorted(items) == list(range(400))


def test_a_batch_holds_only_cpu_tensors_and_separates_repeats(
    recommender, build_training_data, build_histories, rng
):
    model = recommender.model
    data = build_training_data([list(map(format_item_id, range(ITEM_COUNT + 1)))])
    trainer = create_trainer(data, model.settings, "next_item", rqvae=model.rqvae)
    examples = build_next_item_examples(build_histories([["00005", "00009", "00005"]]), 4, rng)
    batch = trainer.collator.collate(examples, rng)

    for leaf in iterate_leaves(batch):
        assert isinstance(leaf, torch.Tensor)
        assert leaf.device.type == "cpu"
        assert not leaf.requires_grad
    # With 2,048 negatives the batch has all 120 items, so an item's row is its index.
    assert batch.prefill_inputs.history.item_rows.tolist() == [5, 5, 9]
    assert batch.repeat_targets.labels.tolist() == [3, 1]
    assert batch.targets.item_rows.tolist() == [9]
    assert batch.targets.weights.tolist() == [0.5]
