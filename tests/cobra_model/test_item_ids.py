"""Every Python entry point accepts an id in any of its representations."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cobra_model
from cobra_model.data.item_ids import UNKNOWN_ITEM, ItemIdMap, normalize_id
from cobra_model.errors import RequestError

ITEM_IDS = range(100, 130)
SETTINGS = {
    "text_model": "column:embedding",
    "ids": {"steps": 2},
    "network": {"width": 16},
    "training": {"steps": 3},
}
CONVERTERS = [int, float, np.int32, np.float32, np.str_, Decimal, pa.scalar, "{}.0".format]


def build_items(item_ids):
    embeddings = np.random.default_rng(0).standard_normal((len(item_ids), 8))
    columns = {"item_id": item_ids, "title": "mug", "embedding": embeddings.tolist()}
    return pd.DataFrame(columns)


def build_events(item_ids):
    """Return three events per user, on consecutive days."""
    positions = np.arange(len(item_ids))
    times = pd.Timestamp(2024, 3, 1) + pd.to_timedelta(positions % 3, unit="D")
    return pd.DataFrame({"user_id": positions // 3, "item_id": item_ids, "time": times})


def fit_recommender(events, items):
    return cobra_model.fit(events, items, text=["title"], settings=SETTINGS)


def get_item_ids(table):
    return table["item_id"].to_pylist()


@pytest.fixture(scope="module")
def fitted():
    return fit_recommender(build_events([*ITEM_IDS, *ITEM_IDS]), build_items(list(ITEM_IDS)))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (101.0, "101"),
        (np.float64(-7), "-7"),
        (1e17, "100000000000000000"),
        (2**63 + 1, "9223372036854775809"),
        (" 101.0 ", "101"),
        (b"101", "101"),
        ("00123", "00123"),
        ("00123.0", "00123"),
        (101.5, "101.5"),
        ("101.00", "101.00"),
        ("v1.0", "v1.0"),
        (float("nan"), None),
        (None, None),
    ],
)
def test_an_id_has_one_canonical_text(value, expected):
    assert normalize_id(value) == expected


def test_leading_zeros_distinguish_ids():
    id_map = ItemIdMap(pa.array(["00123", "123", "007"]))
    assert id_map.get_indices(["00123", 123, "123.0", 7]).tolist() == [0, 1, 1, UNKNOWN_ITEM]


def test_a_stored_id_that_is_not_canonical_is_reachable():
    id_map = ItemIdMap(pa.array(["1.0", "1", "2.0", " a"]))
    assert id_map.get_indices(["1.0", "1", 1.0]).tolist() == [0, 1, 1]
    assert id_map.get_indices(["2.0", 2.0, "2", " a", "a"]).tolist() == [2, 2, 2, 3, 3]


@pytest.mark.parametrize("convert", CONVERTERS)
def test_every_method_accepts_every_representation(fitted, convert):
    item_id = convert(101)
    assert fitted.recommend([[item_id]]) == fitted.recommend([["101"]])
    assert fitted.recommend([[item_id]]) != fitted.recommend([[]])
    assert get_item_ids(fitted.recommend([[]], allow=[item_id])) == ["101"]
    assert fitted.similar([item_id]) == fitted.similar(["101"])
    assert get_item_ids(fitted.similar(["102"], allow=[item_id])) == ["101"]
    assert fitted.unknown([item_id, 999]) == [999]

    others = {str(other) for other in ITEM_IDS if other != 101}
    assert set(get_item_ids(fitted.recommend([[]], 30, exclude=[item_id]))) == others
    assert set(get_item_ids(fitted.without_items([item_id]).recommend([[]], 30))) == others
    assert set(get_item_ids(fitted.similar(["102"], 30, exclude=[item_id]))) == others - {"102"}


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pa.array])
def test_every_container_of_ids_is_accepted(fitted, container):
    item_ids = container([101.0, 102.0])
    assert fitted.recommend([item_ids]) == fitted.recommend([["101", "102"]])
    assert set(get_item_ids(fitted.recommend([[]], allow=item_ids))) == {"101", "102"}
    assert fitted.similar(item_ids, 1)["to"].to_pylist() == ["101", "102"]


@pytest.mark.parametrize(
    "id_type", [pa.int32(), pa.float64(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]
)
def test_a_table_may_have_ids_of_any_type_and_nulls(fitted, id_type):
    def build_column(item_ids):
        values = pa.array(item_ids, pa.string()).cast(id_type)
        return pa.ListArray.from_arrays([0, len(values)], values)

    expected = fitted.recommend([["101", "102"]], 30, exclude=["103"])
    table = fitted.as_table([["", "", ""]])
    table = table.set_column(1, "items", build_column(["101", None, "102"]))
    table = table.append_column("exclude", build_column(["103", None]))
    assert fitted.recommend(table, 30) == expected


@pytest.mark.parametrize("method", ["similar", "unknown", "without_items"])
def test_a_single_id_is_not_read_as_a_list_of_characters(fitted, method):
    with pytest.raises(RequestError, match=r"`item_ids` must be a list of item ids.*'101'"):
        getattr(fitted, method)("101")


def test_added_items_are_normalized_and_not_duplicated(fitted):
    extended = fitted.with_items(build_items([101.0, "102.0", 200.0, "201.0", "00101", None]))
    added_ids = extended.snapshot.id_map.ids[len(ITEM_IDS) :]
    assert added_ids.to_pylist() == ["200", "201", "00101"]


def test_fit_matches_ids_across_types_and_in_mixed_columns(fitted):
    converters = [int, float, "{}.0".format]
    mixed_ids = [converters[item_id % 3](item_id) for item_id in ITEM_IDS]
    events = build_events(mixed_ids * 2)
    recommender = fit_recommender(events, build_items([float(item_id) for item_id in ITEM_IDS]))
    assert recommender.snapshot.id_map.ids == fitted.snapshot.id_map.ids
    assert recommender.snapshot.popularity.tolist() == fitted.snapshot.popularity.tolist()
    assert events["item_id"].tolist() == mixed_ids * 2


def test_fit_refuses_events_that_mostly_match_no_item():
    catalogue_ids = ["100", *(f"00{item_id}" for item_id in ITEM_IDS[1:])]
    with pytest.raises(RequestError, match=r"1 of 30 events \(3\.3%\).*'101'.*'00101'"):
        fit_recommender(build_events(list(ITEM_IDS)), build_items(catalogue_ids))


def test_fit_accepts_events_of_which_half_match():
    recommender = fit_recommender(build_events(list(ITEM_IDS)), build_items(list(ITEM_IDS[:15])))
    assert recommender.unknown([114, 115]) == [115]
