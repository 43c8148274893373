"""The stages, in order. The subcommands, `cobra run` and the DAG's tasks all come from this list.

A stage's body is `run_stage(context, output_directory)` in the module of its name, which is
imported only when the stage is executed. It returns the typed output that the ledger stores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cobra_jobs.pipeline.stages import finalizers, inputs

if TYPE_CHECKING:
    from cobra_jobs.pipeline.context import RunContext


@dataclass(frozen=True)
class Stage:
    """One step of the pipeline."""

    name: str
    summary: str
    get_inputs: Callable[[RunContext], object]  # all that the output depends on, beside the code
    finalize: Callable[[RunContext], None] | None = None  # runs even when the stage is reused
    uses_spark: bool = False

    @property
    def module(self) -> str:
        """The qualified name of the module that has its body."""
        return f"{__name__}.{self.name.replace('-', '_')}"


PUBLISH_STAGE = Stage(
    "publish",
    "Write every user's top K from the champion to a Delta table.",
    inputs.get_publish_inputs,
    finalizers.finalize_publish,
    uses_spark=True,
)
STAGES = (
    Stage(
        "ingest",
        "Read the event files and the catalogue into Delta tables.",
        inputs.get_ingest_inputs,
        uses_spark=True,
    ),
    Stage(
        "check",
        "Validate the data, and keep the clean events of valid days.",
        inputs.get_check_inputs,
        finalizers.finalize_check,
        uses_spark=True,
    ),
    Stage(
        "split",
        "Divide events into training, validation and test.",
        inputs.get_split_inputs,
        uses_spark=True,
    ),
    Stage(
        "filter",
        "Reduce the training events to their 5-core, as sequences.",
        inputs.get_filter_inputs,
        uses_spark=True,
    ),
    Stage(
        "embed",
        "Embed the item texts that have not been embedded before.",
        inputs.get_embed_inputs,
        uses_spark=True,
    ),
    Stage(
        "assign-ids",
        "Train the RQ-VAE and give every item a semantic ID.",
        inputs.get_assign_ids_inputs,
    ),
    Stage(
        "train",
        "Train COBRA, and then its reranker and the baselines on validation data.",
        inputs.get_train_inputs,
    ),
    Stage(
        "index",
        "Build the day's snapshot, with one FAISS shard for each semantic ID.",
        inputs.get_index_inputs,
    ),
    Stage(
        "evaluate",
        "Score the model and the baselines on the test data, and log the run to MLflow.",
        inputs.get_evaluate_inputs,
        finalizers.finalize_evaluate,
    ),
    Stage(
        "promote",
        "Register the model, and make it the champion if it passes the gate.",
        inputs.get_promote_inputs,
        finalizers.finalize_promote,
    ),
    PUBLISH_STAGE,
)
STAGE_NAMES = tuple(stage.name for stage in STAGES)
