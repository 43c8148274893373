"""Training events -> the `sequences` of their k-core."""

from pyspark.sql import functions as F
from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.core_size import find_core_problem
from cobra_jobs.workspace.outputs import FilterOutput, SplitOutput
from feature_store.schemas import HELD_OUT
from feature_store.storage.spark_tables import read_table, write_table
from feature_store.transforms.histories import build_sequences
from feature_store.transforms.kcore import compute_k_core


def run_stage(context: RunContext, output_directory: UPath) -> FilterOutput:
    """Execute `filter`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        The size of the k-core. If it is too small to learn from, no sequence is written.
    """
    config = context.config
    events = read_table(context.spark, context.results[SplitOutput].directory / "training")
    core = compute_k_core(events, config.split.core)
    training_events = core.events.where(~F.col(HELD_OUT))
    problem = find_core_problem(core, config.split, context.results.date)
    if problem:
        context.display.log_message(f"No network is trained. {problem}")
        training_events = training_events.limit(0)
    write_table(build_sequences(training_events, config.seed), output_directory / "sequences")
    return FilterOutput(
        users=core.user_count, items=core.item_count, events=core.event_count, problem=problem
    )
