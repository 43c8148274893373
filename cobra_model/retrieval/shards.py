"""Inner product search within shards. A shard holds the items of one semantic ID."""

import faiss
import numpy as np

from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray, find_unique_rows
from cobra_model.network.layers import MASKED_LOGIT
from cobra_model.retrieval.ivf_pq import IvfPqIndex


class ShardIndex:
    """The shards that have at least one allowed item.

    Attributes:
        semantic_ids: [shards, L] the ID of each shard, in lexicographic order.
        sizes: [shards] the number of allowed items in each.
        approximate_index: The index that is searched, or `None` for exact search.
    """

    def __init__(
        self,
        items: IntArray,
        semantic_ids: IntArray,
        vectors: FloatArray,
        allowed: BoolArray,
        approximate_index: IvfPqIndex | None = None,
    ) -> None:
        """Create the index. All arrays are sorted by semantic ID; ties go to the earlier row.

        Args:
            items: [N] the item index of each row.
            semantic_ids: [N, L] its ID.
            vectors: [N, size] its vector. A memory-mapped shard is copied only if it is filtered.
            allowed: [N] whether it may be returned.
            approximate_index: An index of all `vectors`, or `None` for exact search.
        """
        all_ids, row_shards, all_sizes = find_unique_rows(semantic_ids)
        allowed_counts = np.bincount(row_shards[allowed], minlength=len(all_ids))
        self._unfiltered_indices = np.flatnonzero(allowed_counts)
        self.semantic_ids = all_ids[self._unfiltered_indices]
        self.sizes = allowed_counts[self._unfiltered_indices]
        self.approximate_index = approximate_index
        self._items = items
        self._vectors = vectors
        self._allowed_bitmap = None if allowed.all() else np.packbits(allowed, bitorder="little")
        self._exact_shards: list[tuple[IntArray, FloatArray]] = []
        if approximate_index is None:
            stops = all_sizes.cumsum()
            for shard in self._unfiltered_indices:
                rows = slice(stops[shard] - all_sizes[shard], stops[shard])
                selection = slice(None) if allowed[rows].all() else allowed[rows]
                self._exact_shards.append((items[rows][selection], vectors[rows][selection]))

    def __len__(self) -> int:
        return len(self.semantic_ids)

    def search(
        self, shard_indices: IntArray, queries: FloatArray, count: int
    ) -> tuple[IntArray, FloatArray]:
        """Search one shard for each query vector.

        Args:
            shard_indices: [queries] the shard to search.
            queries: [queries, size] query vectors.
            count: The number of results per query.

        Returns:
            [queries, count] items, padded with `NO_ITEM`, and their exact inner products, padded
            with `MASKED_LOGIT`.
        """
        items = np.full((len(queries), count), NO_ITEM)
        scores = np.full((len(queries), count), MASKED_LOGIT, np.float32)
        order = np.argsort(shard_indices, kind="stable")  # Each shard is then read once.
        if self.approximate_index is not None:
            sorted_queries = queries[order]
            lists = self._unfiltered_indices[shard_indices[order]]
            rows = self.approximate_index.search(lists, sorted_queries, count, self._allowed_bitmap)
            items[order] = np.where(rows < 0, NO_ITEM, self._items[rows])
            # The approximate index only selects the candidates, which are then scored exactly.
            exact_scores = compute_inner_products(sorted_queries, self._vectors, rows)
            scores[order] = exact_scores.clip(MASKED_LOGIT)
            return items, scores

        shards, offsets = np.unique(shard_indices[order], return_index=True)
        for shard, query_indices in zip(shards, np.split(order, offsets[1:]), strict=True):
            shard_items, shard_vectors = self._exact_shards[shard]
            result_count = min(count, len(shard_items))
            shard_scores, rows = faiss.knn(
                queries[query_indices], shard_vectors, result_count, faiss.METRIC_INNER_PRODUCT
            )
            items[query_indices, :result_count] = shard_items[rows]
            scores[query_indices, :result_count] = shard_scores
        return items, scores


def compute_inner_products(queries: FloatArray, vectors: FloatArray, rows: IntArray) -> FloatArray:
    """Multiply each query with some rows of a matrix, without copying them.

    Args:
        queries: [Q, size] float32 vectors.
        vectors: [N, size] float32 vectors.
        rows: [Q, C] rows of `vectors`. A negative row gives minus infinity.

    Returns:
        [Q, C] inner products.
    """
    rows = np.ascontiguousarray(rows)
    scores = np.empty(rows.shape, np.float32)
    faiss.fvec_inner_products_by_idx(
        faiss.swig_ptr(scores),
        faiss.swig_ptr(queries),
        faiss.swig_ptr(vectors),
        faiss.swig_ptr(rows),
        queries.shape[1],
        *rows.shape,
    )
    return scores
