import json
import shutil
from pathlib import Path

import pytest

import cobra_jobs
from cobra_model import serialization
from feature_store.storage import journal
from formats.contents import HISTORY, read_contents
from support.project import Project
from support.synthetic_data import format_day, generate_sequences

LATEST_VERSION = max(serialization.FORMAT_VERSION, journal.FORMAT_VERSION)


def unpack_fixture(version, directory):
    shutil.unpack_archive(Path(__file__).with_name(f"version-{version}.zip"), directory)
    return Project(directory)


@pytest.mark.parametrize("version", range(1, LATEST_VERSION + 1))
def test_a_workspace_of_each_version_opens_whole_and_answers_as_it_did(version, tmp_path):
    unpack_fixture(version, tmp_path)
    assert read_contents(tmp_path) == json.loads((tmp_path / "contents.json").read_text())


@pytest.mark.parametrize("version", range(1, LATEST_VERSION))
def test_a_workspace_of_each_earlier_version_takes_the_next_day(version, tmp_path, spark):
    """It was written at another path, its MLflow database is gone, and so are its oldest files."""
    project = unpack_fixture(version, tmp_path)
    before = project.run_json("status")
    for day_index in range(4):
        project.get_log(day_index).unlink(missing_ok=True)
    rows = [
        f"u{user},{items[8]},{format_day(8)} 10:00:00"
        for user, items in enumerate(generate_sequences(150, 9))
    ]
    project.get_log(8).write_text("\n".join(["user,item,time", *rows]))

    summary = project.run_json("run")
    assert (summary["model_version"], summary["published"]["model_version"]) == (2, 1)
    after = project.run_json("status")
    assert after["days"] == [*before["days"], format_day(8)]
    assert (after["champion"], after["changes"]) == (before["champion"], before["changes"])
    assert summary["rows"]["kept"] == 149 * 9
    assert "u9" not in set(project.read_recommendations().user_id)  # who was erased

    champion = cobra_jobs.load("models:/shop@champion")
    expected = json.loads((tmp_path / "contents.json").read_text())["mlflow"]
    assert champion.recommend([HISTORY], 3)["item_id"].to_pylist() == expected
