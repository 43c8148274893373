"""The model -> two recommenders: `test`, from before the test day, and `serve`, from after it."""

from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.workspace.model_inputs import ModelInputs
from cobra_jobs.workspace.outputs import IndexOutput, SplitOutput, TrainOutput
from cobra_model.model import Model


def run_stage(context: RunContext, output_directory: UPath) -> IndexOutput:
    """Execute `index`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        The size of the test index.
    """
    config = context.config
    results = context.results
    split = results[SplitOutput]
    model = Model.load(results[TrainOutput].directory)
    serving_inputs = ModelInputs.for_serving(config, split.directory, results.date)
    serving_inputs.build_recommender(model).save(output_directory / "serve")
    recommender = ModelInputs.for_test(config, results).build_recommender(model)
    recommender.save(output_directory / "test")
    return IndexOutput(
        items=len(recommender.snapshot.id_map),
        shards=recommender.snapshot.shard_count,
        preset=config.preset,
        split_key=split.key,
    )
