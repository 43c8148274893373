"""Choosing the parameters of BeamFusion on validation data."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cobra_model.data.ragged import FloatArray
from cobra_model.evaluation.metrics import compute_ndcg
from cobra_model.model import FusionParameters
from cobra_model.objectives import OBJECTIVE_DEFAULTS, get_temperature
from cobra_model.recommender import Recommender
from cobra_model.retrieval.cascade import BATCH_SIZE, CascadeGenerator
from cobra_model.retrieval.retriever import SearchResults
from cobra_model.settings import ModelSettings, Objective
from cobra_model.training.training_data import ValidationSet

NDCG_CUTOFF = 50
SEARCH_DEPTH = 100
SEARCH_FACTORS = {
    "vector_weight": (0.5, 1.5),
    "factor_weight": (0.5, 1.6),
    "tau": (0.6, 1.5),
    "psi": (0.8, 1.25),
    "repeat_boost": (0.6, 1.6),
}
MAX_STEPS_PER_FACTOR = 3
MIN_GAIN_IN_STANDARD_ERRORS = 2  # Otherwise a small validation set would be overfitted.
SIMILARITY_WEIGHT = 0.7
# Above 1 because the cascade is overconfident: it is trained on the k-core's items only.
INITIAL_REPEAT_BOOST = 1.5


def get_initial_fusion(settings: ModelSettings, objective: Objective) -> FusionParameters:
    """Return the parameters before tuning.

    Args:
        settings: The model's settings.
        objective: The training objective.

    Returns:
        The configured values, and otherwise those that match the training losses.
    """
    configured = settings.retrieval
    defaults = OBJECTIVE_DEFAULTS[objective]
    return FusionParameters(
        tau=1.0 if configured.tau is None else configured.tau,
        psi=configured.psi or 1 / get_temperature(settings, objective),
        similarity_weight=SIMILARITY_WEIGHT if settings.training.early_vector else 0.0,
        repeat_boost=INITIAL_REPEAT_BOOST,
        vector_weight=defaults.vector_weight if settings.network.trends else 1.0,
        factor_weight=defaults.factor_weight,
    )


def tune_fusion(validation_sets: Sequence[ValidationSet]) -> tuple[FusionParameters, float]:
    """Maximize COBRA's own NDCG@50 over the parameters that the settings leave open.

    Args:
        validation_sets: At least one set, all of one model, which is not modified.

    Returns:
        The best parameters, and their mean NDCG@50.
    """
    parts = [
        (recommender, batch[start : start + BATCH_SIZE])
        for recommender, batch in validation_sets
        for start in range(0, len(batch.histories), BATCH_SIZE)
    ]

    def create_generator(recommender: Recommender, fusion: FusionParameters) -> CascadeGenerator:
        exclude_seen = recommender.excludes_seen()
        return CascadeGenerator(recommender.retriever, fusion, exclude_seen, SEARCH_DEPTH)

    @lru_cache(maxsize=2)
    def search(vector_weight: float, factor_weight: float) -> list[SearchResults]:
        fusion = FusionParameters(vector_weight=vector_weight, factor_weight=factor_weight)
        return [
            create_generator(recommender, fusion).retrieve(batch.histories, NDCG_CUTOFF)
            for recommender, batch in parts
        ]

    def evaluate_fusion(fusion: FusionParameters) -> FloatArray:
        searches = search(fusion.vector_weight, fusion.factor_weight)
        scores = []
        for (recommender, batch), results in zip(parts, searches, strict=True):
            candidates = create_generator(recommender, fusion).fuse(results)
            postprocessor = recommender.retrieval_ranker.postprocessor
            ranking = postprocessor.select_top_k(candidates, batch.histories, NDCG_CUTOFF)
            scores.append(compute_ndcg(*batch.find_hits(ranking.items), NDCG_CUTOFF))
        return np.concatenate(scores)

    model = validation_sets[0][0].model
    fixed_names = set(model.settings.retrieval.model_dump(exclude_none=True))
    if not model.settings.network.trends:  # The weight of the only term is the same as ψ.
        fixed_names.add("vector_weight")
    if not model.settings.network.memory:
        fixed_names.add("factor_weight")
    return run_coordinate_search(evaluate_fusion, model.fusion, fixed_names)


def run_coordinate_search(
    evaluate: Callable[[FusionParameters], FloatArray],
    initial: FusionParameters,
    fixed_names: Collection[str],
) -> tuple[FusionParameters, float]:
    """Scale one parameter at a time, for as long as that gives a significant gain.

    Args:
        evaluate: Returns each user's score under some parameters.
        initial: The starting point.
        fixed_names: The parameters that must not change.

    Returns:
        The best parameters, and their mean score.
    """
    best = initial
    best_scores = evaluate(best)
    for name, factors in SEARCH_FACTORS.items():
        if name in fixed_names:
            continue
        for factor in factors:
            for _ in range(MAX_STEPS_PER_FACTOR):
                trial = replace(best, **{name: getattr(best, name) * factor})
                gains = evaluate(trial) - best_scores
                standard_error = gains.std() / np.sqrt(len(gains))
                if gains.mean() <= MIN_GAIN_IN_STANDARD_ERRORS * standard_error:
                    break
                best = trial
                best_scores = best_scores + gains
    return best, float(best_scores.mean())
