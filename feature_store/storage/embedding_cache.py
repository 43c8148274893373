"""A Delta table of text embeddings, keyed by model and text, so that each is computed once."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from deltalake import DeltaTable, write_deltalake
from numpy.typing import NDArray
from upath import UPath

from feature_store import schemas
from feature_store.storage.arrow_tables import open_dataset, open_or_create_table

type Embeddings = NDArray[np.floating]
type Indices = NDArray[np.int64]
type EmbedFunction = Callable[[list[str]], Embeddings]

READ_BATCH_SIZE = 1 << 15
WRITE_BATCH_SIZE = 1 << 18
NOT_REQUESTED = -1


def get_or_compute_embeddings(
    path: UPath, text_model: str, texts: pa.Array, embed: EmbedFunction
) -> Embeddings:
    """Read embeddings from the cache, and compute and add those that it lacks.

    Args:
        path: The cache's directory.
        text_model: The name of the model that `embed` runs.
        texts: Distinct texts.
        embed: Computes one embedding for each text of a list.

    Returns:
        An array with one row for each of `texts`.
    """
    table = open_or_create_table(path, schemas.EMBEDDINGS)
    cache = open_dataset(path)
    is_same_model = pc.field("text_model") == text_model
    cached_texts = cache.to_table(["text"], filter=is_same_model)["text"].combine_chunks()
    cached_indices = pc.index_in(cached_texts, texts).fill_null(NOT_REQUESTED).to_numpy()
    missing_indices = np.setdiff1d(np.arange(len(texts)), cached_indices)

    batches = itertools.chain(
        _read_batches(cache, is_same_model, cached_indices),
        _compute_batches(table, cache.schema, text_model, texts, missing_indices, embed),
    )
    embeddings = np.empty((0, 0), np.float32)
    for text_indices, vectors in batches:
        if not embeddings.size:  # the first batch gives the dimension
            embeddings = np.empty((len(texts), vectors.shape[1]), np.float32)
        embeddings[text_indices] = vectors
    return embeddings


def _read_batches(
    cache: ds.Dataset, condition: pc.Expression, text_indices: Indices
) -> Iterator[tuple[Indices, Embeddings]]:
    """Yield the requested vectors. `text_indices` has an entry for each row under `condition`."""
    start = 0
    for batch in cache.to_batches(
        [schemas.EMBEDDING], filter=condition, batch_size=READ_BATCH_SIZE
    ):
        if not len(batch):
            continue
        vectors = batch[schemas.EMBEDDING].flatten().to_numpy().reshape(len(batch), -1)
        batch_indices = text_indices[start : start + len(batch)]
        is_requested = batch_indices != NOT_REQUESTED
        yield batch_indices[is_requested], vectors[is_requested]
        start += len(batch)


def _compute_batches(
    table: DeltaTable,
    schema: pa.Schema,
    text_model: str,
    texts: pa.Array,
    text_indices: Indices,
    embed: EmbedFunction,
) -> Iterator[tuple[Indices, Embeddings]]:
    """Yield new vectors. Each batch is committed, so that a killed run keeps its progress."""
    for start in range(0, len(text_indices), WRITE_BATCH_SIZE):
        batch_indices = text_indices[start : start + WRITE_BATCH_SIZE]
        batch_texts = texts.take(batch_indices)
        vectors = embed(batch_texts.to_pylist())
        vector_column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        model_column = pa.repeat(text_model, len(batch_texts))
        rows = pa.table([model_column, batch_texts, vector_column], schema.names)
        write_deltalake(table, rows.cast(schema), mode="append")
        yield batch_indices, vectors
