"""The catalogue's text -> the workspace's table of embeddings."""

from functools import partial

from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.workspace.model_inputs import ModelInputs, TextEmbedder
from cobra_jobs.workspace.outputs import EmbedOutput
from cobra_model.data.ragged import FloatArray
from cobra_model.items.embedding import embed_texts


def run_stage(context: RunContext, output_directory: UPath) -> EmbedOutput:
    """Execute `embed`.

    Args:
        context: The run.
        output_directory: Unused, since the embeddings go to a shared table.

    Returns:
        The number of items and of distinct texts.
    """

    def embed_on_cluster(texts: list[str], text_model: str) -> FloatArray:
        from cobra_jobs.pipeline.executors import embed_on_executors

        return embed_on_executors(context.spark, texts, text_model)

    config = context.config
    embed: TextEmbedder = embed_on_cluster
    if config.spark.is_local:  # Spark would only add its start-up time
        embed = partial(embed_texts, progress=context.display.report_progress)
    inputs = ModelInputs.for_test(config, context.results)
    catalogue = inputs.load_catalogue(config.model.text_model, embed)
    return EmbedOutput(items=len(catalogue.id_map), texts=len(catalogue.embeddings))
