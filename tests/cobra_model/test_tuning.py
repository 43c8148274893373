from dataclasses import replace

import numpy as np
import pytest

from cobra_model.evaluation.batch import iterate_evaluation_batches
from cobra_model.evaluation.metrics import compute_ndcg
from cobra_model.model import FusionParameters
from cobra_model.recommender import Recommender
from cobra_model.settings import ModelSettings, RetrievalSettings
from cobra_model.training.tuning import get_initial_fusion, run_coordinate_search, tune_fusion
from support import synthetic_data

INITIAL = FusionParameters(tau=1, psi=10, repeat_boost=1)
LOW_TAU = 0.1


def score_distance_to_optimum(fusion):
    """Give 100 users the same score, which peaks at tau 2.25, psi 8 and repeat_boost 1."""
    ratios = [fusion.tau / 2.25, fusion.psi / 8, fusion.repeat_boost]
    return np.full(100, 1 - np.abs(np.log(ratios)).sum())


def test_the_search_finds_the_optimum_of_each_parameter():
    best, score = run_coordinate_search(score_distance_to_optimum, INITIAL, fixed_names=[])
    assert best == FusionParameters(tau=2.25, psi=8, repeat_boost=1)
    assert score == pytest.approx(1)


def test_the_search_leaves_a_fixed_parameter_unchanged():
    best, _ = run_coordinate_search(score_distance_to_optimum, INITIAL, fixed_names=["tau"])
    assert best == FusionParameters(tau=1, psi=8, repeat_boost=1)


@pytest.mark.parametrize(("mean_gain", "expected_tau"), [(0.19, 1), (0.21, 1.5)])
def test_a_gain_must_exceed_two_standard_errors(mean_gain, expected_tau):
    def evaluate(fusion):
        if fusion.tau > 1:
            return mean_gain + np.tile([-1.0, 1.0], 50)  # The standard error is 0.1.
        return np.zeros(100)

    best, _ = run_coordinate_search(evaluate, INITIAL, fixed_names=[])
    assert best == replace(INITIAL, tau=expected_tau)


def test_the_initial_parameters_follow_the_losses_unless_they_are_configured():
    assert get_initial_fusion(ModelSettings(), "next_item").psi == pytest.approx(1 / 0.06)
    assert get_initial_fusion(ModelSettings(), "next_day").psi == pytest.approx(1 / 0.15)
    settings = ModelSettings(retrieval={"tau": 0, "psi": 4}, training={"early_vector": False})
    fusion = get_initial_fusion(settings, "next_day")
    assert (fusion.tau, fusion.psi, fusion.similarity_weight) == (0, 4, 0)


@pytest.mark.parametrize("configured_tau", [None, LOW_TAU])
def test_tuning_raises_a_low_tau_unless_it_is_configured(retrieval_recommender, configured_tau):
    recommender = retrieval_recommender
    snapshot = recommender.snapshot
    dataset = synthetic_data.build_evaluation_dataset(synthetic_data.generate_sequences(300, 5))
    [batch] = iterate_evaluation_batches(dataset, snapshot.id_map)
    # With a low psi, the items of small shards outrank the target until tau is raised.
    retrieval = RetrievalSettings(tau=configured_tau, psi=1)
    model = replace(
        recommender.model,
        settings=recommender.model.settings.model_copy(update={"retrieval": retrieval}),
        fusion=replace(recommender.model.fusion, tau=LOW_TAU, psi=1),
    )

    def measure_ndcg(fusion):
        ranking = Recommender(replace(model, fusion=fusion), snapshot).rank(batch.histories, 50)
        return compute_ndcg(*batch.find_hits(ranking.items), 50).mean()

    tuned, ndcg = tune_fusion([(Recommender(model, snapshot), batch)])
    assert ndcg == pytest.approx(measure_ndcg(tuned))
    if configured_tau is None:
        assert tuned.tau > LOW_TAU
        assert ndcg > measure_ndcg(model.fusion)
    else:
        assert tuned.tau == configured_tau
