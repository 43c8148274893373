"""What the ranks other than 0 do under `torchrun`."""

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.pipeline.progress import ProgressDisplay
from cobra_jobs.pipeline.runner import run_until
from cobra_jobs.pipeline.stages.train import TrainingRequest, run_training
from cobra_jobs.workspace.outputs import AssignIdsOutput
from cobra_model.training.distributed import broadcast_object


def run_worker() -> None:
    """Train whenever rank 0 does, until it calls `stop_workers`."""
    while request := _exchange_request():
        plan = Plan.model_validate_json(request.plan_json)
        context = RunContext(plan, ProgressDisplay(show_reused=False))
        run_until(context, AssignIdsOutput.stage)  # rank 0 has committed these stages
        run_training(context, context.workspace.checkpoints / request.stage_key)


def stop_workers() -> None:
    """On rank 0, end the other ranks' `run_worker`."""
    _exchange_request()


def _exchange_request(request: TrainingRequest | None = None) -> TrainingRequest | None:
    return broadcast_object(request)
