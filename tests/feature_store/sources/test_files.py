import datetime as dt
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from feature_store.errors import DataError
from feature_store.settings import Source
from feature_store.sources.files import find_files


def list_files(path):
    return find_files(Source(path=str(path)), "events")


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_file_is_dated_by_its_path_below_the_root(tmp_path):
    root = tmp_path / "copy of 2020-01-01"
    day = dt.date(2024, 3, 1)
    expected_days = {
        "2024-03-01.csv": day,
        "dt=20240301/a.csv": day,
        "2024/03/01/a.csv": day,
        "all.csv": None,
        "20241301.csv": None,
        "2024-03-01_2024-03-07.csv": None,
    }
    create_files(root, expected_days)
    days = {file.path.removeprefix(f"{root}/"): file.day for file in list_files(root)}
    assert days == expected_days


@pytest.mark.parametrize("pattern", ["", "*"])
def test_hidden_files_are_skipped(tmp_path, pattern):
    create_files(tmp_path, ["a.csv", ".a.csv", "_temporary/b.csv", "day/c.csv.gz", "notes.txt"])
    paths = [file.path for file in list_files(tmp_path / pattern)]
    assert paths == [str(tmp_path / "a.csv"), str(tmp_path / "day" / "c.csv.gz")]


@pytest.mark.parametrize("pattern", ["", "missing", "missing/*.csv"])
def test_path_without_data_files_is_a_data_error(tmp_path, pattern):
    create_files(tmp_path, ["log.xlsx"])
    with pytest.raises(DataError, match=r"events\.path: there is no data file"):
        list_files(tmp_path / pattern)


def test_recreated_delta_table_has_a_new_fingerprint_at_the_same_version(tmp_path):
    path = tmp_path / "table"
    write_deltalake(path, pa.table({"user": [1]}))
    [original] = list_files(path)
    assert list_files(path) == [original]

    shutil.rmtree(path)
    write_deltalake(path, pa.table({"user": [2]}))
    [recreated] = list_files(path)

    assert original.delta_version == recreated.delta_version == 0
    assert original.fingerprint != recreated.fingerprint


def test_restored_delta_table_that_diverges_has_a_new_fingerprint(tmp_path):
    write_deltalake(tmp_path / "table", pa.table({"user": [1]}))
    shutil.copytree(tmp_path / "table", tmp_path / "restored")
    write_deltalake(tmp_path / "table", pa.table({"user": [2]}), mode="append")
    write_deltalake(tmp_path / "restored", pa.table({"user": [3]}), mode="append")
    [original] = list_files(tmp_path / "table")
    [restored] = list_files(tmp_path / "restored")
    assert original.fingerprint != restored.fingerprint
