"""Reads and writes Delta tables through Spark."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import reduce

from deltalake import DeltaTable
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.types import StructType
from upath import UPath

from feature_store import schemas
from feature_store.storage.arrow_tables import list_data_files


def to_spark_uri(path: UPath | str) -> str:
    """Convert a path to Spark's spelling, in which S3's scheme is `s3a`.

    Args:
        path: A local path or a URI.

    Returns:
        The same location, for Spark.
    """
    return re.sub("^s3:", "s3a:", str(path))


def to_literal_glob(path: UPath | str) -> str:
    """Escape a path for Spark's file readers, which treat every path as a glob pattern.

    Args:
        path: A local path or a URI.

    Returns:
        A pattern that matches only `path`.
    """
    return re.sub(r"([*?\[\]{}])", r"\\\1", to_spark_uri(path))


def read_table(spark: SparkSession, path: UPath) -> DataFrame:
    """Read a Delta table of the workspace.

    The Delta log is read in this process, which saves the Spark jobs that would replay it.

    Args:
        spark: The session.
        path: The table's directory.

    Returns:
        The table's latest version.
    """
    table = DeltaTable(str(path))
    schema = StructType.fromJson(json.loads(table.schema().to_json()))
    files = [to_literal_glob(path / name) for name in list_data_files(table)]
    if not files:
        return spark.createDataFrame([], schema)
    return spark.read.schema(schema).option("basePath", to_spark_uri(path)).parquet(*files)


def read_parts(spark: SparkSession, part_by_key: Mapping[str, UPath], key: Column) -> DataFrame:
    """Read a logical table whose rows are spread over the tables of several runs.

    Args:
        spark: The session.
        part_by_key: For each value of `key`, the table that holds its current rows. Not empty.
        key: What rows are replaced by, such as their source file or their day.

    Returns:
        The current rows of all the keys.
    """
    keys_by_part = defaultdict(list)
    for value, part in part_by_key.items():
        keys_by_part[part].append(value)
    frames = [read_table(spark, part).where(key.isin(keys)) for part, keys in keys_by_part.items()]
    return reduce(lambda left, right: left.unionByName(right), frames)


def write_table(frame: DataFrame, path: UPath, partition_by_day: bool = False) -> None:
    """Create a Delta table.

    Args:
        frame: The rows.
        path: The table's directory, which must not hold a table yet.
        partition_by_day: Whether to partition the table by its day column.
    """
    writer = frame.write.format("delta")
    if partition_by_day:
        writer = writer.partitionBy(schemas.DAY)
    writer.save(to_spark_uri(path))
