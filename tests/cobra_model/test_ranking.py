"""Postprocessing, on fixed candidates."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cobra_model.data.histories import Histories
from cobra_model.data.item_sets import ItemSets
from cobra_model.data.pair_values import NO_ITEM
from cobra_model.ranking.pipeline import RankingPipeline
from cobra_model.ranking.postprocessing import Postprocessor, SemanticIdCap
from cobra_model.retrieval.candidates import Candidates, Source
from cobra_model.retrieval.popularity import PopularityOrder

POPULARITY = np.array([1.0, 5.0, 3.0, 9.0, 0.0, 3.0, 2.0, 7.0])
ITEMS_BY_POPULARITY = [3, 7, 1, 2, 5, 6, 0, 4]
ITEM_SHARDS = np.arange(8) % 3
ITEMS = st.integers(0, 7)


def build_candidates(item_scores, source=Source.CASCADE):
    """Return one row, which starts with padding."""
    items = np.array([[NO_ITEM, *item_scores]])
    return Candidates.from_scores(items, np.array([[9.0, *item_scores.values()]]), source)


class FixedGenerator:
    def __init__(self, item_scores):
        self.item_scores = item_scores

    def generate(self, histories, k):
        return build_candidates(self.item_scores)


def rank_items(
    item_scores, k, history=(), excluded=(), exclude_seen=False, per_id=None, prefix_scores=None
):
    """Return one list as tuples of an item, its score and its source."""
    order = PopularityOrder(POPULARITY)
    cap = None if per_id is None else SemanticIdCap(ITEM_SHARDS, per_id)
    postprocessor = Postprocessor(order, order.items, exclude_seen, cap)
    pipeline = RankingPipeline(FixedGenerator(item_scores), postprocessor, batch_size=1)
    if prefix_scores is not None:
        generator = FixedGenerator(prefix_scores)
        pipeline = replace(pipeline, generator=generator, prefix_length=2, continuation=pipeline)
    columns = {"items": np.array(history, int), "times": np.zeros(len(history), int)}
    histories = Histories(columns, np.array([0]), np.array([len(history)]), np.array([0]))
    excluded_sets = ItemSets(np.zeros(len(excluded), int), np.array(excluded, int))
    ranking = pipeline.rank(histories, k, excluded_sets)
    rows = zip(ranking.items[0], ranking.scores[0], ranking.sources[0], strict=True)
    return [row for row in rows if row[0] != NO_ITEM]


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    item_scores=st.dictionaries(ITEMS, st.sampled_from([0.0, 0.25, 0.5])),
    k=st.integers(1, 10),
    history=st.lists(ITEMS, max_size=4),
    excluded=st.lists(ITEMS, max_size=3),
    exclude_seen=st.booleans(),
    per_id=st.sampled_from([None, 1, 2]),
)
def test_postprocessing_equals_a_plain_reference(
    item_scores, k, history, excluded, exclude_seen, per_id
):
    ranked = sorted(item_scores, key=lambda x: (-item_scores[x], ITEMS_BY_POPULARITY.index(x)))
    rows = [(item, item_scores[item], Source.CASCADE) for item in ranked]
    rows += [(item, 0, Source.TRENDING) for item in ITEMS_BY_POPULARITY if item not in ranked]
    expected = []
    listed_shards = []
    for item, score, source in rows:
        if item in excluded or (exclude_seen and item in history):
            continue
        if per_id is not None and listed_shards.count(ITEM_SHARDS[item]) == per_id:
            continue
        expected.append((item, score, source))
        listed_shards.append(ITEM_SHARDS[item])
    assert rank_items(item_scores, k, history, excluded, exclude_seen, per_id) == expected[:k]


def test_ties_go_to_the_more_popular_item_and_then_to_the_lower_index():
    rows = rank_items({0: 0.5, 5: 0.5, 2: 0.5, 1: 0.5, 4: 0.75}, k=5)
    assert [item for item, _, _ in rows] == [4, 1, 2, 5, 0]


def test_a_candidate_with_a_score_of_zero_keeps_its_source():
    assert rank_items({4: 0.0}, k=2) == [(4, 0, Source.CASCADE), (3, 0, Source.TRENDING)]


def test_a_continuation_follows_the_prefix_without_duplicates_and_within_the_cap():
    scores = {"item_scores": {3: 0.9, 1: 0.8, 2: 0.1}, "prefix_scores": {0: 0.5, 1: 0.25, 5: 0.2}}
    rows = rank_items(**scores, k=4)
    assert [row[:2] for row in rows] == [(0, 0.5), (1, 0.25), (3, 0.25), (2, np.float32(0.1))]
    assert [item for item, _, _ in rank_items(**scores, k=4, per_id=1)] == [0, 1, 2]
    assert [item for item, _, _ in rank_items(**scores, k=2, excluded=[0, 1])] == [5, 3]
