"""Decides whether a day's training continues from an earlier day's model."""

import datetime as dt

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.pipeline.visibility import select_training_days
from cobra_jobs.registry.promotion_log import ModelVersion, PromotionLog
from cobra_jobs.workspace.digests import compute_digest, compute_training_config_digest
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import (
    CheckOutput,
    EmbedOutput,
    FilterOutput,
    SplitOutput,
    TrainOutput,
    WarmStartDecision,
)
from cobra_jobs.workspace.run_results import RunResults
from feature_store.schemas import FIELDS, ITEM
from feature_store.storage.arrow_tables import open_dataset

MAX_PARENT_AGE = dt.timedelta(7)
MAX_NEW_DAY_SHARE = 0.4


def decide_warm_start(config: Config, results: RunResults) -> WarmStartDecision:
    """Choose the parent model, once. Models that are registered later do not change the choice.

    Args:
        config: The run's settings.
        results: The run's results, up to `embed`.

    Returns:
        The decision, as the ledger records it.
    """
    date = results.date
    if not date:
        return WarmStartDecision(reason="Leave-one-out has no earlier day.")
    if problem := results[FilterOutput].output.problem:
        return WarmStartDecision(reason=problem)
    workspace = Workspace(config.workspace)
    log = PromotionLog.from_workspace(workspace)
    earlier_versions = {
        version for version, model in log.versions.items() if model.date and model.date < date
    }
    key = compute_digest(
        (
            results[FilterOutput].key,
            results[EmbedOutput].key,
            compute_training_config_digest(config),
            config.retrain,
            sorted(log.get_revoked_versions() & earlier_versions),
        )
    )
    recorded = workspace.ledger.find_result(key)
    if recorded and isinstance(recorded.output, WarmStartDecision):
        return recorded.output
    decision = _evaluate_parent(config, results, date, _find_parent(log, date))
    return workspace.ledger.commit_result(key, decision).output


def _find_parent(log: PromotionLog, date: dt.date) -> ModelVersion | None:
    revoked = log.get_revoked_versions()
    models_by_day = {
        model.date: model
        for model in log.versions.values()
        if model.date and date - MAX_PARENT_AGE <= model.date < date
        if model.version not in revoked and not model.baseline
    }
    return models_by_day[max(models_by_day)] if models_by_day else None


def _evaluate_parent(
    config: Config, results: RunResults, date: dt.date, parent: ModelVersion | None
) -> WarmStartDecision:
    workspace = Workspace(config.workspace)
    trainings = {
        result.relative_path: result.output for result in workspace.ledger.list_results(TrainOutput)
    }
    splits = {result.relative_path for result in workspace.ledger.list_results(SplitOutput)}
    training = trainings.get(parent.model_directory) if parent else None
    if not parent or not training or training.split_directory not in splits:
        reason = f"There is no model from the {MAX_PARENT_AGE.days} days before."
        return WarmStartDecision(reason=reason)
    if parent.training_config_digest != compute_training_config_digest(config):
        return WarmStartDecision(reason="The settings have changed.")
    if not parent.passed:
        return WarmStartDecision(reason=f"Version {parent.version} failed the gate.")

    retrain_date = training.warm_start.last_full_retrain_date or str(parent.date)
    if (date - dt.date.fromisoformat(retrain_date)).days >= config.retrain.every_days:
        return WarmStartDecision(reason=f"The last full retrain was for {retrain_date}.")

    day_digests = select_training_days(config, results[CheckOutput].output, date)
    # A warm start keeps the reranker, which a young log had few days to train.
    new_day_count = len([day for day in day_digests if day >= retrain_date])
    if new_day_count > MAX_NEW_DAY_SHARE * len(day_digests):
        reason = f"{new_day_count} of the {len(day_digests)} days are new since {retrain_date}."
        return WarmStartDecision(reason=reason)
    first_day = str(date - dt.timedelta(config.split.history_day_count))
    for day, digest in training.day_digests.items():
        if day >= first_day and day_digests.get(day) != digest:
            reason = f"Logs that version {parent.version} learned from have changed."
            return WarmStartDecision(reason=reason)

    old_items = _read_item_texts(workspace.root / training.split_directory)
    new_items = _read_item_texts(results[SplitOutput].directory)
    unchanged_share = pc.mean(pc.is_in(new_items, old_items)).as_py()
    drift = training.warm_start.drift + 1 - unchanged_share
    if drift > config.retrain.drift:
        reason = f"{drift:.0%} of the items are new or rewritten since {retrain_date}."
        return WarmStartDecision(reason=reason)
    return WarmStartDecision(
        reason=f"It starts from version {parent.version}.",
        parent_version=parent.version,
        parent_directory=parent.model_directory,
        last_full_retrain_date=retrain_date,
        drift=drift,
    )


def _read_item_texts(split_directory: UPath) -> pa.Array:
    """Each item's id and text, as one string."""
    items = open_dataset(split_directory / "catalogue").to_table([ITEM, FIELDS])
    texts = pc.binary_join(items[FIELDS], " ")
    return pc.binary_join_element_wise(items[ITEM], texts, " ").combine_chunks()
