import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobra_model.data.catalogue import strip_html
from cobra_model.data.event_types import NO_TYPE, EventTypes
from cobra_model.data.histories import SECONDS_PER_DAY, Histories
from cobra_model.data.history_features import HistoryFeatures
from cobra_model.data.item_factors import compute_item_factors
from cobra_model.data.item_statistics import ItemStatistics
from support import synthetic_data

# An event is a time, within 30 days, and one of 6 items.
EVENTS = st.tuples(st.integers(0, 30 * SECONDS_PER_DAY), st.integers(0, 5))
HISTORIES = st.lists(EVENTS, min_size=1, max_size=40).map(sorted)


def compute_reference_features(events, query_day):
    """Return one history's user features, and its pair features by item."""
    days = [time // SECONDS_PER_DAY for time, _ in events]
    items = [item for _, item in events]
    visits = sorted(set(days))
    ages = {day: max(query_day - day, 0) for day in visits}
    pair_features = {}
    for item in sorted(set(items)):
        positions = [position for position, other in enumerate(items) if other == item]
        item_days = sorted({days[position] for position in positions})
        pair_features[item] = [
            math.log(len(item_days)),
            len(item_days) / len(visits),
            math.log1p(ages[item_days[-1]]),
            math.log1p(ages[item_days[0]]),
            math.log1p(len(events) - 1 - positions[-1]),
            math.log1p(len(visits) - 1 - visits.index(item_days[-1])),
            math.log(days.count(item_days[-1])),
        ]
        for half_life in (3, 14, 60):
            decayed_count = sum(0.5 ** (ages[day] / half_life) for day in item_days)
            pair_features[item].append(math.log1p(decayed_count))
    user_features = [
        math.log(len(pair_features)),
        math.log(len(visits)),
        math.log1p(ages[visits[-1]]),
        math.log1p(ages[visits[0]]),
        math.log(len(set(zip(days, items, strict=True))) / len(pair_features)),
    ]
    return user_features, pair_features


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(HISTORIES, min_size=1, max_size=4), st.integers(20, 40))
def test_history_features_equal_a_plain_reference(event_lists, query_day):
    times, items = np.concatenate(event_lists).T
    lengths = np.array([len(events) for events in event_lists])
    histories = Histories(
        columns={"items": items, "times": times, "types": np.full(len(items), NO_TYPE)},
        starts=lengths.cumsum() - lengths,
        stops=lengths.cumsum(),
        query_times=np.full(len(lengths), query_day * SECONDS_PER_DAY + 5),
    )
    features = HistoryFeatures.from_histories(histories, EventTypes())
    for query_index, events in enumerate(event_lists):
        expected_user, expected_pairs = compute_reference_features(events, query_day)
        is_own = features.query_indices == query_index
        assert features.item_indices[is_own].tolist() == list(expected_pairs)
        np.testing.assert_allclose(features.user_features[query_index], expected_user, atol=1e-5)
        np.testing.assert_allclose(
            features.pair_features[is_own], list(expected_pairs.values()), atol=1e-5
        )


def test_an_unknown_item_is_dropped_together_with_its_time(build_histories):
    histories = build_histories([["00007", "unknown", "00003"], ["unknown"], ["00001"]])
    assert histories.lengths.tolist() == [2, 0, 1]
    assert histories.items.tolist() == [7, 3, 1]
    assert (histories.times // SECONDS_PER_DAY).tolist() == [19_000, 19_002, 19_000]


def test_reordering_events_moves_every_column(build_histories):
    histories = build_histories([["00007", "00008", "00009"]])
    histories = replace(histories, columns={**histories.columns, "types": np.array([0, 1, 2])})
    reordered = histories.reorder_events(np.array([2, 0, 1]))
    assert reordered.items.tolist() == [9, 7, 8]
    assert (reordered.times // SECONDS_PER_DAY).tolist() == [19_002, 19_000, 19_001]
    assert reordered.columns["types"].tolist() == [2, 0, 1]


def test_html_markup_is_removed_from_item_text():
    texts = ["<b>Salt &amp; pepper</b>", '<span class="a-size', "3 < 5 > 4"]
    assert strip_html(pa.chunked_array([texts])).to_pylist() == ["Salt & pepper", "", "3 < 5 > 4"]


def test_items_with_the_same_users_have_similar_factors(catalogue):
    sequences = []
    for group in range(8):
        group_items = [synthetic_data.format_item_id(3 * group + offset) for offset in range(3)]
        sequences.extend([[*group_items, "00100"]] * (group + 5))
    dataset = synthetic_data.build_sequence_dataset(sequences)
    statistics = ItemStatistics.from_sequences(dataset, catalogue.id_map)
    factors = compute_item_factors(statistics.get_interaction_matrix(), factor_count=7)
    similarities = factors @ factors[0]
    assert similarities[1:3].min() > 0.2
    assert similarities[3:24].max() < 0.2
    assert not factors[50].any()


def test_the_interaction_matrix_ignores_later_days(catalogue):
    dataset = synthetic_data.build_sequence_dataset([["00001", "00002"], ["00003", "00001"]])
    statistics = ItemStatistics.from_sequences(dataset, catalogue.id_map)
    users, items = (
        statistics.truncate_at(SECONDS_PER_DAY * 19_001).get_interaction_matrix().nonzero()
    )
    assert users.tolist() == [0, 1]
    assert items.tolist() == [1, 3]


def test_trend_features_count_only_earlier_days(catalogue):
    dataset = synthetic_data.build_sequence_dataset([["00001", "00002"]] * 3)
    statistics = ItemStatistics.from_sequences(dataset, catalogue.id_map)
    features = statistics.compute_trend_features(np.array([1, 2, 3]), np.arange(3))
    counts_at_shortest_half_life = features[:, 0].exp().numpy() - 0.25
    expected = np.array([[0, 0, 0], [3, 0, 0], [1.5, 3, 0]])
    assert counts_at_shortest_half_life == pytest.approx(expected, abs=1e-5)
