import numpy as np
import pyarrow as pa
from upath import UPath

from feature_store.storage.embedding_cache import get_or_compute_embeddings


def test_each_text_is_embedded_once_for_each_model(tmp_path):
    calls = []

    def embed_length(texts):
        calls.append(texts)
        return np.array([[len(text), 1] for text in texts], np.float32)

    def get_lengths(model, texts):
        embeddings = get_or_compute_embeddings(
            UPath(tmp_path), model, pa.array(texts), embed_length
        )
        return embeddings[:, 0].tolist()

    assert get_lengths("one", ["a", "bb"]) == [1, 2]
    assert get_lengths("one", ["ccc", "bb", ""]) == [3, 2, 0]
    assert get_lengths("other", ["a"]) == [1]
    assert calls == [["a", "bb"], ["ccc", ""], ["a"]]
