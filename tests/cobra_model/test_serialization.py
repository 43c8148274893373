import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow.dataset as ds
import pytest

from cobra_model.data.item_statistics import ItemStatistics
from cobra_model.errors import ModelError
from cobra_model.recommender import Recommender
from support import synthetic_data

VERSION_1_ARCHIVE = Path(__file__).parents[1] / "formats" / "version-1.zip"


@pytest.fixture
def version_1_workspace(tmp_path):
    directory = tmp_path / "version-1"
    with zipfile.ZipFile(VERSION_1_ARCHIVE) as archive:
        archive.extractall(directory)
    return directory


def test_a_version_1_model_gives_its_recorded_recommendations(version_1_workspace):
    [directory] = version_1_workspace.glob("**/index/*/test")
    expected = json.loads((version_1_workspace / "contents.json").read_text())["folder"]
    recommendations = Recommender.load(directory).recommend([["00001", "00002"]], 3)
    assert recommendations["item_id"].to_pylist() == expected


def test_a_version_1_model_gives_the_same_scores_from_a_new_snapshot(version_1_workspace, tmp_path):
    """Its trend weights are migrated, and the stored snapshot has the logits of the old ones."""
    [directory] = version_1_workspace.glob("**/index/*/test")
    [histories] = version_1_workspace.glob("**/split/*/histories")
    stored = Recommender.load(directory)
    statistics = ItemStatistics.from_sequences(ds.dataset(histories), stored.snapshot.id_map)
    all_items = np.arange(statistics.item_count)
    last_period = np.array([len(statistics.period_starts) - 1])
    features = statistics.compute_trend_features(all_items, last_period)
    logits = stored.model.network.cpu().compute_trend_logits(features).detach()
    is_equal = np.isclose(logits, stored.snapshot.trend_logits, atol=1e-5).all(axis=(0, 1))
    assert (~is_equal).sum() == 7  # The items of a user who was erased from the histories since.

    stored.save(tmp_path / "saved")
    saved = Recommender.load(tmp_path / "saved")
    assert saved.recommend([["00001"]]) == Recommender.load(directory).recommend([["00001"]])


def test_a_reloaded_model_gives_the_same_ids_and_recommendations(recommender, catalogue, tmp_path):
    recommender.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    histories = synthetic_data.generate_sequences(20, 3)
    semantic_ids = loaded.model.rqvae.assign_semantic_ids(catalogue)
    assert semantic_ids.tolist() == recommender.snapshot.semantic_ids.tolist()
    assert loaded.recommend(histories) == recommender.recommend(histories)


def test_index_vectors_are_memory_mapped_and_survive_an_overwrite(recommender, tmp_path):
    recommender.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    loaded.save(tmp_path)
    address = loaded.snapshot.index_vectors.ctypes.data
    mapped_paths = []
    for mapping in psutil.Process().memory_maps(grouped=False):
        start, stop = mapping.addr.split("-")
        if int(start, 16) <= address < int(stop, 16):
            mapped_paths.append(mapping.path)
    [mapped_path] = mapped_paths
    assert "snapshot.safetensors" in mapped_path
    assert (loaded.snapshot.index_vectors == recommender.snapshot.index_vectors).all()


def test_saved_files_follow_the_umask(recommender, tmp_path):
    previous_umask = os.umask(0o027)
    try:
        recommender.save(tmp_path)
    finally:
        os.umask(previous_umask)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o640}


def test_a_newer_format_is_refused(recommender, tmp_path):
    recommender.save(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelError, match=r"newer release.*format_version is 99"):
        Recommender.load(tmp_path)


def test_settings_errors_and_options_import_no_torch():
    script = (
        "import sys, cobra_model.errors, cobra_model.ranking.options, cobra_model.settings;"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
