"""A typed log with no catalogue: it starts too thin for a 5-core, and then grows."""

import pandas as pd
import pytest

from cobra_jobs.errors import JobError
from support.commands import run_cli
from support.project import Project, get_item_ids, post_recommend
from support.synthetic_data import format_day, generate_sequences

SEQUENCES = generate_sequences(200, 9)
SMALL_MODEL = {"ids": {"steps": 20}, "network": {"width": 16}, "training": {"steps": 40}}


def write_days(project, day_indices):
    """Each user buys the item that they clicked on the day before."""
    for day in day_indices:
        rows = []
        for user, items in enumerate(SEQUENCES):
            rows.append((user, items[day], "Purchase"))
            rows.append((user, items[day + 1], "click"))
        frame = pd.DataFrame(rows, columns=["user_id", "item_id", "event_type"])
        frame.assign(time=f"{format_day(day)} 10:00:00").to_csv(project.get_log(day), index=False)


def test_a_baseline_serves_a_thin_log_until_a_model_beats_it(tmp_path, spark):
    project = Project(tmp_path)
    project.logs.mkdir()
    write_days(project, range(3))
    run_cli("init", tmp_path, "--events", project.logs)
    project.update_config("events", target_types=["purchase"])
    project.update_config("model", **SMALL_MODEL)

    thin = project.run_json("run")
    assert "no 5-core" in thin["reason"]
    assert (thin["promoted"], thin["published"]["model_version"]) == (False, 2)
    baseline = project.run_json("status")["champion"]["baseline"]
    assert project.run_json("recommend", "--user=0")["baseline"] == baseline

    write_days(project, range(3, 8))
    grown = project.run_json("run")
    assert (grown["promoted"], grown["published"]["model_version"]) == (True, 3)
    assert grown["training"]["reranker"]
    assert grown["metrics"]["ndcg_at_10"] > 0.95
    assert grown["retrieval"]["ndcg_at_10"] > grown["baselines"]["trending"]["ndcg_at_10"]
    published = project.read_recommendations(day_index=7).query("user_id == '0'")
    assert published.item_id.iloc[0] == SEQUENCES[0][8]

    with project.start_server() as client:
        stored = post_recommend(client, user_id="0", k=50)
        assert (get_item_ids(stored), stored["baseline"]) == (list(published.item_id), None)
        for types in (["click", "purchase"], ["purchase", "click"]):
            history = [
                {"item_id": "00001", "type": types[0]},
                {"item_id": "00002", "type": types[1]},
            ]
            ranked = get_item_ids(post_recommend(client, history=history, k=120))
            clicked, bought = ("00001", "00002") if types[0] == "click" else ("00002", "00001")
            assert ranked.index(clicked) < ranked.index(bought)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ("items: {id: sku}", "give items.path"),
        ("items: {path: items.csv, text: title}", "give items.id"),
        ("split: {kind: leave_one_out}", "target_types needs split.kind: daily"),
    ],
)
def test_an_incomplete_config_names_the_missing_key(tmp_path, sections, message):
    events = "events: {path: log.csv, user: u, item: i, time: t, type: k, target_types: buy}"
    (tmp_path / "cobra.yaml").write_text(f"name: shop\n{events}\n{sections}")
    with pytest.raises(JobError, match=message):
        run_cli("status", tmp_path / "cobra.yaml")
