import numpy as np
import pandas as pd
import pytest

from cobra_jobs.registry.experiments import Experiment
from cobra_jobs.reporting.experiment_results import compare_arms, compute_outcomes

EXPOSURE_TIME = pd.Timestamp("2024-03-01 12:00", tz="UTC")
ONE_HOUR = pd.Timedelta("1h")
SHARE = 0.1


@pytest.fixture
def users():
    experiment = Experiment(name="test", share=SHARE, arms={})
    user_ids = [str(index) for index in range(20_000)]
    arms = [experiment.assign_arm(user_id) for user_id in user_ids]
    return pd.DataFrame({"arm": arms, "time": EXPOSURE_TIME}, user_ids)


def simulate_outcomes(users, lift, rng):
    """Buyers order several times, at skewed prices. Orders before the exposure must not count."""
    conversion_rates = 0.2 * np.where(users.arm == "control", 1, 1 + lift)
    buyers = users.index[rng.random(len(users)) < conversion_rates]
    orders = buyers.repeat(rng.geometric(0.5, len(buyers)))
    revenue = rng.lognormal(3, 1, len(orders))
    batches = [
        {"user_id": orders, "time": EXPOSURE_TIME + ONE_HOUR, "revenue": revenue},
        {"user_id": users.index[:99], "time": EXPOSURE_TIME - ONE_HOUR, "revenue": 1e6},
    ]
    return compute_outcomes(users, map(pd.DataFrame, batches), has_revenue=True)


def test_a_simulated_lift_is_recovered(users):
    rng = np.random.default_rng(0)
    results = [compare_arms(simulate_outcomes(users, 0.5, rng), SHARE) for _ in range(40)]
    assert results[0]["sample_ratio"]["sound"]
    for metric in ("conversion", "revenue"):
        lows, highs = np.transpose([result["metrics"][metric]["interval"] for result in results])
        assert lows.min() > 0
        assert np.mean((lows < 0.5) & (highs > 0.5)) >= 0.85


def test_one_in_twenty_tests_of_equal_arms_finds_a_lift(users):
    rng = np.random.default_rng(0)
    outcomes = simulate_outcomes(users, 0, rng)
    results = []
    for _ in range(500):
        arms = np.where(rng.random(len(outcomes)) < SHARE, "challenger", "control")
        results.append(compare_arms(outcomes.assign(arm=arms), SHARE)["metrics"])
    for metric in ("conversion", "revenue"):
        assert 0.025 < np.mean([result[metric]["significant"] for result in results]) < 0.08


def test_a_sample_ratio_mismatch_is_flagged(users):
    assert not compare_arms(users.assign(conversion=1.0), 0.12)["sample_ratio"]["sound"]
