"""The summary of a run, as the object that `--json` prints and as text."""

import os
from typing import Any
from urllib.parse import urlsplit

from rich import box
from rich.console import Console
from rich.table import Table

from cobra_jobs.config import Config
from cobra_jobs.errors import MLFLOW_LINK_PREFIX
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.run_results import MlflowRun, RunResults

type Json = dict[str, Any]

HEADLINE_METRICS = {
    "recall_at_10": "Recall@10",
    "ndcg_at_10": "NDCG@10",
    "recall_at_50": "Recall@50",
    "recall_at_800": "Recall@800",
}


def build_summary(results: RunResults, config: Config) -> Json:
    """Summarize the stages that a run has reached.

    Args:
        results: The run's results.
        config: Its settings.

    Returns:
        The object that `cobra run --json` prints.
    """
    summary: Json = {}
    if outputs.CheckOutput in results:
        summary |= _summarize_data(results)
    if outputs.FilterOutput in results:
        summary["counts"] = results[outputs.FilterOutput].output.get_counts()
    if outputs.AssignIdsOutput in results:
        summary["semantic_ids"] = results[outputs.AssignIdsOutput].output.model_dump()
    if outputs.TrainOutput in results:
        training = results[outputs.TrainOutput].output
        summary["training"] = {
            "parent": training.warm_start.parent_version,
            "why": training.warm_start.reason,
            "resumed_from": training.resumed_from,
            "step_seconds": training.step_seconds,
            "reranker": training.has_reranker,
            "baselines": training.baselines,
        }
    if outputs.EvaluateOutput in results:
        evaluation = results[outputs.EvaluateOutput]
        summary["counts"]["test_users"] = evaluation.output.test_users
        summary |= evaluation.output.model_dump(exclude={"test_users", "seen_excluded"})
        summary["predictions"] = str(evaluation.directory / outputs.PREDICTIONS_FILE)
        summary["report"] = str(evaluation.directory / outputs.REPORT_FILE)
    if results.mlflow_run:
        summary["mlflow_run_id"] = results.mlflow_run.run_id
        summary["mlflow_url"] = _format_mlflow_url(results.mlflow_run, config)
    if outputs.PromoteOutput in results:
        summary |= results[outputs.PromoteOutput].output.model_dump()
    if outputs.PublishOutput in results:
        publication = results[outputs.PublishOutput].output.publication
        if publication:
            summary["published"] = {
                "model_version": publication.model_version,
                "day": publication.day,
                "users": publication.user_count,
                "table": str(Workspace(config.workspace).recommendations),
            }
    summary["stages"] = {
        stage: {"seconds": seconds, "reused": stage not in results.executed_stages}
        for stage, seconds in results.get_stage_seconds().items()
    }
    return summary


def print_summary(summary: Json, console: Console) -> None:
    """Print a run's summary as text.

    Args:
        summary: From `build_summary`.
        console: Where to print.
    """
    if "counts" in summary:
        day = f"Test day {summary['date']}. " if summary["date"] else ""
        counts = [
            f"{count:,} {name.replace('_', ' ')}" for name, count in summary["counts"].items()
        ]
        console.print(f"\n{day}{', '.join(counts)}")
    if "metrics" in summary:
        table = Table("", *HEADLINE_METRICS.values(), box=box.SIMPLE_HEAD)
        systems = {"COBRA": summary["metrics"]}
        if summary["training"]["reranker"]:
            systems["  before its reranker"] = summary["retrieval"]
        for system, metrics in (systems | summary["baselines"]).items():
            table.add_row(system, *(f"{metrics[key]:.4f}" for key in HEADLINE_METRICS))
        console.print(table)
        if summary["test_users_sampled"]:
            console.print("The test users are a random sample; split.test_users sets its size.")
        console.print(f"Report: {summary['report']}")
    if summary.get("mlflow_url"):
        console.print(f"{MLFLOW_LINK_PREFIX}{summary['mlflow_url']}")
    if "promoted" in summary:
        outcome = "promoted" if summary["promoted"] else "not promoted"
        console.print(f"Version {summary['model_version']} was {outcome}. {summary['reason']}")
    if summary.get("fallback"):
        console.print(summary["fallback"])
    if published := summary.get("published"):
        version = published["model_version"]
        console.print(f"Version {version}'s recommendations: {published['table']}")


def _summarize_data(results: RunResults) -> Json:
    ingest = results[outputs.IngestOutput].output
    check = results[outputs.CheckOutput].output
    return {
        "date": str(results.date) if results.date else None,
        "rows": check.row_counts,
        "files_read": ingest.files_read,
        "files_retained": len([file for file in ingest.files if file.retained]),
        "refused_days": check.refused_days,
        "warnings": results.get_warnings(),
        "data_docs": [str(page) for page in results.list_data_docs()],
    }


def _format_mlflow_url(run: MlflowRun, config: Config) -> str | None:
    # `cobra up` sets COBRA_MLFLOW_URL to the address at which it serves the embedded store.
    server = urlsplit(os.environ.get("COBRA_MLFLOW_URL") or config.mlflow.tracking_uri or "")
    if not server.scheme.startswith("http"):
        return None
    _, _, host = server.netloc.rpartition("@")  # without the credentials
    page = f"experiments/{run.experiment_id}/runs/{run.run_id}"
    return f"{server.scheme}://{host}{server.path.rstrip('/')}/#/{page}"
