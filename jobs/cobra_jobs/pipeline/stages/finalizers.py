"""What follows a stage in every run, whether the stage was executed or reused.

These steps are idempotent, and bring things outside the ledger up to date: the run's test day,
the report, MLflow and the published table. Their imports are deferred, since the DAG loads this.
"""

from typing import TYPE_CHECKING

from cobra_jobs.pipeline.code_digests import compute_code_version
from cobra_jobs.workspace import outputs

if TYPE_CHECKING:
    from cobra_jobs.pipeline.context import RunContext


class StaleResultError(Exception):
    """A stage's inputs changed while it ran, so the runner must run it again."""


def finalize_check(context: RunContext) -> None:
    """Choose the test day.

    Args:
        context: The run.
    """
    from cobra_jobs.pipeline.day_selection import choose_test_day

    results = context.results
    results.date = choose_test_day(
        context.plan,
        results[outputs.IngestOutput].output,
        results[outputs.CheckOutput].output,
        context.display.log_message,
    )


def finalize_evaluate(context: RunContext) -> None:
    """Write the report and log the MLflow run, unless the current store has it.

    Args:
        context: The run.
    """
    from cobra_jobs.registry.mlflow_runs import build_run_record, find_run, log_run
    from cobra_jobs.reporting.page import write_report

    results = context.results
    store = context.mlflow_store
    results.mlflow_run = find_run(store, results[outputs.EvaluateOutput].relative_path)
    if results.mlflow_run:
        return
    write_report(results, context.config, store)
    data_digest = context.compute_data_digest()
    record = build_run_record(results, context.config, compute_code_version(), data_digest)
    results.mlflow_run = log_run(store, record)


def finalize_promote(context: RunContext) -> None:
    """Mirror the promotion log in MLflow, and add the decision to the report.

    Args:
        context: The run.
    """
    from cobra_jobs.registry.mlflow_mirror import mirror_promotion_log
    from cobra_jobs.reporting.page import get_report_path, shows_decision, write_report

    mirror_promotion_log(context.mlflow_store)
    if not shows_decision(get_report_path(context.results)):
        write_report(context.results, context.config, context.mlflow_store)


def finalize_publish(context: RunContext, allow_smaller: bool = False) -> None:
    """Put the recommendations in the published table.

    Args:
        context: The run.
        allow_smaller: Whether they may replace a much larger table.

    Raises:
        StaleResultError: If the champion has changed since they were computed.
    """
    from cobra_jobs.registry.promotion_log import PromotionLog
    from cobra_jobs.workspace.published_table import commit_recommendations

    def is_current() -> bool:
        log = PromotionLog.from_workspace(context.workspace)
        return log.get_champion(as_of=context.results.date) == context.champion

    result = context.results[outputs.PublishOutput]
    if not commit_recommendations(context.config, result, is_current, allow_smaller):
        del context.champion
        raise StaleResultError
