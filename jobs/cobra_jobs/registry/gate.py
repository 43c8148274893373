"""The promotion gate: whether a model's test scores are good enough for the champion."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cobra_jobs.registry.comparison import Comparison

# The gate compares NDCG@50. Unlike Recall@50, it separates models on a catalogue of 50 items.
GATE_K = 50
MODEL = "model"
RETRIEVAL = "retrieval"  # the model without its reranker
CHAMPION = "champion"
POPULAR = "popular"
POOLING_WINDOW = dt.timedelta(7)
CHAINING_WINDOW = dt.timedelta(14)
# A model replaces the champion only if the scores rule out that it is this fraction as good.
QUALITY_FLOOR = 0.5
MIN_Z_SCORE = 1.9

type Comparisons = Mapping[str, Comparison]  # by baseline, and `CHAMPION` if there is one


class GateResult(NamedTuple):
    """The gate's decision on one model."""

    passed: bool
    valid_today: bool  # whether its own day's scores may be pooled with later days'
    reason: str


def find_best_baseline(comparisons: Comparisons) -> str:
    """Find the baseline with the highest score.

    Args:
        comparisons: A model's comparisons. The champion's is ignored.

    Returns:
        The baseline's name.
    """
    baselines = [name for name in comparisons if name != CHAMPION]
    return max(baselines, key=lambda name: comparisons[name].reference_score)


def compute_floor_z_score(model_scores: Any, champion_scores: Any) -> float:
    """Measure the evidence that a model is better than `QUALITY_FLOOR` times the champion.

    This is the statistic of a sign-flip test. Unlike a t statistic, it cannot exceed the square
    root of the number of users with a hit, so a few similar scores never count as proof.

    Args:
        model_scores: An array with the model's score for each user.
        champion_scores: The champion's scores for the same users.

    Returns:
        The z-score, or 0 if neither system has a hit.
    """
    differences = model_scores - QUALITY_FLOOR * champion_scores
    norm = (differences @ differences) ** 0.5
    return float(differences.sum() / norm) if norm else 0.0


def decide_promotion(
    today: Comparisons,
    floor_z_score: float | None,
    recent_days: Sequence[Comparisons],
    recent_promotions: Sequence[Comparison],
    margin: float,
    champion_is_baseline: bool = False,
) -> GateResult:
    """Apply the gate's conditions.

    Args:
        today: The model's comparisons on its test day.
        floor_z_score: From `compute_floor_z_score`, or `None` if there is no champion.
        recent_days: The comparisons of earlier models within `POOLING_WINDOW`.
        recent_promotions: Each champion within `CHAINING_WINDOW` against its predecessor.
        margin: `promotion.margin`.
        champion_is_baseline: If true, the model must score above the champion, with no margin.

    Returns:
        The decision, with the first condition that failed as its reason.
    """
    popular = today[POPULAR]
    score = f"NDCG@{GATE_K} is {popular.model_score:.4f} on {popular.user_count:,} users"
    if popular.mean_difference <= 0:
        reason = f"{score}, which does not beat popularity's {popular.reference_score:.4f}."
        return GateResult(passed=False, valid_today=False, reason=reason)

    days = [*recent_days, today]
    pooled = {
        name: Comparison.pool([day[name] for day in days]) for name in today if name != CHAMPION
    }
    best_baseline = find_best_baseline(pooled)
    single_day = {f"the best baseline, {best_baseline}": today[best_baseline]}
    multi_day = {}
    if recent_days:
        multi_day[f"{best_baseline} over {len(days)} days"] = pooled[best_baseline]
    if CHAMPION in today:
        single_day["the champion"] = today[CHAMPION]
        if recent_promotions:
            name = f"the champion of {len(recent_promotions)} promotions ago"
            multi_day[name] = Comparison.chain([*recent_promotions, today[CHAMPION]])

    for name, comparison in (single_day | multi_day).items():
        if comparison.is_worse(margin):
            reason = f"{score}: {comparison} against {name}, beyond the margin of {margin:.0%}."
            return GateResult(passed=False, valid_today=name in multi_day, reason=reason)
    if champion_is_baseline and today[CHAMPION].mean_difference <= 0:
        reason = f"{score}: {today[CHAMPION]} against the champion, a baseline that it must beat."
        return GateResult(passed=False, valid_today=True, reason=reason)
    if floor_z_score is not None and floor_z_score < MIN_Z_SCORE:
        reason = (
            f"{score}: {today[CHAMPION]} against the champion. That is too little evidence to rule "
            f"out a model half as good (z = {floor_z_score:.2f}, expected at least {MIN_Z_SCORE})."
        )
        return GateResult(passed=False, valid_today=True, reason=reason)
    gains = [f"{comparison} against {name}" for name, comparison in reversed(single_day.items())]
    return GateResult(passed=True, valid_today=True, reason=f"{score}: {' and '.join(gains)}.")
