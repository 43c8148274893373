"""The two uses of the model that run on Spark's executors: embedding and recommending."""

from collections.abc import Iterator
from functools import partial
from itertools import batched

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from upath import UPath

from cobra_model.data.ragged import FloatArray
from cobra_model.items.embedding import TEXTS_PER_CHUNK, embed_texts
from cobra_model.recommender import Recommender
from feature_store import schemas

type RecordBatches = Iterator[pa.RecordBatch]


def embed_on_executors(spark: SparkSession, texts: list[str], text_model: str) -> FloatArray:
    """Embed texts in the chunks that one process would use, and so with the same result.

    Args:
        spark: The Spark session.
        texts: The texts.
        text_model: The encoder's name or directory.

    Returns:
        An embedding for each text.
    """
    chunks = [list(chunk) for chunk in batched(texts, TEXTS_PER_CHUNK, strict=False)]
    table = pa.table({"chunk_index": pa.array(range(len(chunks)), pa.int32()), "texts": chunks})
    tasks = spark.createDataFrame(table).repartitionById(len(chunks), "chunk_index")
    embedded = tasks.mapInArrow(partial(_embed_chunks, text_model), "chunk_index int, data binary")
    buffers = embedded.toArrow().sort_by("chunk_index")["data"].to_pylist()
    return np.frombuffer(bytearray().join(buffers), np.float32).reshape(len(texts), -1)


def recommend_on_executors(histories: DataFrame, recommender_directory: UPath, k: int) -> DataFrame:
    """Recommend items for every user.

    Args:
        histories: A row for each user.
        recommender_directory: A saved recommender that the executors can read.
        k: The number of items for each user.

    Returns:
        Rows with the columns of `schemas.PREDICTIONS`.
    """
    # Spark sizes tasks by bytes, which gives too few for work this slow.
    task_count = histories.sparkSession.sparkContext.defaultParallelism
    recommend = partial(_recommend_batches, str(recommender_directory), k)
    partitions = histories.repartition(task_count, schemas.USER)
    return partitions.mapInArrow(recommend, from_arrow_schema(schemas.PREDICTIONS))


def _embed_chunks(text_model: str, batches: RecordBatches) -> RecordBatches:
    for batch in batches:
        for chunk in batch.to_pylist():
            embeddings = embed_texts(chunk["texts"], text_model)
            chunk_index = pa.array([chunk["chunk_index"]], pa.int32())
            yield pa.record_batch({"chunk_index": chunk_index, "data": [embeddings.tobytes()]})


def _recommend_batches(directory: str, k: int, batches: RecordBatches) -> RecordBatches:
    recommender = Recommender.load(directory)
    for batch in batches:
        yield from recommender.recommend(pa.table(batch), k).to_batches()
