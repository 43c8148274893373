"""How the gate's result, earlier days, pins and manual approval decide a model's outcome."""

import datetime as dt

from cobra_jobs.config import Config
from cobra_jobs.registry import gate
from cobra_jobs.registry.comparison import Comparison
from cobra_jobs.registry.promotion_log import Action, ModelVersion, PromotionLog
from cobra_jobs.workspace.digests import compute_training_config_digest


def list_recent_days(
    log: PromotionLog, config: Config, date: dt.date | None
) -> list[gate.Comparisons]:
    """List the comparisons that the gate pools with a test day's.

    A model that failed on its own day is left out, so that it cannot count against later ones.

    Args:
        log: The promotion log.
        config: The settings of the new model. Only models of the same settings are pooled.
        date: The new model's test day.

    Returns:
        The comparisons of the latest eligible model of each earlier day.
    """
    config_digest = compute_training_config_digest(config)
    revoked = log.get_revoked_versions()
    comparisons_by_day = {
        model.date: model.comparisons
        for model in log.versions.values()
        if _is_within(model, date, gate.POOLING_WINDOW)
        and model.training_config_digest == config_digest
        and model.valid_today
        and model.version not in revoked
    }
    return list(comparisons_by_day.values())


def list_recent_promotions(log: PromotionLog, date: dt.date | None) -> list[Comparison]:
    """List the comparisons that the gate chains with a test day's.

    Args:
        log: The promotion log.
        date: The new model's test day.

    Returns:
        Each recent champion against its predecessor.
    """
    return [
        champion.comparisons[gate.CHAMPION]
        for champion in log.list_champions()
        if _is_within(champion, date, gate.CHAINING_WINDOW)
        and gate.CHAMPION in champion.comparisons
    ]


def choose_action(
    result: gate.GateResult, log: PromotionLog, config: Config, date: dt.date | None
) -> tuple[Action, str]:
    """Decide whether a model is promoted, held or refused.

    Args:
        result: The gate's result.
        log: The promotion log.
        config: The project's config.
        date: The model's test day.

    Returns:
        The action, and its reason.
    """
    if not result.passed:
        return "refuse", result.reason
    champion = log.get_champion()
    if champion and champion.date and date and champion.date > date:
        return "hold", f"The champion is from a later day, {champion.date}. {result.reason}"
    if log.active_pin:
        return "hold", f"{log.active_pin.who} has pinned the champion. {result.reason}"
    if config.promotion.approval == "manual":
        return "hold", f"It waits for `cobra approve`. {result.reason}"
    return "promote", result.reason


def _is_within(model: ModelVersion, date: dt.date | None, window: dt.timedelta) -> bool:
    if not date or not model.date:
        return False
    return date - window < model.date < date
