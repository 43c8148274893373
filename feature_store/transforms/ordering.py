"""A seeded row order that depends neither on the cluster nor on how ids sort."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from feature_store.storage.session import get_partition_count

PARTITION_INDEX = "partition_index"
SORT_KEY = "sort_key"


def compute_sort_key(key_column: str, seed: int) -> Column:
    """Compute each row's position in the seeded order.

    Args:
        key_column: The column that identifies a row.
        seed: The random seed.

    Returns:
        A signed 64-bit hash.
    """
    return F.xxhash64(F.lit(seed), key_column)


def sort_by_hash(frame: DataFrame, key_column: str, seed: int) -> DataFrame:
    """Sort rows into the seeded order.

    Hashes are uniform, so they are cut into equal ranges without the sampling pass of `orderBy`.

    Args:
        frame: The rows.
        key_column: The column to hash. Rows with equal keys end up adjacent.
        seed: The random seed.

    Returns:
        The sorted rows, with the additional columns `PARTITION_INDEX` and `SORT_KEY`.
    """
    partition_count = get_partition_count(frame.sparkSession)
    unsigned_high_bits = F.shiftright(SORT_KEY, 32) + 2**31
    partition_index = F.shiftright(unsigned_high_bits * partition_count, 32).cast("int")
    return (
        frame.withColumn(SORT_KEY, compute_sort_key(key_column, seed))
        .withColumn(PARTITION_INDEX, partition_index)
        .repartitionById(partition_count, PARTITION_INDEX)
        .sortWithinPartitions(PARTITION_INDEX, SORT_KEY, key_column)
    )


def shuffle_rows(frame: DataFrame, key_column: str, seed: int) -> DataFrame:
    """Put rows in the seeded order.

    Args:
        frame: The rows.
        key_column: The column that identifies a row.
        seed: The random seed.

    Returns:
        The same rows and columns.
    """
    return sort_by_hash(frame, key_column, seed).drop(PARTITION_INDEX, SORT_KEY)
