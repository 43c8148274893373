"""Compares `cobra serve`, `mlflow models serve` and Spark's batch scoring with the Python API.

    python benchmarks/serving.py CONFIG

The config's workspace needs a published champion. Requests carry real users' last 20 items.
"""

import argparse
import asyncio
import itertools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from http_load import measure_latencies, start_server
from pyspark.sql import functions as F

from cobra_jobs.cli import silence_libraries
from cobra_jobs.config import load_config
from cobra_jobs.pipeline.executors import recommend_on_executors
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.serving.bundle import ModelBundle
from cobra_jobs.workspace.layout import Workspace
from feature_store.schemas import ITEMS, SCORE, USER
from feature_store.storage.session import get_spark_session

DURATION_SECONDS = 10
CLIENT_COUNTS = (1, 32)
HISTORY_COUNT = 1000
HISTORY_LENGTH = 20
BATCH_USER_COUNT = 40_000
WARM_UP_USER_COUNT = 100


def benchmark_requests(config_path: Path, bundle: ModelBundle) -> None:
    """Print the throughput and latency of single requests on each route.

    Args:
        config_path: The config that `cobra serve` is started with.
        bundle: The live champion and the stored histories.
    """
    stored_histories = bundle.histories[ITEMS][:HISTORY_COUNT].to_pylist()
    histories = [items[-HISTORY_LENGTH:] for items in stored_histories]
    print("| Route | Clients | Requests a second | Median, ms | p99, ms |")
    print("|---|---|---|---|---|")
    _print_latency_row("Python", 1, _measure_python_latencies(bundle, histories))

    cobra_bodies = [{"history": history} for history in histories]
    with start_server(["cobra_jobs", "serve", str(config_path)], environment={}) as port:
        _benchmark_endpoint("cobra serve", port, "/recommend", cobra_bodies)

    mlflow_bodies = [{"dataframe_records": [body]} for body in cobra_bodies]
    model_uri = f"models:/{bundle.config.name}@champion"
    mlflow_arguments = ["mlflow", "models", "serve", "--env-manager", "local", "-m", model_uri]
    mlflow_environment = {"MLFLOW_TRACKING_URI": MlflowStore(bundle.config).uri}
    with start_server(mlflow_arguments, mlflow_environment) as port:
        _benchmark_endpoint("mlflow models serve", port, "/invocations", mlflow_bodies)


def benchmark_batch(bundle: ModelBundle) -> None:
    """Print the throughput of batch scoring, in this process and on Spark.

    Args:
        bundle: The live champion. Its stored histories are repeated up to `BATCH_USER_COUNT`.
    """
    config = bundle.config
    k = config.recommend.k
    histories = bundle.histories.take(np.arange(BATCH_USER_COUNT) % len(bundle.histories))
    user_ids = pa.array([str(index) for index in range(BATCH_USER_COUNT)])
    histories = histories.set_column(histories.schema.get_field_index(USER), USER, user_ids)

    spark = get_spark_session(config.spark, "UTC")
    frame = spark.createDataFrame(histories).localCheckpoint()
    workspace_root = Workspace(config.workspace).root
    recommender_directory = (
        workspace_root / bundle.state.publication.recommender_directory / "serve"
    )
    # This starts Spark's Python workers, which is not timed.
    recommend_on_executors(frame.limit(WARM_UP_USER_COUNT), recommender_directory, k).count()

    def score_in_python() -> None:
        bundle.champion.recommend(histories, k)

    def score_on_spark() -> None:
        recommendations = recommend_on_executors(frame, recommender_directory, k)
        recommendations.agg(F.sum(SCORE)).collect()

    print("\n| Route | Users a second |")
    print("|---|---|")
    for route, score_users in {"Python": score_in_python, "Spark": score_on_spark}.items():
        start_time = time.perf_counter()
        score_users()
        seconds = time.perf_counter() - start_time
        print(f"| {route} | {BATCH_USER_COUNT / seconds:,.0f} |")


def _measure_python_latencies(bundle: ModelBundle, histories: Sequence[list[str]]) -> list[float]:
    history_iterator = itertools.cycle(histories)
    latencies = []
    end_time = time.perf_counter() + DURATION_SECONDS
    while time.perf_counter() < end_time:
        history = next(history_iterator)
        start_time = time.perf_counter()
        bundle.champion.recommend([history])
        latencies.append(time.perf_counter() - start_time)
    return latencies


def _benchmark_endpoint(route: str, port: int, path: str, bodies: Sequence[object]) -> None:
    for client_count in CLIENT_COUNTS:
        measurement = measure_latencies(port, path, bodies, client_count, DURATION_SECONDS)
        _print_latency_row(route, client_count, asyncio.run(measurement))


def _print_latency_row(route: str, client_count: int, latencies: Sequence[float]) -> None:
    throughput = len(latencies) / DURATION_SECONDS
    median_ms = 1000 * np.median(latencies)
    p99_ms = 1000 * np.quantile(latencies, 0.99)
    print(f"| {route} | {client_count} | {throughput:,.0f} | {median_ms:.1f} | {p99_ms:.1f} |")


def main() -> None:
    """Run both benchmarks on the config that the command line names."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config", type=Path)
    config_path = parser.parse_args().config
    silence_libraries()

    bundle = ModelBundle.from_config(load_config(config_path))
    bundle.warm_up_models()
    benchmark_requests(config_path, bundle)
    benchmark_batch(bundle)


if __name__ == "__main__":
    main()
