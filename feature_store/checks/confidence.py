"""Confidence bounds, which keep the checks from taking chance on a small day for a fault.

A user's events are correlated, so callers count users, not events, as independent samples.
"""

import math
from statistics import NormalDist

Z_SCORE = 3
SIGNIFICANCE_LEVEL = NormalDist().cdf(-Z_SCORE)  # about 1 in 740


def compute_share_lower_bound(share: float, sample_size: float) -> float:
    """Compute the Wilson lower bound of a proportion.

    Args:
        share: The observed proportion.
        sample_size: The number of independent samples behind it. Less than 1 counts as 1.

    Returns:
        The smallest true proportion that is within `Z_SCORE` standard errors.
    """
    weight = Z_SCORE**2 / max(sample_size, 1)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (share + weight / 2 - margin) / (1 + weight)


def compute_ratio_upper_bound(ratio: float, sample_size: float) -> float:
    """Compute the score upper bound of a ratio whose numerator grows with a Poisson count.

    Args:
        ratio: The observed ratio.
        sample_size: The count. Less than 1 counts as 1.

    Returns:
        The largest true ratio that is within `Z_SCORE` standard errors.
    """
    count = max(sample_size, 1)
    max_count = (math.sqrt(count + Z_SCORE**2 / 4) + Z_SCORE / 2) ** 2
    return ratio * max_count / count
