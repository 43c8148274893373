"""Runs stages. Each is reused if its code and inputs are unchanged, and commits atomically."""

import importlib
import time
import uuid

from cobra_jobs.pipeline.code_digests import compute_module_digest
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.stages import STAGE_NAMES, STAGES, Stage
from cobra_jobs.pipeline.stages.finalizers import StaleResultError
from cobra_jobs.workspace.digests import compute_digest
from cobra_jobs.workspace.leases import hold_lease
from cobra_jobs.workspace.ledger import StageResult, get_relative_path
from cobra_jobs.workspace.outputs import StageOutput


def run_until(context: RunContext, last_stage: str = STAGE_NAMES[-1]) -> None:
    """Run the stages in order, adding their results to the context.

    Args:
        context: The run.
        last_stage: The name of the stage after which to stop.
    """
    with hold_lease(context.workspace):
        for stage in STAGES[: STAGE_NAMES.index(last_stage) + 1]:
            run_stage(context, stage)


def run_stage(context: RunContext, stage: Stage) -> None:
    """Reuse or execute one stage, and finalize it.

    Args:
        context: A run that has the results of the stages that this one reads, and holds a lease.
        stage: The stage.
    """
    while True:
        with context.display.track_task(stage.name):
            result = _find_or_execute(context, stage)
        context.results.add_result(result)
        was_executed = stage.name in context.results.executed_stages
        context.display.report_finished(stage.name, result.seconds if was_executed else None)
        try:
            if stage.finalize:
                stage.finalize(context)
            return
        except StaleResultError:
            continue


def compute_stage_key(context: RunContext, stage: Stage) -> str:
    """Hash everything that a stage's output depends on.

    Args:
        context: A run that has the results of the earlier stages.
        stage: The stage.

    Returns:
        The key of its result in the ledger.
    """
    code_digest = compute_module_digest(stage.module)
    return compute_digest((stage.name, code_digest, stage.get_inputs(context)))


def _find_or_execute(context: RunContext, stage: Stage) -> StageResult[StageOutput]:
    ledger = context.workspace.ledger
    key = compute_stage_key(context, stage)
    if result := ledger.find_result(key):
        return result

    context.stage_key = key
    output_directory = context.workspace.stages / stage.name / uuid.uuid4().hex
    start_time = time.perf_counter()
    output = importlib.import_module(stage.module).run_stage(context, output_directory)
    seconds = round(time.perf_counter() - start_time, 2)
    context.results.executed_stages.add(stage.name)
    return ledger.commit_result(key, output, get_relative_path(output_directory), seconds)
