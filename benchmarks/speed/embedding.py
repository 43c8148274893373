"""Text embedding beside sentence-transformers. Loading the encoder is timed; imports are not."""

import json
import time

import numpy as np

# transformers imports these lazily, which would otherwise happen while the clock runs.
from transformers import AutoModelForTextEncoding, AutoTokenizer, BertModel  # noqa: F401

from benchmark_context import BenchmarkContext
from cobra_jobs.workspace.model_inputs import ModelInputs
from cobra_model.data.catalogue import join_text_fields
from cobra_model.items.embedding import embed_texts, load_text_encoder
from markdown_tables import print_header, print_row

SAMPLE_SIZE = 1000


def run_benchmark(context: BenchmarkContext) -> None:
    """Print both times and the embeddings' agreement, for a sample and for the whole catalogue.

    Args:
        context: Provides the real data set and the peers' environment.
    """
    run = context.run_on_real_log("embed")
    text_model = run.config.model.text_model
    inputs = ModelInputs.for_test(run.config, run.results)
    catalogue = inputs.load_catalogue(text_model)
    item_texts = join_text_fields(catalogue.text_fields, len(catalogue.id_map))
    unique_texts = item_texts.unique().sort().to_pylist()
    sample_stride = max(1, len(unique_texts) // SAMPLE_SIZE)

    print_header("Texts", "COBRA, s", "Peer, s", "Ratio", "Mean cosine", "Least")
    _compare_encoders(context, text_model, unique_texts[::sample_stride])
    _compare_encoders(context, text_model, unique_texts)


def _compare_encoders(context: BenchmarkContext, text_model: str, texts: list[str]) -> None:
    texts_path = context.directory / "texts.json"
    vectors_path = context.directory / "vectors.npy"
    texts_path.write_text(json.dumps(texts))
    peer_seconds = context.run_peer("embedding.py", text_model, texts_path, vectors_path)

    load_text_encoder.cache_clear()
    start_time = time.perf_counter()
    vectors = embed_texts(texts, text_model)
    seconds = time.perf_counter() - start_time

    cosines = np.vecdot(vectors, np.load(vectors_path))
    print_row(
        len(texts),
        f"{seconds:.1f}",
        f"{peer_seconds:.1f}",
        f"{peer_seconds / seconds:.2f}",
        f"{cosines.mean():.4f}",
        f"{cosines.min():.4f}",
    )
