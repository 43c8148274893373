"""Compares two model versions, or the days of a backfill."""

import datetime as dt

import pyarrow.parquet as pq
from rich import box
from rich.console import Console
from rich.table import Table

from cobra_jobs.errors import JobError
from cobra_jobs.mappings import flatten_mapping
from cobra_jobs.registry import gate
from cobra_jobs.registry.comparison import Comparison
from cobra_jobs.registry.promotion_log import ModelVersion, PromotionLog
from cobra_jobs.reporting.summary import HEADLINE_METRICS, Json
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import SCORES_FILE

OUTCOMES = {"promote": "promoted", "refuse": "refused", "hold": "held"}


def compare_versions(workspace: Workspace, first_name: str, second_name: str) -> Json:
    """Compare the metrics and settings of two models.

    Args:
        workspace: The workspace.
        first_name: A version number or a test day.
        second_name: Another.

    Returns:
        The object that `cobra compare --json` prints.
    """
    log = PromotionLog.from_workspace(workspace)
    first = _find_model(log, first_name)
    second = _find_model(log, second_name)
    first_settings = _flatten_settings(first)
    second_settings = _flatten_settings(second)
    paired = _compare_on_same_users(workspace, first, second)
    return {
        "runs": [
            model.model_dump(mode="json", include={"version", "date"})
            | {"metrics": model.estimates[gate.MODEL]["all"]}
            for model in (first, second)
        ],
        "paired": _describe_comparison(paired) if paired else None,
        "differences": {
            key: [first_settings.get(key), second_settings.get(key)]
            for key in first_settings | second_settings
            if first_settings.get(key) != second_settings.get(key)
        },
    }


def compare_days(workspace: Workspace, first_day: dt.date, last_day: dt.date) -> Json:
    """Collect the gate's comparisons over a range of test days, and pool them.

    Args:
        workspace: The workspace.
        first_day: The start of the range.
        last_day: Its inclusive end.

    Returns:
        The object that `cobra trend --json` prints.
    """
    log = PromotionLog.from_workspace(workspace)
    days = []
    comparisons_by_reference: dict[str, list[Comparison]] = {}
    for day, decision in log.get_daily_decisions().items():
        if not first_day <= day <= last_day:
            continue
        comparisons = log.versions[decision.version].comparisons
        for name, comparison in comparisons.items():
            comparisons_by_reference.setdefault(name, []).append(comparison)
        days.append(
            {
                "date": str(day),
                "version": decision.version,
                "outcome": OUTCOMES[decision.action],
                "users": comparisons[gate.POPULAR].user_count,
                "ndcg_at_50": comparisons[gate.POPULAR].model_score,
                "against": _describe_comparisons(comparisons),
            }
        )
    if not days:
        raise JobError("No model was tested on those days. `cobra status` lists the runs.")
    pooled = {name: Comparison.pool(daily) for name, daily in comparisons_by_reference.items()}
    return {
        "days": days,
        "best_baseline": gate.find_best_baseline(pooled),
        "pooled": _describe_comparisons(pooled),
    }


def print_version_comparison(result: Json, console: Console) -> None:
    """Print the comparison of two models as text.

    Args:
        result: From `compare_versions`.
        console: Where to print.
    """
    runs = result["runs"]
    table = Table("", box=box.SIMPLE_HEAD)
    for run in runs:
        day = f", {run['date']}" if run["date"] else ""
        table.add_column(f"Version {run['version']}{day}")
    for key, label in (HEADLINE_METRICS | {"ndcg_at_50": "NDCG@50"}).items():
        table.add_row(label, *("{:.4f} ±{:.4f}".format(*run["metrics"][key]) for run in runs))
    table.add_row("Coverage", *(f"{run['metrics']['coverage'][0]:.1%}" for run in runs))
    table.add_section()
    for key, values in result["differences"].items():
        table.add_row(key, *map(str, values))
    console.print(table)

    paired = result["paired"]
    if not paired:
        console.print("They have no scores on the same users, so the data may explain a gap.")
        return
    day = f" of {runs[1]['date']}" if runs[1]["date"] else ""
    console.print(
        f"With both scored on the same {paired['users']:,} users{day}, "
        f"the second's NDCG@50 is {paired['text']} against the first's."
    )


def print_day_comparison(result: Json, console: Console) -> None:
    """Print the comparison of a range of days as text.

    Args:
        result: From `compare_days`.
        console: Where to print.
    """
    references = [gate.CHAMPION, result["best_baseline"]]
    table = Table("Day", "Version", "Gate", "Users", "NDCG@50", box=box.SIMPLE_HEAD)
    for name in references:
        table.add_column(f"On {name}")
    for day in result["days"]:
        cells = [day["date"], str(day["version"]), day["outcome"]]
        cells += [f"{day['users']:,}", f"{day['ndcg_at_50']:.4f}"]
        for name in references:
            cells.append(f"{day['against'][name]['gain']:+.1%}" if name in day["against"] else "")
        table.add_row(*cells)
    console.print(table)
    for name, pooled in result["pooled"].items():
        console.print(f"Over all days, against {name}: {pooled['text']}")


def _find_model(log: PromotionLog, name: str) -> ModelVersion:
    versions = {str(version): version for version in log.versions}
    for day, decision in log.get_daily_decisions().items():
        versions[str(day)] = decision.version
    if name not in versions:
        raise JobError(f"'{name}' is no version or test day. `cobra status` lists them.")
    return log.versions[versions[name]]


def _flatten_settings(model: ModelVersion) -> Json:
    return flatten_mapping(model.config | {"code": model.code_version, "data": model.data_digest})


def _compare_on_same_users(
    workspace: Workspace, first: ModelVersion, second: ModelVersion
) -> Comparison | None:
    if second.champion_version == first.version and gate.CHAMPION in second.comparisons:
        return second.comparisons[gate.CHAMPION]
    if first.split_key != second.split_key:
        return None
    scores = []
    for model in (second, first):
        path = workspace.root / model.evaluation_directory / SCORES_FILE
        if not path.exists():  # it is past its retention
            return None
        table = pq.read_table(path.path, filesystem=path.fs)
        scores.append(table[model.baseline or gate.MODEL].to_numpy())
    return Comparison.from_scores(*scores)


def _describe_comparisons(comparisons: gate.Comparisons) -> Json:
    return {name: _describe_comparison(comparison) for name, comparison in comparisons.items()}


def _describe_comparison(comparison: Comparison) -> Json:
    gain, low, high = comparison.compute_relative_gain()
    return {
        "users": comparison.user_count,
        "gain": gain,
        "interval": [low, high],
        "text": str(comparison),
    }
