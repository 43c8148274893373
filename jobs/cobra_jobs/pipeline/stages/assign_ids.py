"""Text embeddings -> the RQ-VAE, and `ids.parquet` with every item's semantic ID."""

import numpy as np
import pyarrow as pa
from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.workspace.model_inputs import ModelInputs
from cobra_jobs.workspace.outputs import AssignIdsOutput
from cobra_jobs.workspace.run_results import DATA_DOCS_DIRECTORY
from cobra_model.items.rqvae import RqVae, summarize_semantic_ids, train_rqvae
from cobra_model.serialization import write_parquet
from feature_store.checks.semantic_ids import validate_semantic_ids


def run_stage(context: RunContext, output_directory: UPath) -> AssignIdsOutput:
    """Execute `assign-ids`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        Codebook usage and shard sizes.
    """
    config = context.config
    catalogue = ModelInputs.for_test(config, context.results).load_catalogue(
        config.model.text_model
    )
    if parent_directory := context.warm_start.parent_directory:  # items keep their IDs
        rqvae = RqVae.load(context.workspace.root / parent_directory)
    else:
        rqvae = train_rqvae(
            catalogue, config.model.ids, config.seed, context.display.report_progress
        )
    semantic_ids = rqvae.assign_semantic_ids(catalogue)
    page_path = output_directory / DATA_DOCS_DIRECTORY / "semantic_ids.html"
    validate_semantic_ids(semantic_ids, catalogue.embedding_indices, rqvae.codebook_size, page_path)

    rqvae.save(output_directory)
    offsets = np.arange(len(semantic_ids) + 1) * rqvae.level_count
    id_lists = pa.ListArray.from_arrays(offsets, semantic_ids.ravel())
    table = pa.table({"item_id": catalogue.id_map.ids, "semantic_id": id_lists})
    write_parquet(output_directory / "ids.parquet", table)
    return AssignIdsOutput.model_validate(summarize_semantic_ids(semantic_ids, rqvae.codebook_size))
