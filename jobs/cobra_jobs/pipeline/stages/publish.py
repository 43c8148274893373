"""The champion and all events up to the end of the day -> every user's recommendations.

The recommender that computed them is kept, for `cobra recommend` and `cobra serve`.
"""

from pyspark.sql import functions as F
from upath import UPath

from cobra_jobs.pipeline.clean_log import CleanLog
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.executors import recommend_on_executors
from cobra_jobs.registry.promotion_log import ModelVersion
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.ledger import get_relative_path
from cobra_jobs.workspace.model_inputs import ModelInputs, convert_to_date
from cobra_jobs.workspace.published_table import RECOMMENDATIONS_DIRECTORY
from cobra_jobs.workspace.run_results import DATA_DOCS_DIRECTORY
from cobra_model.model import Model
from cobra_model.serialization import read_manifest
from feature_store.checks.custom import run_custom_expectations
from feature_store.checks.tables import validate_recommendations
from feature_store.errors import DataError
from feature_store.schemas import USER
from feature_store.storage.spark_tables import read_table, write_table


def run_stage(context: RunContext, output_directory: UPath) -> outputs.PublishOutput:
    """Execute `publish`. Its finalizer copies the result to the published table.

    Args:
        context: The run. It needs only the result of `check`.
        output_directory: A new directory for this attempt.

    Returns:
        The recommendations' model and day, and the directories that serve the same ones.
    """
    champion = context.champion
    if not champion:
        context.display.log_message("Nothing is published, because this day has no champion.")
        return outputs.PublishOutput(publication=None)
    spark = context.spark
    config = context.config
    data_directory = _prepare_data(context, output_directory)
    recommender_directory = _prepare_recommender(
        context, champion, data_directory, output_directory
    )

    histories = read_table(spark, data_directory / "latest" / "histories")
    if config.recommend.share < 1:
        histories = histories.where(F.abs(F.hash(USER) / 2**31) < config.recommend.share)
    rows = recommend_on_executors(histories, recommender_directory / "serve", config.recommend.k)
    write_table(rows, output_directory / RECOMMENDATIONS_DIRECTORY)

    rows = read_table(spark, output_directory / RECOMMENDATIONS_DIRECTORY)
    user_count = histories.count()
    catalogue = read_table(spark, data_directory / "latest" / "catalogue")
    page_path = output_directory / DATA_DOCS_DIRECTORY / "recommendations.html"
    validate_recommendations(rows, user_count, catalogue, page_path)
    if failures := run_custom_expectations(rows, config.checks.recommendations, "recommendations"):
        raise DataError("The recommendations failed the check " + "\n".join(failures))

    snapshot_time = read_manifest(recommender_directory / "serve" / "snapshot.json")["now"]
    publication = outputs.Publication(
        model_version=champion.version,
        day=str(convert_to_date(snapshot_time - 1)),
        user_count=user_count,
        user_share=config.recommend.share,
        data_directory=get_relative_path(data_directory),
        recommender_directory=get_relative_path(recommender_directory),
    )
    return outputs.PublishOutput(publication=publication)


def _prepare_data(context: RunContext, output_directory: UPath) -> UPath:
    """Return a directory that has the histories and the catalogue under `latest`."""
    results = context.results
    withdraw_items = context.later_catalogue is not None
    if outputs.SplitOutput in results and not withdraw_items:
        return results[outputs.SplitOutput].directory
    log = CleanLog(context.spark, context.config, results[outputs.CheckOutput].output, results.date)
    log.write_serving_tables(output_directory / "latest", withdraw_items)
    return output_directory


def _prepare_recommender(
    context: RunContext, champion: ModelVersion, data_directory: UPath, output_directory: UPath
) -> UPath:
    """Return a directory that has the champion, with a snapshot of that data, under `serve`."""
    results = context.results
    if data_directory != output_directory:
        index = results[outputs.IndexOutput]
        if index.relative_path == champion.index_directory and not champion.baseline:
            return index.directory
    model = Model.load(context.workspace.root / champion.model_directory)
    inputs = ModelInputs.for_serving(context.config, data_directory, results.date)
    inputs.build_recommender(model, champion.baseline).save(output_directory / "serve")
    return output_directory
