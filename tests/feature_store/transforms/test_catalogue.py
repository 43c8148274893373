import datetime as dt

import pytest

from feature_store.transforms.catalogue import (
    add_snapshot,
    get_catalogue_as_of,
    mark_withdrawn_items,
)

FIRST_SNAPSHOT_DAY = 10


def to_date(day_of_month):
    return dt.date(2024, 3, day_of_month)


@pytest.fixture
def build_history(build_frame):
    """Build a history from pairs of a day of the month and the title of each item."""

    def build(*snapshots):
        history = None
        for day, titles in snapshots:
            snapshot = build_frame(titles.items(), "item_id", "title").selectExpr(
                "item_id",
                "array(title) fields",
                "array('') attributes",
                "cast(null as array<float>) embedding",
                "title != 'sold out' available",
                "if(item_id = 'launched', date'2024-03-03', null) launched",
            )
            history = add_snapshot(history, snapshot, to_date(day)).localCheckpoint()
        return history

    return build


@pytest.fixture
def get_catalogue(build_frame):
    events = build_frame([["sold"], ["unlisted"]], "item_id")

    def get(history, day):
        return get_catalogue_as_of(history, to_date(FIRST_SNAPSHOT_DAY), to_date(day), events)

    return get


def collect_items(catalogue):
    return {row.item_id: ("".join(row.fields), row.available) for row in catalogue.collect()}


def test_past_day_sees_the_catalogue_as_it_was(build_history, get_catalogue):
    unchanged = {"launched": "same", "unsold": "same"}
    history = build_history(
        (FIRST_SNAPSHOT_DAY, {"sold": "old", "removed": "old", **unchanged}),
        (20, {"sold": "typo", **unchanged}),
        (20, {"sold": "new", **unchanged}),
    )

    items = {day: collect_items(get_catalogue(history, day)) for day in (2, 3, 19, 20)}

    assert history.count() == 6
    assert items[2] == {"sold": ("old", True), "unlisted": ("", False)}
    assert items[3] == items[2] | {"launched": ("same", True)}
    assert items[19] == items[3] | {"unsold": ("same", True), "removed": ("old", True)}
    assert items[20] == items[19] | {"sold": ("new", True), "removed": ("old", False)}


def test_item_removed_by_a_snapshot_of_the_same_day_keeps_its_text(build_history, get_catalogue):
    history = build_history(
        (FIRST_SNAPSHOT_DAY, {"sold": "mug", "unsold": "cup"}),
        (FIRST_SNAPSHOT_DAY, {"unsold": "cup"}),
    )
    for day in (FIRST_SNAPSHOT_DAY - 1, FIRST_SNAPSHOT_DAY):
        assert collect_items(get_catalogue(history, day))["sold"] == ("mug", False)


def test_only_items_that_the_newest_snapshot_offers_stay_available(build_history, get_catalogue):
    history = build_history(
        (FIRST_SNAPSHOT_DAY, {"sold": "a", "removed": "b", "gone": "c", "restocked": "sold out"}),
        (20, {"sold": "renamed", "gone": "sold out", "restocked": "d", "added": "e"}),
    )

    catalogue = mark_withdrawn_items(get_catalogue(history, 15), history)

    assert collect_items(catalogue) == {
        "sold": ("a", True),
        "removed": ("b", False),
        "gone": ("c", False),
        "restocked": ("sold out", False),
        "unlisted": ("", False),
    }
