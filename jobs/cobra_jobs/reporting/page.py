"""A run's HTML report: one file that needs no network.

It is written after `evaluate`, and again once the gate has decided or analyses have been added.
"""

import json
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.registry import gate
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.registry.promotion_log import PromotionEvent, PromotionLog, get_fallback_key
from cobra_jobs.reporting import charts
from cobra_jobs.reporting.details import EvaluationDetails
from cobra_jobs.reporting.paper_charts import plot_analyses
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.run_results import RunResults

DECIDED_MARKER = b'<meta name="decided" content="yes">'
MARKER_SEARCH_BYTES = 1000
MAX_TREND_DAYS = 90


class FunnelStep(NamedTuple):
    """One row of the table that follows rows from the files to the training sequences."""

    name: str
    row_count: int
    note: str


def get_report_path(results: RunResults) -> UPath:
    """Return the path of a run's report.

    Args:
        results: The results of a run that has reached `evaluate`.

    Returns:
        The path, whether or not the file exists.
    """
    return results[outputs.EvaluateOutput].directory / outputs.REPORT_FILE


def shows_decision(report_path: UPath) -> bool:
    """Test whether a report was written after the gate's decision.

    Args:
        report_path: An existing report.

    Returns:
        Whether it shows the decision.
    """
    with report_path.open("rb") as file:
        return DECIDED_MARKER in file.read(MARKER_SEARCH_BYTES)


def write_report(results: RunResults, config: Config, store: MlflowStore) -> UPath:
    """Write a run's report to its workspace, and to its MLflow run if it has one yet.

    Args:
        results: The results of a run that has reached `evaluate`.
        config: The run's settings.
        store: The MLflow store.

    Returns:
        The report's path.
    """
    html = _render_report(results, config)
    if results.mlflow_run:
        store.client.log_text(results.mlflow_run.run_id, html, outputs.REPORT_FILE)
    path = get_report_path(results)
    path.write_text(html, encoding="utf-8")
    return path


def _render_report(results: RunResults, config: Config) -> str:
    evaluation = results[outputs.EvaluateOutput]
    check = results[outputs.CheckOutput].output
    training = results[outputs.TrainOutput].output
    details = EvaluationDetails.load(evaluation.directory)
    log = PromotionLog.from_workspace(Workspace(config.workspace))
    decision = log.find_decision(evaluation.key)
    model = decision.model if decision else None
    estimates = model.estimates | details.estimates if model else details.estimates
    analyses_path = evaluation.directory / outputs.ANALYSES_FILE
    analyses = json.loads(analyses_path.read_bytes()) if analyses_path.exists() else None

    plots = {
        "recall": charts.plot_metric_by_k(estimates, "recall"),
        "ndcg": charts.plot_metric_by_k(estimates, "ndcg"),
        "losses": charts.plot_losses(training.loss_curve),
        "seconds": charts.plot_stage_seconds(results.get_stage_seconds()),
        "sizes": charts.plot_shard_sizes(details.shards),
    }
    if model:
        plots["gains"] = charts.plot_gains(model.comparisons, config.promotion.margin)
    daily_decisions = _list_daily_decisions(log, results, decision)
    if len(daily_decisions) > 1:
        plots["trend"] = charts.plot_daily_scores(daily_decisions[-MAX_TREND_DAYS:])
    if analyses:
        plots |= plot_analyses(analyses)

    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"label": charts.format_label, "thousands": "{:,}".format}
    baselines = evaluation.output.baselines
    return environment.get_template("page.html").render(
        name=config.name,
        date=results.date,
        check=check,
        semantic_ids=results[outputs.AssignIdsOutput].output,
        training=training,
        evaluation=evaluation.output,
        details=details,
        decision=decision,
        fallback=log.find_decision(get_fallback_key(evaluation.key)),
        estimates=estimates,
        best_baseline=max(baselines, key=lambda name: baselines[name][f"ndcg_at_{gate.GATE_K}"]),
        cutoffs=charts.list_cutoffs(estimates),
        funnel=_build_funnel(results, config),
        warnings=results.get_warnings(),
        refused_days=[day for day in check.refused_days if day <= str(results.date)],
        data_docs=results.list_data_docs(),
        analyses=analyses,
        charts=plots,
        plotly=get_plotlyjs(),
    )


def _list_daily_decisions(
    log: PromotionLog, results: RunResults, decision: PromotionEvent | None
) -> list[PromotionEvent]:
    """Those up to the run's day, on which the run's own decision replaces any later model's."""
    if not results.date:
        return []
    decisions = {
        day: event for day, event in log.get_daily_decisions().items() if day <= results.date
    }
    if decision:
        decisions[results.date] = decision
    return list(decisions.values())


def _build_funnel(results: RunResults, config: Config) -> list[FunnelStep]:
    row_counts = results[outputs.CheckOutput].output.row_counts
    training_events = results[outputs.SplitOutput].output.training_events
    core = results[outputs.FilterOutput].output
    statuses = ("filtered", "anonymous", "duplicates", "rejected")
    dropped = ", ".join(f"{row_counts[status]:,} {status}" for status in statuses)
    if results.date:
        window = f"valid days of the {config.split.window_days} before"
    else:
        window = "the log's core, with each user's two held-out events"
    return [
        FunnelStep("Rows read", row_counts["read"], "in all files"),
        FunnelStep("Events", row_counts["kept"], f"less {dropped}"),
        FunnelStep("In the training split", training_events, window),
        FunnelStep(f"In the {config.split.core}-core", core.events, f"on {core.items:,} items"),
        FunnelStep("Sequences trained on", core.users, "one for each user of the core"),
    ]
