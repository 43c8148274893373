"""Fitting the trend term before the network, which then learns only what counts do not explain.

Trained together, the network memorizes which items were popular, and the trend stays untrained.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cobra_model.data.event_types import EventTypes
from cobra_model.data.item_statistics import (
    ItemStatistics,
    get_period_indices,
)
from cobra_model.data.ragged import FloatArray

MAX_PERIOD_COUNT = 21
MAX_ITEM_COUNT = 30_000  # A random subset of the items leaves the best weights the same.
PRIOR_EVENT_COUNT = 20  # How strongly the weights are pulled toward their initial values.


def fit_trend_weights(
    statistics: ItemStatistics, event_types: EventTypes, initial_weights: FloatArray
) -> FloatArray:
    """Maximize the likelihood of each period's first-time items among the items that existed.

    Args:
        statistics: The training days' statistics.
        event_types: Says which events are targets.
        initial_weights: [TREND_FEATURE_COUNT] the weights for a log with no evidence.

    Returns:
        [TREND_FEATURE_COUNT] weights.
    """
    sample = statistics.sample
    is_counted = statistics.is_first_event & event_types.is_target(sample.types)
    event_periods = get_period_indices(statistics.period_starts, sample.times)
    items = np.flatnonzero(statistics.has_events)[:MAX_ITEM_COUNT]  # They are in random order.
    periods = range(1, len(statistics.period_starts) - 1)
    problems = []
    for period in periods[-MAX_PERIOD_COUNT:]:
        existing_items = items[statistics.first_times[items] < statistics.period_starts[period]]
        period_items = sample.items[is_counted & (event_periods == period)]
        counts = np.bincount(period_items, minlength=statistics.item_count)[existing_items]
        if counts.any():
            [features] = statistics.compute_trend_features(existing_items, np.array([period]))
            problems.append((features.double().numpy(), counts))

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        gradient = PRIOR_EVENT_COUNT * (weights - initial_weights)
        loss = gradient @ (weights - initial_weights) / 2
        for features, counts in problems:
            log_probs = log_softmax(weights @ features)
            loss -= counts @ log_probs
            gradient += features @ (counts.sum() * np.exp(log_probs) - counts)
        return float(loss), gradient

    return minimize(compute_loss, initial_weights, jac=True, method="L-BFGS-B").x
