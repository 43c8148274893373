"""Embeds texts with sentence-transformers' defaults, and prints the seconds, loading included.

python embedding.py MODEL TEXTS.json VECTORS.npy
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer


def main() -> None:
    """Embed the texts that the command line names, and save the vectors."""
    model_name, texts_path, vectors_path = sys.argv[1:]
    texts = json.loads(Path(texts_path).read_text())
    start_time = time.perf_counter()
    vectors = SentenceTransformer(model_name).encode(texts)
    print(time.perf_counter() - start_time)
    np.save(vectors_path, vectors)


if __name__ == "__main__":
    main()
