"""The values that each stage's key hashes. Each function takes the run and returns JSON values.

An earlier result appears by its key where equal inputs give equal outputs, and by its directory
where a second attempt could differ, as a trained model can.
"""

from typing import TYPE_CHECKING

from cobra_jobs.config import Config
from cobra_jobs.pipeline.code_digests import compute_module_digest
from cobra_jobs.pipeline.visibility import get_snapshot_day
from cobra_jobs.workspace import outputs

if TYPE_CHECKING:
    from cobra_jobs.pipeline.context import RunContext


def get_ingest_inputs(context: RunContext) -> object:
    """Return the source files, the settings that read them, and what has been deleted."""
    return (
        context.plan.compute_source_digest(),
        context.plan.predecessor_key,
        context.config.checks.max_rejected,
        context.erased_ids,
        len(context.removals),
    )


def get_check_inputs(context: RunContext) -> object:
    """Return the raw log, the limits, the catalogue's date and the waivers."""
    ingest = context.results[outputs.IngestOutput]
    return (
        ingest.relative_path,
        context.config.checks,
        get_snapshot_day(ingest.output, context.plan.last_finished_day),
        [waiver["key"] for waiver in context.workspace.waivers.read_entries()],
    )


def get_split_inputs(context: RunContext) -> object:
    """Return the visible data and the split's settings."""
    config = context.config
    return context.compute_data_digest(), context.results.date, _get_split_settings(config)


def get_filter_inputs(context: RunContext) -> object:
    """Return the same without the test day, so that correcting that day retrains nothing."""
    config = context.config
    data_digest = context.compute_data_digest(include_test_day=False)
    split_code = compute_module_digest(f"{__package__}.split")
    return data_digest, context.results.date, _get_split_settings(config), split_code


def get_embed_inputs(context: RunContext) -> object:
    """Return the day's catalogue and the text encoder, or the events that replace its text."""
    if not context.config.items.path:
        return context.results[outputs.FilterOutput].key
    split = context.results[outputs.SplitOutput].output
    return split.catalogue_digest, context.config.model.text_model


def get_assign_ids_inputs(context: RunContext) -> object:
    """Return the embeddings, the RQ-VAE's settings and the parent model."""
    return (
        context.results[outputs.EmbedOutput].key,
        context.config.model.ids,
        context.config.seed,
        context.warm_start.parent_directory,
    )


def get_train_inputs(context: RunContext) -> object:
    """Return the sequences, the semantic IDs and the model's settings."""
    return (
        context.results[outputs.FilterOutput].key,
        context.results[outputs.AssignIdsOutput].key,
        context.config.model,
        context.config.objective,
    )


def get_index_inputs(context: RunContext) -> object:
    """Return the model, the split, and the settings that a snapshot stores."""
    return (
        context.results[outputs.TrainOutput].relative_path,
        context.results[outputs.SplitOutput].key,
        context.config.recommend.seen,
        context.config.items.model_dump(exclude={"path"}),
    )


def get_evaluate_inputs(context: RunContext) -> object:
    """Return the index, which implies the model and the split."""
    return context.results[outputs.IndexOutput].relative_path


def get_promote_inputs(context: RunContext) -> object:
    """Return the evaluation. The gate decides on each one once."""
    return context.results[outputs.EvaluateOutput].key


def get_publish_inputs(context: RunContext) -> object:
    """Return the champion, the visible data, the current catalogue and the lists' settings."""
    config = context.config
    return (
        context.champion.version if context.champion else None,
        context.compute_data_digest(),
        context.later_catalogue,
        context.results.date,
        _get_split_settings(config),
        config.recommend,
        config.items.model_dump(exclude={"path"}),
        config.checks.recommendations,
    )


def _get_split_settings(config: Config) -> object:
    return config.split, config.events.type, config.events.target_types, config.seed
