"""What may replace the published table, and which items it may hold."""

import pandas as pd
import pytest

from feature_store.errors import DataError
from support.project import U0_ITEMS, get_item_ids
from support.synthetic_data import format_day

NEXT_ITEM = U0_ITEMS[8]


def withdraw_item(project, item_id):
    items = pd.read_csv(project.items, dtype=str)
    items[items.id != item_id].to_csv(project.items, index=False)


def test_a_failed_run_does_not_replace_the_table_with_a_much_smaller_one(project):
    published = project.read_recommendations()
    project.update_config("events", where="user LIKE 'u1_'")
    with pytest.raises(DataError, match="have 10 users"):
        project.run_cli("run")
    assert "no 5-core" in project.read_promotion_log().events[-1].why
    pd.testing.assert_frame_equal(project.read_recommendations(), published)
    assert not project.run_json("recommend", "--user=u0")["trending"]

    with pytest.raises(DataError, match=r"have 10 users.*have 300.*--allow-smaller"):
        project.run_cli("republish")
    project.run_cli("republish", "--allow-smaller")
    assert project.read_recommendations().user_id.nunique() == 10


def test_lower_settings_ask_for_a_smaller_table(project):
    project.run_cli("publish", "--set=recommend={k: 5, share: 0.3}")
    list_lengths = project.read_recommendations().groupby("user_id").size()
    assert set(list_lengths) == {5}
    assert 60 < len(list_lengths) < 120


def test_an_item_withdrawn_on_the_first_day_stays_out_when_the_columns_change(project):
    assert NEXT_ITEM in set(project.read_recommendations().item_id)
    project.use_own_sources()
    withdraw_item(project, NEXT_ITEM)
    for attributes in ([], ["title"]):
        project.update_config("items", attributes=attributes)
        project.run_cli("check")
        project.run_cli("republish", "--date", format_day(7))
        assert NEXT_ITEM not in set(project.read_recommendations().item_id)
    assert NEXT_ITEM not in get_item_ids(project.run_json("recommend", "--user=u0", "-k", 121))


def test_a_refused_day_publishes_with_the_champion_and_the_new_catalogue(project):
    project.use_own_sources()
    project.items.write_text(project.items.read_text().replace(f"{NEXT_ITEM},", "new,"))
    log = project.deliver_day(8)
    pd.read_csv(log).assign(user=None).to_csv(log, index=False)
    with pytest.raises(DataError, match="failed its checks"):
        project.run_cli("run", "--date", format_day(8))
    today = project.read_recommendations(8)
    assert set(today.model_version) == {1}
    assert NEXT_ITEM not in set(today.item_id)
    assert "new" in set(today.query("user_id == 'u0'").item_id)


def test_a_catalogue_newer_than_the_last_valid_day_still_withdraws_items(project):
    project.use_own_sources()
    withdraw_item(project, NEXT_ITEM)
    log = project.deliver_day(8)
    pd.read_csv(log).assign(user=None).to_csv(log, index=False)
    summary = project.run_json("run")
    assert (summary["date"], summary["model_version"]) == (format_day(7), 1)
    assert NEXT_ITEM not in set(project.read_recommendations().item_id)
