"""The gate on simulated users.

A user's difference in score has a standard deviation of 0.10 against a baseline and 0.04 against
the champion. On six days of Online Retail, NDCG@50 had 0.06 to 0.14, and 0.01 to 0.04.
"""

import numpy as np
import pytest

from cobra_jobs.registry import gate
from cobra_jobs.registry.comparison import Comparison

MARGIN = 0.05
TRIAL_COUNT = 200
# Each baseline's score, as a fraction of a good model's.
CLOSE_BASELINES = {"popular": 0.45, "repeat": 0.94, "item_knn": 0.92, "blend": 0.97}
WEAK_BASELINES = {"popular": 0.2}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample_dense_scores(rng, difficulty, quality, noise):
    """Every user has a hit, and a worse system ranks it lower."""
    return quality * difficulty * rng.gamma(noise**-2, noise**2, len(difficulty))


def sample_sparse_scores(rng, difficulty, quality, noise):
    """Half of the users have no hit, and a worse system has fewer hits."""
    has_hit = (difficulty > 0.3) & (rng.random(len(difficulty)) < 0.9 * quality)
    return np.where(has_hit, sample_dense_scores(rng, difficulty, 1, 2 * noise), 0)


def simulate_days(rng, user_count, qualities, baselines, sample_scores=sample_dense_scores):
    """Run the gate on one model a day, starting from a champion of quality 1."""
    champion_quality = 1
    valid_days = {}
    promotions = {}
    results = []
    for day, quality in enumerate(qualities):
        difficulty = rng.beta(1.2, 2.4, user_count)  # shared by all systems
        model_scores = sample_scores(rng, difficulty, quality, 0.07)
        references = {
            name: sample_scores(rng, difficulty, baseline_quality, 0.25)
            for name, baseline_quality in baselines.items()
        }
        references[gate.CHAMPION] = sample_scores(rng, difficulty, champion_quality, 0.07)
        today = {
            name: Comparison.from_scores(model_scores, references[name]) for name in references
        }
        result = gate.decide_promotion(
            today,
            gate.compute_floor_z_score(model_scores, references[gate.CHAMPION]),
            [valid_days[past] for past in valid_days if past > day - gate.POOLING_WINDOW.days],
            [promotions[past] for past in promotions if past > day - gate.CHAINING_WINDOW.days],
            MARGIN,
        )
        if result.valid_today:
            valid_days[day] = today
        if result.passed:
            champion_quality = quality
            promotions[day] = today[gate.CHAMPION]
        results.append(result)
    return results


def measure_pass_rate(trial_count, *arguments):
    trials = [simulate_days(*arguments) for _ in range(trial_count)]
    return np.mean([result.passed for results in trials for result in results])


@pytest.mark.parametrize("sample_scores", [sample_dense_scores, sample_sparse_scores])
@pytest.mark.parametrize("user_count", [1, 2, 3, 4, 5, 7, 10, 20, 50, 200])
def test_a_model_half_as_good_rarely_replaces_the_champion(rng, user_count, sample_scores):
    arguments = (rng, user_count, [0.5], WEAK_BASELINES, sample_scores)
    assert measure_pass_rate(2 * TRIAL_COUNT, *arguments) <= 0.05


def test_a_model_a_fifth_worse_is_refused_on_500_users(rng):
    assert measure_pass_rate(TRIAL_COUNT, rng, 500, [0.8], WEAK_BASELINES) <= 0.1


@pytest.mark.parametrize("baselines", [CLOSE_BASELINES, WEAK_BASELINES], ids=["close", "weak"])
def test_a_decline_of_two_percent_a_day_is_caught_within_two_weeks(rng, baselines):
    qualities = 0.98 ** np.arange(1, 15)
    trials = [simulate_days(rng, 50, qualities, baselines) for _ in range(TRIAL_COUNT)]
    assert np.mean([all(result.passed for result in results) for results in trials]) <= 0.1


def test_a_good_model_is_usually_promoted_on_50_users(rng):
    equal_baselines = {"popular": 0.45, "repeat": 1, "item_knn": 1, "blend": 1}
    assert measure_pass_rate(TRIAL_COUNT // 4, rng, 50, np.ones(21), equal_baselines) >= 0.9


@pytest.mark.parametrize(
    ("sample_scores", "min_rate"), [(sample_dense_scores, 0.8), (sample_sparse_scores, 0.2)]
)
def test_a_site_with_ten_users_a_day_gets_new_champions(rng, sample_scores, min_rate):
    arguments = (rng, 10, np.ones(21), CLOSE_BASELINES, sample_scores)
    assert measure_pass_rate(TRIAL_COUNT // 4, *arguments) >= min_rate


def test_no_interval_excuses_losing_to_popularity(rng):
    [result] = simulate_days(rng, 2, [0.2], CLOSE_BASELINES)
    assert "does not beat popularity" in result.reason
