"""Starts the process's Spark session, with Delta and without console output."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from py4j.java_gateway import JavaGateway
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from feature_store.errors import SetupError
from feature_store.settings import SparkSettings
from feature_store.storage.spark_conf import (
    SHUFFLE_PARTITIONS,
    build_session_conf,
    build_spark_environment,
    estimate_partition_count,
)

MIN_JAVA_VERSION = 25
# These print every failed query's message, which can quote a source value.
QUERY_ERROR_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")


def get_spark_session(
    settings: SparkSettings, time_zone: str, log_bytes: int = 0, on_s3: bool = False
) -> SparkSession:
    """Get the process's session, starting it on the first call.

    Later calls change only the time zone and the number of shuffle partitions.

    Args:
        settings: The `spark` section of the config.
        time_zone: The zone in which days begin, and in which times without an offset are read.
        log_bytes: The size of the event files, which determines the number of partitions.
        on_s3: Whether any source or the workspace is on S3.

    Returns:
        The session.

    Raises:
        SetupError: Java is missing or too old, or the JVM did not start.
    """
    spark = SparkSession.getActiveSession() or _start_session(settings, log_bytes, on_s3)
    spark.conf.set("spark.sql.session.timeZone", time_zone)
    if SHUFFLE_PARTITIONS not in settings.conf:
        partition_count = max(get_partition_count(spark), estimate_partition_count(log_bytes))
        spark.conf.set(SHUFFLE_PARTITIONS, partition_count)
    return spark


def get_partition_count(spark: SparkSession) -> int:
    """Get the number of partitions that a shuffle produces.

    Args:
        spark: A session.

    Returns:
        The session's current setting.
    """
    return int(str(spark.conf.get(SHUFFLE_PARTITIONS)))


def require_java() -> None:
    """Check the `java` that Spark would run: the one in `JAVA_HOME`, or else on `PATH`.

    Raises:
        SetupError: It is missing, does not run, or is older than `MIN_JAVA_VERSION`.
    """
    java_home = os.environ.get("JAVA_HOME")
    search_path = str(Path(java_home, "bin")) if java_home else None
    java = shutil.which("java", path=search_path)
    remedy = (
        f"Install Java {MIN_JAVA_VERSION}, for example Temurin from https://adoptium.net or with "
        f"`conda install --channel conda-forge openjdk={MIN_JAVA_VERSION}`, and set JAVA_HOME "
        "to it."
    )
    if not java:
        location = f"JAVA_HOME ({java_home})" if java_home else "PATH"
        raise SetupError(f"Spark needs Java, and there is none in {location}. {remedy}")
    process = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version_match = re.search(r'version "(?:1\.)?(\d+)', process.stderr)
    if not version_match:
        raise SetupError(f"Spark cannot use {java}, which does not run. {remedy}")
    if int(version_match[1]) < MIN_JAVA_VERSION:
        raise SetupError(f"Spark cannot use {java}, which is Java {version_match[1]}. {remedy}")


def _start_session(settings: SparkSettings, log_bytes: int, on_s3: bool) -> SparkSession:
    for logger_name in QUERY_ERROR_LOGGERS:
        PySparkLogger.getLogger(logger_name).disabled = True
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has started and configured the JVM
        return SparkSession.Builder().getOrCreate()

    require_java()
    os.environ.update(build_spark_environment(settings))
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if settings.master.startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    properties = build_session_conf(settings, log_bytes, on_s3)
    conf = SparkConf(loadDefaults=False).setAll(list(properties.items()))
    context = SparkContext(conf=conf, gateway=_launch_jvm(conf))
    return SparkSession.Builder().config(conf=context.getConf()).getOrCreate()


def _launch_jvm(conf: SparkConf) -> JavaGateway:
    """Hide the JVM's output unless it fails to start: later errors arrive as exceptions."""
    with tempfile.TemporaryFile() as output:
        try:
            return launch_gateway(conf, popen_kwargs={"stdout": output, "stderr": output})
        except PySparkRuntimeError as error:
            output.seek(0)
            lines = output.read().decode(errors="replace").splitlines()
            cause = next((line for line in lines if re.search("Exception|Error", line)), "")
            raise SetupError(
                "Spark did not start. If it cannot download Delta's jars, set spark.repository to "
                f"a Maven mirror or spark.jars to local copies.\n{cause}"
            ) from error
