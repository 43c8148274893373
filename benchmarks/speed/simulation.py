"""A seeded, simulated event log with skewed popularity, topics, repeats and daily new items.

    python simulation.py OUTPUT_DIRECTORY PARAMETERS_JSON

Every random value is a hash of a salt and of the row's keys, so the log does not depend on the
cluster or on partitioning. Changing a salt changes the log.
"""

import datetime as dt
import json
import sys
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from feature_store.settings import SparkSettings
from feature_store.storage.session import get_spark_session
from feature_store.storage.spark_conf import LARGE_LOG_BYTES

FIRST_DAY = dt.date(2024, 1, 1)
DAY_COUNT = 61
SECONDS_PER_DAY = 86_400
EVENTS_PER_PARTITION = 2_000_000

ITEMS_PER_TOPIC = 500
DEPARTMENT_COUNT = 32
STYLE_COUNT = 200
BRAND_COUNT = 2000
EMBEDDING_DIMENSION = 32
NEW_ITEM_FRACTION = 0.1  # Items that are launched during the log.

TOPICS_PER_USER = 3
FAVOURITES_PER_USER = 3
# Fractions of events. The remaining events sample from the user's topics.
REPEAT_FRACTION = 0.2
BESTSELLER_FRACTION = 0.15

BOT_EVENT_COUNT = 1_000_000
HOT_ITEM_FRACTION = 1 / 3

CONFIG = """\
name: simulated
events: {path: events, user: user, item: item, time: time}
items:
  path: items
  id: item
  text: [title, brand]
  embedding: vector
  launched: launched
"""


class SimulatedLog(NamedTuple):
    """The parameters of a log. Item `n` has topic `n % topic_count`; popularity falls with `n`.

    Attributes:
        user_count: The number of users.
        item_count: The number of items.
        event_count: The number of events.
        is_skewed: If true, user 0 has `BOT_EVENT_COUNT` events, and item 0 has
            `HOT_ITEM_FRACTION` of all events.
        seed: Seeds every hash.
    """

    user_count: int
    item_count: int
    event_count: int
    is_skewed: bool = False
    seed: int = 0

    @property
    def topic_count(self) -> int:
        """The number of topics."""
        return max(1, self.item_count // ITEMS_PER_TOPIC)

    def write_project(self, spark: SparkSession, output_directory: Path) -> None:
        """Write the events, the catalogue and, last, the config.

        Args:
            spark: The session.
            output_directory: Receives `events/`, `items/` and `cobra.yaml`.
        """
        self.build_events(spark).write.partitionBy("day").parquet(str(output_directory / "events"))
        self.build_catalogue(spark).write.parquet(str(output_directory / "items"))
        (output_directory / "cobra.yaml").write_text(CONFIG)

    def build_events(self, spark: SparkSession) -> DataFrame:
        """Generate the events.

        Args:
            spark: The session.

        Returns:
            The columns `user`, `item`, `time` and `day`.
        """
        event = F.col("id")
        user = F.col("user")
        item = F.col("item")
        # A repeat's key depends on the user and a favourite, so it samples the same item again.
        favourite = self._sample_integer(FAVOURITES_PER_USER, "favourite", event)
        is_repeat = self._sample_uniform("kind", event) < REPEAT_FRACTION
        sampling_key = F.when(is_repeat, F.xxhash64(user, favourite)).otherwise(event)

        day_index = F.floor(event * DAY_COUNT / self.event_count).cast("int")
        date = F.date_add(F.lit(FIRST_DAY), day_index)
        midnight = F.unix_date(date).cast("long") * SECONDS_PER_DAY
        seconds = midnight + self._sample_integer(SECONDS_PER_DAY, "time", event)
        # Before an item's launch, its events go to the most popular item of its topic.
        is_unlaunched = self._sample_launch_day(item) > day_index
        launched_item = F.when(is_unlaunched, item % self.topic_count).otherwise(item)

        partition_count = max(2, self.event_count // EVENTS_PER_PARTITION)
        return (
            spark.range(self.event_count, numPartitions=partition_count)
            .withColumn("user", self._sample_user(event))
            .withColumn("sampling_key", sampling_key)
            .withColumn("item", self._sample_item(event, user, F.col("sampling_key")))
            .select(
                F.concat(F.lit("u"), user).alias("user"),
                F.concat(F.lit("i"), launched_item).alias("item"),
                F.timestamp_seconds(seconds).alias("time"),
                date.alias("day"),
            )
        )

    def build_catalogue(self, spark: SparkSession) -> DataFrame:
        """Generate the catalogue.

        Args:
            spark: The session.

        Returns:
            The columns `item`, `title`, `brand`, `vector` and `launched`.
        """
        item = F.col("id")
        topic = item % self.topic_count
        department = topic % DEPARTMENT_COUNT

        def sample_component(dimension: Column) -> Column:
            department_offset = self._sample_uniform("department", department, dimension) - 0.5
            topic_offset = self._sample_uniform("kind", topic, dimension) - 0.5
            item_offset = self._sample_uniform("own", item, dimension) - 0.5
            return (department_offset + 0.7 * topic_offset + 0.3 * item_offset).cast("float")

        vector = F.transform(F.sequence(F.lit(1), F.lit(EMBEDDING_DIMENSION)), sample_component)
        style = self._sample_integer(STYLE_COUNT, "style", item)
        title = F.printf(F.lit("style%d kind%d range%d"), style, topic, department)
        brand = F.concat(F.lit("brand"), self._sample_zipf(BRAND_COUNT, "brand", item))
        launch_date = F.date_add(F.lit(FIRST_DAY), self._sample_launch_day(item))
        return spark.range(self.item_count).select(
            F.concat(F.lit("i"), item).alias("item"),
            title.alias("title"),
            brand.alias("brand"),
            vector.alias("vector"),
            launch_date.alias("launched"),
        )

    def _sample_user(self, event: Column) -> Column:
        """Give every user one event in rotation, and skew the other events to low indices."""
        stride = self.event_count // self.user_count
        rotating_user = F.floor(event / stride) % self.user_count
        random_user = F.floor(self._sample_uniform("user", event) ** 1.5 * self.user_count)
        user = F.when(event % stride == 0, rotating_user).otherwise(random_user)
        if not self.is_skewed:
            return user
        is_bot = self._sample_uniform("robot", event) < BOT_EVENT_COUNT / self.event_count
        return F.when(is_bot, 0).otherwise(user)

    def _sample_item(self, event: Column, user: Column, sampling_key: Column) -> Column:
        interest = self._sample_integer(TOPICS_PER_USER, "interest", sampling_key)
        topic = F.floor(self._sample_uniform("topic", user, interest) ** 2 * self.topic_count)
        rank = self._sample_zipf(self.item_count // self.topic_count, "rank", sampling_key)
        topic_item = topic + rank * self.topic_count
        bestseller = self._sample_zipf(self.item_count, "hit", event)
        # The salt is that of the repeat decision, so that the two cases exclude each other.
        is_bestseller = self._sample_uniform("kind", event) > 1 - BESTSELLER_FRACTION
        item = F.when(is_bestseller, bestseller).otherwise(topic_item)
        if not self.is_skewed:
            return item
        is_hot_item = self._sample_uniform("craze", event) < HOT_ITEM_FRACTION
        return F.when(is_hot_item, 0).otherwise(item)

    def _sample_launch_day(self, item: Column) -> Column:
        """Return a day index, or -1 if the item predates the log, as each topic's first does."""
        is_new = (self._sample_uniform("new", item) < NEW_ITEM_FRACTION) & (
            item >= self.topic_count
        )
        launch_day = self._sample_integer(DAY_COUNT, "launch", item)
        return F.when(is_new, launch_day).otherwise(-1).cast("int")

    def _sample_uniform(self, salt: str, *keys: Column) -> Column:
        """Return a value in [0, 1), from the top 53 bits of a hash."""
        hash_value = F.xxhash64(F.lit(f"{self.seed}{salt}"), *keys)
        return F.shiftrightunsigned(hash_value, 11) / 2**53

    def _sample_integer(self, count: int, salt: str, *keys: Column) -> Column:
        """Return a uniform integer in [0, count)."""
        return F.floor(self._sample_uniform(salt, *keys) * count)

    def _sample_zipf(self, count: int, salt: str, *keys: Column) -> Column:
        """Return an integer `n` in [0, count) with a probability of roughly 1 / (n + 1)."""
        return F.floor(F.pow(F.lit(count + 1), self._sample_uniform(salt, *keys))) - 1


def main() -> None:
    """Write the log that the command line describes."""
    output_directory = Path(sys.argv[1])
    log = SimulatedLog(**json.loads(sys.argv[2]))
    spark = get_spark_session(SparkSettings(), "UTC", LARGE_LOG_BYTES)
    log.write_project(spark, output_directory)


if __name__ == "__main__":
    main()
