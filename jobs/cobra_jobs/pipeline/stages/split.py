"""Clean events -> `training` events, the `test` set, `histories` and `catalogue`.

Leave-one-out also has a `validation` set. Under `latest` are the histories and the catalogue that
include the test day.
"""

from pyspark.sql import functions as F
from upath import UPath

from cobra_jobs.pipeline.clean_log import CleanLog
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.core_size import find_core_problem
from cobra_jobs.workspace.outputs import CheckOutput, SplitOutput
from cobra_jobs.workspace.run_results import DATA_DOCS_DIRECTORY
from feature_store.checks.tables import validate_split
from feature_store.errors import DataError
from feature_store.schemas import DAY
from feature_store.storage.arrow_tables import open_dataset
from feature_store.storage.spark_tables import read_table, write_table
from feature_store.transforms.aggregates import compute_digest
from feature_store.transforms.kcore import compute_k_core
from feature_store.transforms.splits import split_by_day, split_leave_one_out


def run_stage(context: RunContext, output_directory: UPath) -> SplitOutput:
    """Execute `split`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        The size of the training split, and the digest of the day's catalogue.
    """
    spark = context.spark
    config = context.config
    date = context.results.date
    log = CleanLog(spark, config, context.results[CheckOutput].output, date)
    events = log.read_events()
    if date:
        split = split_by_day(events, date, config.split, config.seed, config.events.target_types)
        past_events = events.where(F.col(DAY) < date)
    else:
        core = compute_k_core(events, config.split.core)
        if problem := find_core_problem(core, config.split, date):
            raise DataError(problem)
        split = split_leave_one_out(core.events, config.split, config.seed)
        past_events = split.history_events
    write_table(split.training, output_directory / "training")
    write_table(split.test, output_directory / "test")
    if open_dataset(output_directory / "test").count_rows() == 0:
        raise DataError(
            f"No event of {date} has one of events.target_types {config.events.target_types}, so "
            f"there is nothing to test on. Check the values of the column {config.events.type}."
        )
    log.write_snapshot_tables(output_directory, split.history_events, past_events)
    log.write_serving_tables(output_directory / "latest")

    training = read_table(spark, output_directory / "training")
    cases = read_table(spark, output_directory / "test")
    if split.validation is not None:
        write_table(split.validation, output_directory / "validation")
        cases = cases.union(read_table(spark, output_directory / "validation"))
    page_path = output_directory / DATA_DOCS_DIRECTORY / "split.html"
    validate_split(training, cases, date, page_path)
    catalogue = read_table(spark, output_directory / "catalogue")
    [[catalogue_digest]] = catalogue.agg(compute_digest(*catalogue.columns)).collect()
    return SplitOutput(
        catalogue_digest=catalogue_digest,
        training_events=open_dataset(output_directory / "training").count_rows(),
    )
