"""Everything that is learned from validation data: BeamFusion, the reranker and the baselines."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from cobra_model.model import BaselineWeights, FusionParameters, Model
from cobra_model.network.reranker import RerankerNetwork
from cobra_model.training import baseline_tuning
from cobra_model.training.reranker_training import collect_examples, train_reranker
from cobra_model.training.training_data import TrainingData, ValidationSet
from cobra_model.training.tuning import tune_fusion

MAX_FUSION_USERS = 1536


class ValidationResult(NamedTuple):
    """Parts of a `Model`, and `ndcg`: COBRA's own NDCG@50, or `None` if it was not measured."""

    fusion: FusionParameters
    baselines: dict[str, BaselineWeights]
    reranker: RerankerNetwork | None
    ndcg: float | None

    def apply_to(self, model: Model) -> None:
        """Copy the parts.

        Args:
            model: The model, which is modified in place.
        """
        model.fusion = self.fusion
        model.baselines = self.baselines
        model.reranker = self.reranker


def learn_from_validation(
    model: Model, data: TrainingData, seed: int, is_trained: bool = True
) -> ValidationResult:
    """Pass over the validation data once.

    Args:
        model: A model that has not been trained on that data. Its `fusion` is modified.
        data: The training data.
        seed: Seeds the reranker.
        is_trained: If false, the network has taken no step, and only the baselines are tuned.

    Returns:
        What was learned.
    """
    validation_sets = data.iterate_validation_sets(model)
    first_sets = _take_users(validation_sets, MAX_FUSION_USERS)
    ndcg = None
    if first_sets and is_trained:
        users_per_set = math.ceil(MAX_FUSION_USERS / len(first_sets))
        samples = [(recommender, batch[:users_per_set]) for recommender, batch in first_sets]
        model.fusion, ndcg = tune_fusion(samples)

    baseline_tuner = baseline_tuning.BaselineTuner()
    baseline_user_count = baseline_tuning.MAX_USERS // max(len(data.validation_times), 1)
    examples = []
    for recommender, batch in chain(first_sets, validation_sets):
        baseline_tuner.add_users(recommender, batch[:baseline_user_count])
        if is_trained and model.settings.reranker:
            examples += collect_examples(recommender, batch)
    reranker = train_reranker(examples, seed)
    return ValidationResult(model.fusion, baseline_tuner.choose_baselines(), reranker, ndcg)


def _take_users(validation_sets: Iterator[ValidationSet], user_count: int) -> list[ValidationSet]:
    """Take sets until they have `user_count` users."""
    taken = []
    for recommender, batch in validation_sets:
        taken.append((recommender, batch))
        user_count -= len(batch.histories)
        if user_count <= 0:
            break
    return taken
