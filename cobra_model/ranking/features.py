"""The reranker's candidates and their features. Training and inference share this code.

Every feature is a function of a history and a snapshot, so it uses only what the snapshot knew.
"""

from typing import NamedTuple

import numpy as np

from cobra_model.data.histories import Histories
from cobra_model.data.history_features import HistoryFeatures
from cobra_model.data.item_statistics import get_period_indices
from cobra_model.data.pair_values import NO_ITEM, PairValues, find_largest_columns, merge_item_rows
from cobra_model.data.ragged import FloatArray, IntArray, decode_pairs
from cobra_model.model import Model
from cobra_model.retrieval.candidates import Candidates, Source, SourceArray
from cobra_model.retrieval.cascade import CascadeGenerator
from cobra_model.retrieval.counted import CountedScores
from cobra_model.retrieval.retriever import CascadeRetriever, Queries
from cobra_model.retrieval.shards import compute_inner_products
from cobra_model.retrieval.snapshot import Snapshot

# The candidates from each source.
CASCADE_ITEM_COUNT = 100
OWN_ITEM_COUNT = 200
NEIGHBOUR_COUNT = 60
TRENDING_ITEM_COUNT = 150
# Added before a logarithm is taken, so that a missing value is just below the smallest ones.
MIN_PROBABILITY = 1e-5
MIN_NEIGHBOUR_WEIGHT = 1e-4


class CandidateFeatures(NamedTuple):
    """The reranker's input.

    Attributes:
        items: [Q, C] item indices, with `NO_ITEM` as padding.
        sources: [Q, C] each item's `Source`.
        values: [Q, C, features] float32 values.
    """

    items: IntArray
    sources: SourceArray
    values: FloatArray


def build_candidate_features(
    retriever: CascadeRetriever, histories: Histories, exclude_seen: bool
) -> CandidateFeatures:
    """Collect the candidates of all sources, and describe each one.

    Args:
        retriever: The search over the allowed items.
        histories: Non-empty histories.
        exclude_seen: If true, a history's own items are not proposed as such.

    Returns:
        The candidates.
    """
    model = retriever.model
    snapshot = retriever.snapshot
    signals = snapshot.require_signals()
    cascade = CascadeGenerator(retriever, model.fusion, False, CASCADE_ITEM_COUNT)
    results = cascade.retrieve(histories, CASCADE_ITEM_COUNT)
    cobra_probs = _select_cobra_candidates(cascade.fuse(results))
    history = results.queries.features or _compute_history_features(model, histories)
    counted = CountedScores.from_features(history, signals)
    items = _merge_sources(retriever, cobra_probs, counted, exclude_seen)
    proxy_items = np.where(items == NO_ITEM, NO_ITEM, signals.proxy_items[items])

    [probs] = cobra_probs.get_values(items)
    vector_cosines, factor_cosines = _compute_cosines(snapshot, results.queries, items)
    own_values = _get_own_item_values(history, counted).get_values(items)
    neighbour_weights = counted.neighbours.get_values(proxy_items)
    periods = get_period_indices(snapshot.period_starts, histories.query_times)
    trend_logits = snapshot.trend_logits[periods[:, None], 0, items]
    columns = [
        np.log(probs + MIN_PROBABILITY),
        vector_cosines,
        factor_cosines,
        trend_logits - retriever.max_trend_logits[periods, None],
        *own_values,
        *np.log(neighbour_weights + MIN_NEIGHBOUR_WEIGHT),
    ]
    user_shape = (*items.shape, history.user_features.shape[1])
    blocks = [
        np.stack(columns).transpose(1, 2, 0),
        signals.features.take(items, axis=0),
        np.broadcast_to(history.user_features[:, None], user_shape),
    ]

    sources = np.full(items.shape, Source.TRENDING, np.int8)
    sources[neighbour_weights.any(axis=0)] = Source.ITEM_KNN
    sources[probs > 0] = Source.CASCADE
    sources[own_values[0] > 0] = Source.REPEAT
    return CandidateFeatures(items, sources, np.concatenate(blocks, axis=2, dtype=np.float32))


def _compute_history_features(model: Model, histories: Histories) -> HistoryFeatures:
    """For a network that has no history encoder, and so has not computed them."""
    return HistoryFeatures.from_histories(model.prepare_histories(histories), model.event_types)


def _select_cobra_candidates(candidates: Candidates) -> PairValues:
    """Return the probabilities of all repeats, and of the cascade's best items."""
    is_selected = candidates.sources == Source.REPEAT
    cascade_scores = np.where(is_selected, -1, candidates.scores)
    best_columns = find_largest_columns(cascade_scores, CASCADE_ITEM_COUNT)
    np.put_along_axis(is_selected, best_columns, True, axis=1)
    is_selected &= candidates.items != NO_ITEM
    query_indices, _ = np.nonzero(is_selected)
    return PairValues.from_sums(
        len(is_selected),
        query_indices,
        candidates.items[is_selected],
        candidates.scores[is_selected][None],
    )


def _merge_sources(
    retriever: CascadeRetriever, cobra_probs: PairValues, counted: CountedScores, exclude_seen: bool
) -> IntArray:
    """Return [Q, C] allowed items. Own items do not count toward the other sources' limits."""
    own_items = counted.own_items
    trending_items = retriever.trending_items[:TRENDING_ITEM_COUNT]
    item_rows = [np.tile(trending_items, (own_items.query_count, 1))]
    sources = [(cobra_probs, CASCADE_ITEM_COUNT), (counted.neighbours, NEIGHBOUR_COUNT)]
    if not exclude_seen:
        sources.append((own_items, OWN_ITEM_COUNT))
    for pairs, count in sources:
        _, pair_items = decode_pairs(pairs.keys)
        scores = pairs.values.sum(axis=0) * retriever.allowed[pair_items]
        if pairs is not own_items:
            scores[pairs.find_keys(own_items.keys)] = 0
        item_rows.append(pairs.select_top_items(scores, count))
    return merge_item_rows(item_rows)


def _get_own_item_values(history: HistoryFeatures, counted: CountedScores) -> PairValues:
    """The first channel is positive, and so marks a repeat."""
    own_items = counted.own_items
    values = [
        np.ones(len(own_items.keys)),
        *history.event_features,
        np.log1p(own_items.values[-1]),
        *history.pair_features.T,
    ]
    return PairValues(own_items.query_count, own_items.keys, np.stack(values, dtype=np.float32))


def _compute_cosines(
    snapshot: Snapshot, queries: Queries, items: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Compare each candidate with its user, by item vectors and by item factors."""
    vector_columns = slice(snapshot.hidden_size)
    rows = snapshot.index_rows[items]
    index_shape = (len(items), snapshot.index_vectors.shape[1])
    user_vectors = np.zeros(index_shape, np.float32)
    user_vectors[:, vector_columns] = queries.user_vectors
    user_factors = np.zeros(index_shape, np.float32)
    user_factors[:, snapshot.factor_columns] = queries.user_factors
    return (
        compute_inner_products(user_vectors, snapshot.index_vectors, rows),
        compute_inner_products(user_factors, snapshot.index_vectors, rows),
    )
