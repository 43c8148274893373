"""The evaluated model -> a version in the promotion log, with the gate's decision."""

from functools import cache, partial

from upath import UPath

from cobra_jobs.pipeline.code_digests import compute_code_version
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.scoring import score_rankers
from cobra_jobs.pipeline.stages.promote_fallback import register_fallback
from cobra_jobs.registry import gate
from cobra_jobs.registry.comparison import Comparison
from cobra_jobs.registry.mlflow_mirror import list_registered_versions
from cobra_jobs.registry.mlflow_runs import find_load_error
from cobra_jobs.registry.promotion_log import (
    MetricEstimates,
    ModelVersion,
    PromotionEvent,
    PromotionLog,
    append_event,
)
from cobra_jobs.registry.promotion_policy import (
    choose_action,
    list_recent_days,
    list_recent_promotions,
)
from cobra_jobs.reporting.details import EvaluationDetails
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.digests import compute_training_config_digest
from cobra_jobs.workspace.model_inputs import ModelInputs
from cobra_jobs.workspace.records import get_current_user
from cobra_model.data.ragged import FloatArray
from cobra_model.errors import ModelError
from cobra_model.model import Model
from cobra_model.serialization import read_parquet
from feature_store.storage.arrow_tables import open_dataset


def run_stage(context: RunContext, output_directory: UPath) -> outputs.PromoteOutput:
    """Execute `promote`.

    Args:
        context: The run.
        output_directory: Unused, since the decision goes to the promotion log.

    Returns:
        The decision, which is an earlier attempt's if there was one.
    """
    config = context.config
    results = context.results
    evaluation = results[outputs.EvaluateOutput]
    mlflow_run = results.mlflow_run
    assert mlflow_run
    scores = read_parquet(evaluation.directory / outputs.SCORES_FILE)
    model_scores = scores[gate.MODEL].to_numpy()
    baseline_comparisons = {
        name: Comparison.from_scores(model_scores, scores[name].to_numpy())
        for name in evaluation.output.baselines
    }
    model_estimates = EvaluationDetails.load(evaluation.directory).estimates[gate.MODEL]
    parent_version = results[outputs.TrainOutput].output.warm_start.parent_version
    load_error = find_load_error(mlflow_run.model_uri)
    core_problem = results[outputs.FilterOutput].output.problem
    is_trained = bool(results[outputs.TrainOutput].output.loss_curve)
    score_champion = cache(partial(_score_champion, context))

    def decide(log: PromotionLog) -> PromotionEvent:
        champion = log.get_champion(as_of=results.date)
        comparisons = dict(baseline_comparisons)
        estimates = {gate.MODEL: model_estimates}
        floor_z_score = None
        champion_result = None
        if champion:
            champion_result = score_champion(champion.model_directory, champion.baseline)
        if champion_result:
            champion_scores, estimates[gate.CHAMPION] = champion_result
            comparisons[gate.CHAMPION] = Comparison.from_scores(model_scores, champion_scores)
            floor_z_score = gate.compute_floor_z_score(model_scores, champion_scores)

        if load_error:
            result = gate.GateResult(False, False, f"It does not load and answer: {load_error}")
        elif not is_trained:
            problem = core_problem or "No user has a target after another event."
            result = gate.GateResult(False, False, f"No network was trained. {problem}")
        elif parent_version in log.get_revoked_versions():
            result = gate.GateResult(False, False, "It was trained from a model since rolled back.")
        else:
            result = gate.decide_promotion(
                comparisons,
                floor_z_score,
                list_recent_days(log, config, results.date),
                list_recent_promotions(log, results.date),
                config.promotion.margin,
                champion_is_baseline=bool(champion and champion.baseline and champion_result),
            )
        action, reason = choose_action(result, log, config, results.date)
        model = ModelVersion(
            version=_choose_version_number(context, log),
            date=results.date,
            parent=parent_version,
            model_directory=results[outputs.TrainOutput].relative_path,
            index_directory=results[outputs.IndexOutput].relative_path,
            evaluation_directory=evaluation.relative_path,
            split_key=results[outputs.SplitOutput].key,
            mlflow_run_id=mlflow_run.run_id,
            code_version=compute_code_version(),
            data_digest=context.compute_data_digest(),
            training_config_digest=compute_training_config_digest(config),
            config=config.dump_without_secrets(),
            champion_version=champion.version if champion else None,
            comparisons=comparisons,
            estimates=estimates,
            valid_today=result.valid_today,
            passed=result.passed,
        )
        return PromotionEvent(
            action=action, version=model.version, who=get_current_user(), why=reason, model=model
        )

    decision = append_event(context.workspace, evaluation.key, decide)
    fallback = None
    if decision.action == "refuse" and not load_error:
        fallback = register_fallback(context, decision, partial(_choose_version_number, context))
    return outputs.PromoteOutput(
        model_version=decision.version,
        promoted=decision.action == "promote",
        reason=decision.why,
        fallback=f"Version {fallback.version}: {fallback.why}" if fallback else None,
    )


def _score_champion(
    context: RunContext, model_directory: str, baseline: str | None
) -> tuple[FloatArray, MetricEstimates] | None:
    """It gets this day's catalogue, trends and histories, as it would when serving."""
    inputs = ModelInputs.for_test(context.config, context.results)
    test_set = open_dataset(inputs.directory / "test")
    try:
        model = Model.load(context.workspace.root / model_directory)
        champion = inputs.build_recommender(model, baseline)
        scores = score_rankers(
            {gate.CHAMPION: champion}, test_set, champion.snapshot, context.display.report_progress
        )[gate.CHAMPION]
    except ModelError as error:  # a champion that cannot serve today must be replaceable
        context.display.log_message(f"The champion cannot be scored. {error}")
        return None
    return scores.gate_scores, scores.metrics.get_estimates(champion.snapshot)


def _choose_version_number(context: RunContext, log: PromotionLog) -> int:
    """It skips the numbers that MLflow has used, so that the two usually agree."""
    registered_versions = list_registered_versions(context.mlflow_store)
    mlflow_numbers = [int(registered.version) for registered in registered_versions]
    return max([*log.versions, *mlflow_numbers], default=0) + 1
