from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cobra_model
from cobra_model.errors import RequestError
from cobra_model.recommender import Recommender
from support import synthetic_data
from support.synthetic_data import ITEM_COUNT, format_item_id, format_title

*HISTORY, NEXT_ITEM = synthetic_data.generate_sequences(1, 4)[0]
HISTORIES = [HISTORY, []]  # The cascade serves the first, and trending items the second.
ALL_ITEMS = {format_item_id(index) for index in range(ITEM_COUNT)}
MUGS = {format_item_id(index) for index in range(ITEM_COUNT) if "mug" in format_title(index)}


def recommend_lists(recommender, histories=HISTORIES, k=10, **options):
    rows = recommender.recommend(histories, k, **options).to_pandas()
    return [list(user_rows.item_id) for _, user_rows in rows.groupby("user_id")]


def recommend_details(recommender, k, **options):
    rows = recommender.recommend(HISTORIES, k, details=True, **options).to_pandas()
    return rows.assign(semantic_id=rows.semantic_id.map(tuple))


@pytest.fixture(scope="module")
def one_beam_recommender(train_recommender):
    sequences = synthetic_data.generate_sequences(50, 6)
    return train_recommender(sequences, preset="without_beamfusion", training={"steps": 2})


@pytest.mark.parametrize("k", [1, 50, 117, 500])
def test_one_beam_is_padded_to_k_distinct_items(one_beam_recommender, k):
    history = ["00001", "00002", "00003"]
    trending = recommend_lists(one_beam_recommender, [[]], ITEM_COUNT)[0]
    personal, for_unknown = recommend_lists(one_beam_recommender, [history, ["unknown"]], k)
    assert for_unknown == trending[:k]

    details = one_beam_recommender.recommend([history], k, details=True).to_pandas()
    from_beam = details.query("source == 'cascade'")
    assert from_beam.semantic_id.map(tuple).nunique() == 1
    beam_items = list(from_beam.item_id)
    padding = [item for item in trending if item not in [*beam_items, *history]]
    assert personal == [*beam_items, *padding][:k]


def test_a_list_depends_neither_on_k_nor_on_the_rest_of_the_batch(recommender):
    sequences = synthetic_data.generate_sequences(5, 5)
    histories = [items[: user + 1] for user, items in enumerate(sequences)]
    [alone] = recommend_lists(recommender, histories[2:3], k=5)
    assert alone == recommend_lists(recommender, histories, k=100)[2][:5]


def test_an_empty_history_gets_the_most_popular_items(recommender):
    popularity = recommender.snapshot.popularity
    expected = sorted(range(ITEM_COUNT), key=lambda index: -popularity[index])[:5]
    assert recommend_lists(recommender, [[]], k=5) == [[format_item_id(x) for x in expected]]


def test_seen_items_are_excluded_by_default_if_the_log_has_no_repeats(recommender):
    [items] = recommend_lists(recommender, [HISTORY], ITEM_COUNT)
    assert set(items) == ALL_ITEMS - set(HISTORY)
    allowing_seen = Recommender(recommender.model, recommender.snapshot, seen="allow")
    [items] = recommend_lists(allowing_seen, [HISTORY], ITEM_COUNT)
    assert set(items) == ALL_ITEMS


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"filters": {"tags": "mug"}}, MUGS),
        ({"filters": {"tags": ["mug", "rug"], "title": "small red mug"}}, {"00000"}),
        ({"filters": {"price": {"min": 3, "max": 5.5}}}, {"00003", "00004", "00005"}),
        ({"allow": ["00008", "00009", "unknown"], "exclude": ["00009"]}, {"00008"}),
    ],
)
def test_a_narrow_filter_returns_every_item_that_passes_it(recommender, options, expected):
    lists = recommend_lists(recommender, k=12, seen="allow", **options)
    assert [set(items) for items in lists] == [expected, expected]
    neighbours = recommender.similar(["00119"], 12, **options)
    assert set(neighbours["item_id"].to_pylist()) == expected


def test_a_filter_that_no_item_passes_returns_no_rows_with_the_usual_schema(recommender):
    empty = recommender.recommend(HISTORIES, allow=[], details=True)
    assert len(empty) == 0
    assert empty.schema == recommender.recommend(HISTORIES, details=True).schema


def test_a_rows_exclusions_apply_to_that_row_only(recommender):
    lists = recommend_lists(recommender, k=11)
    excluded = pa.array([items[:1] for items in lists])
    table = recommender.as_table(HISTORIES).append_column("exclude", excluded)
    assert recommend_lists(recommender, table) == [items[1:] for items in lists]


def test_per_id_keeps_the_best_item_of_each_semantic_id(recommender):
    uncapped = recommend_details(recommender, ITEM_COUNT)
    expected = uncapped.drop_duplicates(["user_id", "semantic_id"])
    assert Counter(expected.user_id) == {"0": 7, "1": 7}
    assert list(recommend_details(recommender, 7, per_id=1).item_id) == list(expected.item_id)


def test_a_lower_tau_draws_on_more_semantic_ids(recommender):
    def count_semantic_ids(tau):
        rows = recommend_details(recommender, 7, tau=tau)
        return rows.query("user_id == '0'").semantic_id.nunique()

    assert count_semantic_ids(tau=0) > count_semantic_ids(tau=20)


def test_details_name_the_source_and_factorize_the_score(retrieval_recommender):
    rows = recommend_details(retrieval_recommender, ITEM_COUNT, seen="allow")
    assert rows.title[0] == format_title(int(NEXT_ITEM))
    assert set(rows.query("source == 'repeat'").item_id) == set(HISTORY)
    assert set(rows.query("user_id == '1'").source) == {"trending"}
    assert rows.query("source != 'cascade'").id_score.isna().all()
    cascade = rows.query("source == 'cascade'")
    assert list(cascade.id_score * cascade.item_score) == pytest.approx(list(cascade.score))
    totals_by_id = cascade.groupby("semantic_id").item_score.sum()
    assert list(totals_by_id) == pytest.approx([1] * len(totals_by_id), abs=1e-4)


def test_a_score_that_underflows_to_zero_is_still_from_the_cascade(retrieval_recommender):
    rows = recommend_details(retrieval_recommender, ITEM_COUNT, psi=1000).query("user_id == '0'")
    assert (rows.score == 0).any()
    assert set(rows.source) == {"cascade"}


def test_a_withdrawn_item_is_never_returned_but_still_counts_in_histories(recommender):
    withdrawn = [NEXT_ITEM, HISTORY[-1]]
    reduced = recommender.without_items(withdrawn)
    for items in recommend_lists(reduced, k=ITEM_COUNT, seen="allow"):
        assert sorted(items) == sorted(ALL_ITEMS - set(withdrawn))
    assert NEXT_ITEM not in reduced.similar(["00001"], ITEM_COUNT)["item_id"].to_pylist()
    assert reduced.unknown([*HISTORY, "unknown"]) == ["unknown"]
    [items] = recommend_lists(recommender.without_items(HISTORY), [HISTORY])
    assert items[0] == NEXT_ITEM


def test_similar_items_are_the_nearest_by_cosine(recommender):
    vectors = recommender.snapshot.get_vectors(np.arange(ITEM_COUNT))
    cosines = vectors @ vectors[7]
    expected = np.argsort(-cosines)[1:6]
    neighbours = recommender.similar(["00007"], 5).to_pydict()
    assert neighbours["to"] == ["00007"] * 5
    assert neighbours["item_id"] == [format_item_id(index) for index in expected]
    assert neighbours["score"] == pytest.approx(cosines[expected], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("tau", 1), ("psi", 1), ("seen", "allow"), ("per_id", 1), ("details", True)],
)
def test_similar_refuses_the_options_that_it_does_not_use(recommender, name, value):
    with pytest.raises(RequestError, match=f"{name}: .*k, exclude, allow, filters\\.$"):
        recommender.similar(["00007"], **{name: value})


def test_similar_refuses_an_unknown_item(recommender):
    with pytest.raises(RequestError, match="no item 'unknown'"):
        recommender.similar(["00007", "unknown"])


@pytest.mark.parametrize(
    ("histories", "options", "message"),
    [
        (HISTORIES, {"k": 0}, "k: .* 1, but the value is 0"),
        (HISTORIES, {"tao": 1}, "tao: .*no such option"),
        (HISTORIES, {"exclude": "00001"}, "exclude: .*list"),
        (HISTORIES, {"filters": {"colour": "red"}}, "no column 'colour'.*title, price"),
        (HISTORY, {}, r"`histories\[0\]` must be a list of item ids"),
        ([101, 102], {}, r"`histories\[0\]` must be a list of item ids, but is 101"),
        (pa.table({"user_id": ["a"], "items": [["00001"]]}), {}, "no column 'times'"),
    ],
)
def test_an_invalid_request_names_the_parameter(recommender, histories, options, message):
    with pytest.raises(RequestError, match=message):
        recommender.recommend(histories, **options)


def test_times_must_match_the_histories(recommender):
    with pytest.raises(RequestError, match=r"`times\[1\]` has 1 timestamps.* has 0 items"):
        recommender.as_table(HISTORIES, times=[[1, 2, 3], [4]])


def test_fit_with_the_pretrained_encoder_learns_and_places_new_items_by_their_text():
    event_rows = []
    for user, item_ids in enumerate(synthetic_data.generate_sequences(200, 6)):
        for day, item_id in enumerate(item_ids):
            event_rows.append((user, item_id, pd.Timestamp(2024, 3, 1 + day)))
    item_rows = [(format_item_id(index), format_title(index)) for index in range(ITEM_COUNT)]
    fitted = cobra_model.fit(
        pd.DataFrame(event_rows, columns=["user_id", "item_id", "time"]),
        pd.DataFrame(item_rows, columns=["item_id", "title"]),
        text=["title"],
        settings={"network": {"width": 32}, "ids": {"steps": 20}, "training": {"steps": 150}},
    )
    assert NEXT_ITEM in recommend_lists(fitted)[0]

    new_items = pd.DataFrame({"item_id": ["new"], "title": fitted.get_titles([NEXT_ITEM])})
    extended = fitted.with_items(new_items)
    assert "new" in recommend_lists(extended, k=30)[0]
    assert extended.similar(["new"], 1)["item_id"].to_pylist() == [NEXT_ITEM]


def test_an_empty_batch_returns_no_rows(recommender):
    assert recommender.recommend([]) == recommender.recommend(HISTORIES).slice(0, 0)
    assert recommender.similar([]) == recommender.similar(["00007"]).slice(0, 0)
