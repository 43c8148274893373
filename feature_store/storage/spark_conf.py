"""Builds Spark's properties and environment. DAGs use this module, so it imports no Spark."""

import os
from importlib.metadata import version

from feature_store.settings import SparkSettings

SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
BYTES_PER_PARTITION = 12 << 20  # of source files: about a million compressed events
MAX_PARTITIONS = 4000
LARGE_LOG_BYTES = 64 << 20
SMALL_MACHINE_CORES = 4

S3_PACKAGE = "org.apache.hadoop:hadoop-aws:3.5.0"  # must match the Hadoop that Spark bundles
# Delta depends on these, but Spark bundles them. Excluding them saves a 70 MB download.
BUNDLED_PACKAGES = (
    "org.apache.hadoop:hadoop-client-runtime",
    "org.apache.hadoop:hadoop-client-api",
    "org.apache.parquet:parquet-hadoop",
    "org.apache.logging.log4j:log4j-api",
    "org.apache.logging.log4j:log4j-core",
    "org.apache.logging.log4j:log4j-slf4j2-impl",
)


def build_delta_conf(settings: SparkSettings, on_s3: bool) -> dict[str, str]:
    """Build the properties that the stages need, however Spark is started.

    Args:
        settings: The `spark` section of the config. The caller applies `settings.conf`.
        on_s3: Whether any source or the workspace is on S3.

    Returns:
        Spark properties.
    """
    conf = {
        "spark.app.name": "cobra",
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",  # it has no authentication, and listens on every address
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.icu.caseMappings.enabled": "false",  # ICU takes seconds to load
        "spark.sql.legacy.parquet.nanosAsLong": "true",
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.execution.replaceHashWithSortAgg": "true",  # for rows that are already sorted
        "spark.driver.memory": "4g",
        "spark.sql.legacy.javaCharsets": "true",
        # Column statistics would copy ids into the Delta log, where erasure cannot remove them.
        "spark.databricks.delta.properties.defaults.dataSkippingNumIndexedCols": "0",
        "spark.databricks.delta.snapshotPartitions": "1",  # the tables have few files
        "spark.sql.files.openCostInBytes": str(256 * 1024),  # lets small files share a task
    }
    conf |= _build_jar_conf(settings, on_s3)
    if on_s3 and "AWS_ENDPOINT_URL" in os.environ:
        # A self-hosted object store has no host name for each bucket.
        conf["spark.hadoop.fs.s3a.path.style.access"] = "true"
    return conf


def build_spark_environment(settings: SparkSettings) -> dict[str, str]:
    """Build the environment variables for the process that launches Spark.

    The property `spark.jars.repositories` only adds a mirror, which Spark tries after Maven
    Central. `DEFAULT_ARTIFACT_REPOSITORY` replaces Maven Central, which saves its timeouts
    behind a firewall.

    Args:
        settings: The `spark` section of the config.

    Returns:
        Variables to add to the environment.
    """
    if not settings.repository:
        return {}
    return {"DEFAULT_ARTIFACT_REPOSITORY": settings.repository}


def build_session_conf(settings: SparkSettings, log_bytes: int, on_s3: bool) -> dict[str, str]:
    """Build all properties of a session that this process starts.

    Args:
        settings: The `spark` section of the config.
        log_bytes: The size of the event files.
        on_s3: Whether any source or the workspace is on S3.

    Returns:
        Spark properties, with those of `settings.conf` taking precedence.
    """
    conf = build_delta_conf(settings, on_s3)
    conf["spark.master"] = settings.master
    if settings.master.startswith("local"):
        conf |= _build_local_conf(log_bytes)
    return conf | settings.conf


def estimate_partition_count(log_bytes: int) -> int:
    """Estimate how many shuffle partitions a log needs.

    Args:
        log_bytes: The size of the event files.

    Returns:
        A number from 0, for a small log, to `MAX_PARTITIONS`.
    """
    return min(log_bytes // BYTES_PER_PARTITION, MAX_PARTITIONS)


def _build_jar_conf(settings: SparkSettings, on_s3: bool) -> dict[str, str]:
    conf = {}
    if settings.repository:  # also for packages that `settings.conf` names
        conf["spark.jars.repositories"] = settings.repository
    if settings.jars:
        conf["spark.jars"] = ",".join(settings.jars)
        return conf
    spark_release = version("pyspark").rsplit(".", 1)[0]
    packages = [f"io.delta:delta-spark_{spark_release}_2.13:{version('delta-spark')}"]
    if on_s3:
        packages.append(S3_PACKAGE)
    conf["spark.jars.packages"] = ",".join(packages)
    conf["spark.jars.excludes"] = ",".join(BUNDLED_PACKAGES)
    return conf


def _build_local_conf(log_bytes: int) -> dict[str, str]:
    core_count = os.cpu_count() or 1
    java_options = ["-XX:+UseParallelGC"]
    if core_count <= SMALL_MACHINE_CORES and log_bytes < LARGE_LOG_BYTES:
        # In a short job on few cores, the optimizing JIT compiler costs more time than it saves.
        java_options += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m"]
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(java_options),
        SHUFFLE_PARTITIONS: str(2 * core_count),
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
    }
