"""An approximate index of 4-bit product codes, at a 16th of the size of the vectors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import faiss
import numpy as np
import torch
from faiss.contrib.ivf_tools import add_preassigned
from numpy.typing import NDArray
from torch import Tensor

from cobra_model.data.ragged import FloatArray, IntArray

type Bitmap = NDArray[np.uint8]

DIMENSIONS_PER_CODE = 2
BITS_PER_CODE = 4
TRAINING_SAMPLE_SIZE = 8192
BATCH_SIZE = 65_536


def rotate_vectors(vectors: FloatArray, rotation: Tensor) -> FloatArray:
    """Apply a rotation, which preserves inner products.

    Args:
        vectors: [N, size] vectors.
        rotation: [padded size, size] matrix with orthonormal columns.

    Returns:
        [N, padded size] vectors.
    """
    return (torch.from_numpy(vectors) @ rotation.T).numpy()


@dataclass(frozen=True)
class IvfPqIndex:
    """A FAISS IVF-PQ index.

    Attributes:
        faiss_index: The index, with one inverted list per shard.
        rotation: Spreads the trend dimension, which has the highest variance, over all codes.
    """

    faiss_index: faiss.IndexIVFPQFastScan
    rotation: Tensor

    @classmethod
    def from_vectors(cls, vectors: FloatArray, shard_sizes: IntArray) -> Self:
        """Train the quantizer and index all vectors.

        Args:
            vectors: [N, size] vectors, grouped by shard.
            shard_sizes: The number of vectors in each shard.

        Returns:
            The index.
        """
        vector_count, vector_size = vectors.shape
        shard_count = len(shard_sizes)
        # FAISS packs codes in pairs.
        code_count = 2 * math.ceil(vector_size / (2 * DIMENSIONS_PER_CODE))
        padded_size = code_count * DIMENSIONS_PER_CODE
        generator = torch.Generator().manual_seed(0)
        rotation, _ = torch.linalg.qr(torch.randn(padded_size, vector_size, generator=generator))

        # A shard's mean adds a constant to all its inner products, so it need not be encoded.
        shard_indices = np.repeat(np.arange(shard_count), shard_sizes)
        shard_vectors = np.split(vectors, shard_sizes.cumsum()[:-1])
        shard_means = np.stack([members.mean(0) for members in shard_vectors])

        def compute_residuals(rows: slice) -> FloatArray:
            return rotate_vectors(vectors[rows] - shard_means[shard_indices[rows]], rotation)

        # Beam search selects the inverted lists, so the coarse centroids are never read.
        coarse_quantizer = faiss.IndexFlatIP(padded_size)
        coarse_quantizer.add(np.zeros((shard_count, padded_size), np.float32))
        index = faiss.IndexIVFPQ(
            coarse_quantizer,
            padded_size,
            shard_count,
            code_count,
            BITS_PER_CODE,
            faiss.METRIC_INNER_PRODUCT,
        )
        index.by_residual = False
        index.is_trained = True
        index.pq.cp.min_points_per_centroid = 1
        sample_stride = math.ceil(vector_count / TRAINING_SAMPLE_SIZE)
        index.pq.train(compute_residuals(slice(None, None, sample_stride)))
        for start in range(0, vector_count, BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            add_preassigned(index, compute_residuals(rows), shard_indices[rows])
        # The converted index only borrows memory from `index`. A deserialized copy owns its own.
        serialized = faiss.serialize_index(faiss.IndexIVFPQFastScan(index))
        return cls(faiss.deserialize_index(serialized), rotation)

    def search(
        self, shard_indices: IntArray, queries: FloatArray, count: int, allowed: Bitmap | None
    ) -> IntArray:
        """Search one shard for each query vector.

        Args:
            shard_indices: [queries] the shard to search.
            queries: [queries, size] query vectors.
            count: The number of results per query.
            allowed: One bit per indexed vector, or `None` to allow all.

        Returns:
            [queries, count] rows of the indexed vectors, padded with -1.
        """
        rotated_queries = rotate_vectors(queries, self.rotation)
        rows = np.empty((len(queries), count), np.int64)
        approximate_scores = np.empty((len(queries), count), np.float32)
        coarse_scores = np.zeros(len(queries), np.float32)
        selector = None if allowed is None else faiss.IDSelectorBitmap(allowed)
        parameters = faiss.SearchParametersIVF(nprobe=1, sel=selector)
        self.faiss_index.search_preassigned_c(
            len(queries),
            faiss.swig_ptr(rotated_queries),
            count,
            faiss.swig_ptr(shard_indices),
            faiss.swig_ptr(coarse_scores),
            faiss.swig_ptr(approximate_scores),
            faiss.swig_ptr(rows),
            False,  # store_pairs
            parameters,
        )
        return rows

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the index as named tensors, for saving."""
        serialized = torch.from_numpy(faiss.serialize_index(self.faiss_index))
        return {"ivf_pq_index": serialized, "rotation": self.rotation}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        """Restore an index.

        Args:
            tensors: Named tensors, which may include the result of `to_tensors`.

        Returns:
            The index, or `None` if `tensors` has none.
        """
        if "ivf_pq_index" not in tensors:
            return None
        return cls(faiss.deserialize_index(tensors["ivf_pq_index"].numpy()), tensors["rotation"])
