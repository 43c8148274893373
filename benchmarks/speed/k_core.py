"""The 5-core filter beside a naive count-and-join loop, in one Spark session."""

import time

from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmark_context import BenchmarkContext
from cobra_jobs.workspace.outputs import SplitOutput
from feature_store.schemas import ITEM, USER
from feature_store.storage.spark_tables import read_table
from feature_store.transforms.kcore import compute_k_core
from markdown_tables import print_header, print_row

K = 5


def run_benchmark(context: BenchmarkContext) -> None:
    """Print each implementation's time and result size.

    Args:
        context: Provides the simulated log.
    """
    run = context.run_on_simulated_log("split")
    training_path = run.results[SplitOutput].directory / "training"
    events = read_table(run.spark, training_path).select(USER, ITEM)
    implementations = {
        "COBRA": lambda: compute_k_core(events, K).events,
        "plain": lambda: _compute_naive_k_core(events),
    }
    print_header(f"{events.count():,} simulated events", "Seconds", "Events kept")
    for name, compute_core in implementations.items():
        start_time = time.perf_counter()
        kept_count = compute_core().count()
        seconds = time.perf_counter() - start_time
        print_row(name, f"{seconds:.0f}", f"{kept_count:,}")


def _compute_naive_k_core(events: DataFrame) -> DataFrame:
    event_count = events.count()
    while True:
        users = events.groupBy(USER).count().where(F.col("count") >= K)
        items = events.groupBy(ITEM).count().where(F.col("count") >= K)
        events = events.join(users, USER, "left_semi").join(items, ITEM, "left_semi")
        # The checkpoints of all iterations together exceed the heap.
        events = events.localCheckpoint(eager=False, storageLevel=StorageLevel.DISK_ONLY)
        previous_count = event_count
        event_count = events.count()
        if event_count == previous_count:
            return events
