"""The part of `promote` that makes a baseline the champion while no model has passed the gate."""

from collections.abc import Callable

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.registry import gate
from cobra_jobs.registry.comparison import Comparison
from cobra_jobs.registry.promotion_log import (
    PromotionEvent,
    PromotionLog,
    append_event,
    get_fallback_key,
)
from cobra_jobs.registry.promotion_policy import choose_action
from cobra_jobs.reporting.details import EvaluationDetails
from cobra_jobs.workspace import outputs
from cobra_model.serialization import read_parquet


def register_fallback(
    context: RunContext, refusal: PromotionEvent, choose_version: Callable[[PromotionLog], int]
) -> PromotionEvent | None:
    """Register a refused model's best baseline on validation data as a version of its own.

    Args:
        context: A run that has reached `evaluate`.
        refusal: The gate's decision on the run's model.
        choose_version: Returns the next version number.

    Returns:
        The decision on the baseline, or `None` if a model is the champion.
    """
    if _has_model_champion(PromotionLog.from_workspace(context.workspace)):
        return None
    refused_model = refusal.model
    assert refused_model
    evaluation = context.results[outputs.EvaluateOutput]
    names = list(context.results[outputs.TrainOutput].output.baselines)
    best_name = names[0]
    scores = read_parquet(evaluation.directory / outputs.SCORES_FILE)
    comparisons = {
        name: Comparison.from_scores(scores[best_name].to_numpy(), scores[name].to_numpy())
        for name in names
    }
    estimates = EvaluationDetails.load(evaluation.directory).estimates[best_name]
    reason = f"The baseline `{best_name}` serves until a model beats it."

    def decide(log: PromotionLog) -> PromotionEvent:
        result = gate.GateResult(passed=True, valid_today=False, reason=reason)
        if _has_model_champion(log):
            result = gate.GateResult(False, False, "A model has become the champion meanwhile.")
        action, why = choose_action(result, log, context.config, context.results.date)
        version = refused_model.model_copy(
            update={
                "version": choose_version(log),
                "baseline": best_name,
                "mlflow_run_id": "",
                "champion_version": None,
                "comparisons": comparisons,
                "estimates": {gate.MODEL: estimates},
                "valid_today": False,
                "passed": result.passed,
            }
        )
        return PromotionEvent(
            action=action, version=version.version, who=refusal.who, why=why, model=version
        )

    return append_event(context.workspace, get_fallback_key(evaluation.key), decide)


def _has_model_champion(log: PromotionLog) -> bool:
    champion = log.get_champion()
    return champion is not None and champion.baseline is None
