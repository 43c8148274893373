import pyarrow as pa
import pyarrow.compute as pc
from deltalake import write_deltalake
from upath import UPath

from feature_store.storage.arrow_tables import open_dataset, open_or_create_table, purge_rows


def test_purged_value_is_in_no_file_of_the_table(tmp_path):
    path = UPath(tmp_path)
    rows = pa.table({"user_id": ["carol", "dave", None]})
    write_deltalake(open_or_create_table(path, rows.schema), rows, mode="append")

    def list_files_with_user():
        files = [file for file in tmp_path.rglob("*") if file.is_file()]
        return [file for file in files if b"carol" in file.read_bytes()]

    assert list_files_with_user()
    purge_rows(path, pc.field("user_id") == "carol")
    assert not list_files_with_user()
    assert open_dataset(path).to_table()["user_id"].to_pylist() == ["dave", None]
