"""Sequences, histories, and the RQ-VAE or an earlier day's model -> the model."""

import datetime as dt
import math
from typing import NamedTuple

from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.visibility import select_training_days
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.model_inputs import ModelInputs, convert_to_seconds
from cobra_model.data.event_types import EventTypes
from cobra_model.items.rqvae import RqVae
from cobra_model.model import Model
from cobra_model.training.distributed import broadcast_object
from cobra_model.training.train import TrainingResult, train_model
from cobra_model.training.training_data import TrainingData
from feature_store.storage.arrow_tables import open_dataset


class TrainingRequest(NamedTuple):
    """What rank 0 sends the other ranks of a `torchrun`."""

    plan_json: str
    stage_key: str


def run_stage(context: RunContext, output_directory: UPath) -> outputs.TrainOutput:
    """Execute `train`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        How the model was trained, and on what.
    """
    warm_start = context.warm_start
    prefix = "" if warm_start.parent_directory else "A full retrain. "
    context.display.log_message(prefix + warm_start.reason)
    broadcast_object(TrainingRequest(context.plan.dump_without_secrets(), context.stage_key))
    checkpoint_directory = context.workspace.checkpoints / context.stage_key
    result = run_training(context, checkpoint_directory)
    result.model.save(output_directory)
    for checkpoint in checkpoint_directory.glob("*.safetensors"):
        checkpoint.unlink(missing_ok=True)
    if result.resumed_from_step:
        context.display.log_message(f"It resumed from step {result.resumed_from_step:,}.")

    check = context.results[outputs.CheckOutput].output
    return outputs.TrainOutput(
        warm_start=warm_start,
        resumed_from=result.resumed_from_step,
        step_seconds=result.median_step_seconds,
        day_digests=select_training_days(context.config, check, context.results.date),
        split_directory=context.results[outputs.SplitOutput].relative_path,
        loss_curve=result.loss_curve,
        validation_ndcg_at_50=result.validation_ndcg,
        fusion=result.model.fusion.to_stored(),
        repeat_share=result.model.repeat_rate,
        has_reranker=result.model.reranker is not None,
        baselines={name: rule._asdict() for name, rule in result.model.baselines.items()},
    )


def run_training(context: RunContext, checkpoint_directory: UPath) -> TrainingResult:
    """Train on this rank.

    Args:
        context: A run that has reached `assign-ids`.
        checkpoint_directory: Where checkpoints are saved, and resumed from.

    Returns:
        The model and its training curve.
    """
    config = context.config
    rqvae = None
    parent_model = None
    if parent_directory := context.warm_start.parent_directory:
        parent_model = Model.load(context.workspace.root / parent_directory)
    else:
        rqvae = RqVae.load(context.results[outputs.AssignIdsOutput].directory)
    return train_model(
        load_training_data(context),
        config.model,
        config.objective,
        rqvae=rqvae,
        parent_model=parent_model,
        seed=config.seed,
        progress=context.display.report_progress,
        checkpoint_directory=checkpoint_directory,
    )


def load_training_data(context: RunContext) -> TrainingData:
    """Open the tables that training reads.

    Args:
        context: A run that has reached `embed`.

    Returns:
        The sequences, the validation set, the catalogue and its statistics.
    """
    config = context.config
    inputs = ModelInputs.for_test(config, context.results)
    catalogue = inputs.load_catalogue(config.model.text_model)
    histories = open_dataset(inputs.directory / "histories")
    first_day = context.results.date
    if first_day:
        first_day -= dt.timedelta(config.split.window_days)
    return TrainingData(
        sequences=open_dataset(context.results[outputs.FilterOutput].directory / "sequences"),
        catalogue=catalogue,
        item_statistics=inputs.load_statistics(catalogue.id_map),
        validation=None if config.is_daily else open_dataset(inputs.directory / "validation"),
        event_types=EventTypes.from_sequences(histories, config.events.target_types),
        start_time=convert_to_seconds(first_day) if first_day else -math.inf,
    )
