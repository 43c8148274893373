"""The model that training starts from: a new one, or a copy of a parent model."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cobra_model.data.catalogue import Catalogue
from cobra_model.data.item_ids import ItemIdMap
from cobra_model.items.rqvae import RqVae
from cobra_model.items.tokenization import train_tokenizer
from cobra_model.model import Model
from cobra_model.network.cobra import (
    ID_EMBEDDING_WEIGHT,
    TREND_SCALE,
    CobraNetwork,
    NetworkDimensions,
)
from cobra_model.network.item_encoder import WHITENED_SIZE
from cobra_model.runtime import get_device
from cobra_model.settings import ModelSettings
from cobra_model.training.dataset_statistics import DatasetStatistics
from cobra_model.training.training_data import TrainingData
from cobra_model.training.trend import fit_trend_weights
from cobra_model.training.tuning import get_initial_fusion

MAX_WHITENING_SAMPLE_SIZE = 200_000
WHITENING_EPSILON = 0.01
MIN_COMPONENT_VARIANCE = 1e-4


def create_untrained_model(
    settings: ModelSettings, data: TrainingData, rqvae: RqVae, statistics: DatasetStatistics
) -> Model:
    """Create a model with random weights.

    Args:
        settings: The model's settings.
        data: The tokenizer, the whitening and the trend term are fitted to it.
        rqvae: The trained RQ-VAE.
        statistics: The statistics of the training sequences.

    Returns:
        The model, on the process's device.
    """
    catalogue = data.catalogue
    event_types = data.event_types
    tokenizer = train_tokenizer(catalogue.text_fields)
    trained_items = _find_trained_items(catalogue, statistics)
    dimensions = NetworkDimensions(
        vocabulary_size=tokenizer.get_vocab_size(),
        trained_item_count=len(trained_items),
        level_count=rqvae.level_count,
        codebook_size=rqvae.codebook_size,
        window=settings.network.window or statistics.default_window,
        type_count=len(event_types.names),
    )
    sample_stride = math.ceil(len(catalogue.embeddings) / MAX_WHITENING_SAMPLE_SIZE)
    embedding_sample = torch.from_numpy(catalogue.embeddings[::sample_stride])
    model = Model(
        settings=settings,
        objective=statistics.objective,
        network=CobraNetwork(settings.network, dimensions).to(get_device()),
        rqvae=rqvae,
        tokenizer=tokenizer,
        whitening=_fit_whitening(rqvae.standardize(embedding_sample)),
        trained_items=trained_items,
        repeat_rate=_measure_repeat_rate(data),
        fusion=get_initial_fusion(settings, statistics.objective),
        event_types=event_types,
    )
    if model.defaults.masks_future_items and settings.network.trends:
        _fit_trend(model, data)
    return model


def create_warm_start_model(
    parent_model: Model, data: TrainingData, statistics: DatasetStatistics
) -> Model:
    """Copy a model, with ID embeddings for the items of the new training sequences.

    Args:
        parent_model: The model to copy, which is not modified.
        data: The new training data.
        statistics: The statistics of the new training sequences.

    Returns:
        The copy, on the process's device.
    """
    trained_items = _find_trained_items(data.catalogue, statistics)
    dimensions = parent_model.network.dimensions._replace(trained_item_count=len(trained_items))
    network = CobraNetwork(parent_model.settings.network, dimensions)
    weights = parent_model.network.state_dict()
    if ID_EMBEDDING_WEIGHT in weights:
        # Row 0 stays first. It is also the initial value of the items that the parent lacks.
        parent_rows = F.pad(parent_model.get_id_embedding_indices(trained_items), (1, 0))
        weights[ID_EMBEDDING_WEIGHT] = weights[ID_EMBEDDING_WEIGHT][parent_rows]
    network.load_state_dict(weights)
    return replace(
        parent_model,
        network=network.to(get_device()),
        trained_items=trained_items,
        repeat_rate=_measure_repeat_rate(data),
    )


def _measure_repeat_rate(data: TrainingData) -> float:
    statistics = data.item_statistics
    is_target = data.event_types.is_target(statistics.sample.types)
    repeat_count = int((is_target & ~statistics.is_first_event).sum())
    return repeat_count / max(int(is_target.sum()), 1)


@torch.no_grad()
def _fit_trend(model: Model, data: TrainingData) -> None:
    """Set the trend weights of first-time items, from the days before the validation days."""
    statistics = data.item_statistics
    if data.validation_times:
        statistics = statistics.truncate_at(data.validation_times[0])
    weights = model.network.trend_weights[0]
    initial_weights = TREND_SCALE * weights.double().cpu().numpy()
    fitted_weights = fit_trend_weights(statistics, model.event_types, initial_weights)
    weights.copy_(torch.from_numpy(fitted_weights / TREND_SCALE))


def _find_trained_items(catalogue: Catalogue, statistics: DatasetStatistics) -> ItemIdMap:
    return ItemIdMap(catalogue.id_map.ids.take(np.flatnonzero(statistics.item_counts)))


def _fit_whitening(embeddings: Tensor) -> Tensor:
    """Return the PCA whitening of centred embeddings, cut or zero-padded to `WHITENED_SIZE`."""
    variances, components = torch.linalg.eigh(embeddings.T @ embeddings / len(embeddings))
    projection = components / (variances.clamp(min=0) + WHITENING_EPSILON).sqrt()
    # A small catalogue does not span the space. No training item has the remaining directions, so
    # they would reach a new item's vector amplified and through untrained weights.
    projection[:, variances < MIN_COMPONENT_VARIANCE] = 0
    return F.pad(projection, (WHITENED_SIZE, 0))[:, -WHITENED_SIZE:].contiguous()
