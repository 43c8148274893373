"""Small models on synthetic data. No test may modify a session fixture."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from cobra_model.data.catalogue import Catalogue, ItemMetadata
from cobra_model.data.histories import Histories
from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.items.rqvae import train_rqvae
from cobra_model.recommender import Recommender
from cobra_model.retrieval.indexing import build_snapshot
from cobra_model.settings import PRESETS, ModelSettings
from cobra_model.training.train import train_model
from cobra_model.training.training_data import TrainingData
from support import synthetic_data

SMALL_MODEL_SETTINGS = {
    "text_model": "column:embedding",
    "ids": {"steps": 20},
    "network": {"width": 32, "dropout": 0.05},
    "training": {"steps": 60, "learning_rate": 0.01},
}


def merge_settings(*layers):
    merged = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                merged[key] = merged.get(key, {}) | value
            else:
                merged[key] = value
    return merged


@pytest.fixture
def cpu_only(monkeypatch):
    """Hide any GPU, whose atomic additions make training non-deterministic."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(scope="session")
def catalogue():
    indices = range(synthetic_data.ITEM_COUNT)
    titles = [synthetic_data.format_title(index) for index in indices]
    columns = {
        "title": titles,
        "price": [f"${index}.50" for index in indices],
        "tags": [title.replace(" ", ", ") for title in titles],
    }
    return Catalogue.from_embeddings(
        ids=pa.array([synthetic_data.format_item_id(index) for index in indices]),
        metadata=ItemMetadata(pa.table(columns), ("title",), np.ones(len(indices), bool)),
        embeddings=np.random.default_rng(0).standard_normal((len(indices), 24), np.float32),
    )


@pytest.fixture(scope="session")
def build_histories(catalogue):
    def build(sequences):
        table = synthetic_data.build_sequence_dataset(sequences).to_table()
        return Histories.from_table(table, catalogue.id_map)

    return build


@pytest.fixture(scope="session")
def build_training_data(catalogue):
    """Return a function that holds out each sequence's last item, or else the last days."""

    def build(sequences, hold_out_days=False):
        training_sequences = sequences
        validation = None
        if not hold_out_days:
            training_sequences = [items[:-1] for items in sequences]
            validation = synthetic_data.build_evaluation_dataset(sequences)
        dataset = synthetic_data.build_sequence_dataset(training_sequences)
        return TrainingData(
            sequences=dataset,
            validation=validation,
            catalogue=catalogue,
            item_statistics=ItemStatistics.from_sequences(dataset, catalogue.id_map),
        )

    return build


@pytest.fixture(scope="session")
def train_recommender(catalogue, build_training_data):
    def train(sequences, objective="next_item", preset="default", **overrides):
        merged = merge_settings(PRESETS[preset], SMALL_MODEL_SETTINGS, overrides)
        settings = ModelSettings.model_validate(merged)
        data = build_training_data(sequences)
        rqvae = train_rqvae(catalogue, settings.ids, seed=0)
        model = train_model(data, settings, objective, rqvae=rqvae).model
        return Recommender(model, build_snapshot(model, catalogue, data.item_statistics))

    return train


@pytest.fixture(scope="session")
def recommender(train_recommender):
    trained = train_recommender(synthetic_data.generate_sequences(200, 6))
    assert trained.model.reranker is not None
    return trained


@pytest.fixture(scope="session")
def retrieval_recommender(recommender):
    """The same model without its reranker."""
    return Recommender(replace(recommender.model, reranker=None), recommender.snapshot)
