import datetime as dt
import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyspark.sql import functions as F

from feature_store.errors import DataError, SetupError
from feature_store.settings import EventSource, Source
from feature_store.sources.expressions import parse_time
from feature_store.sources.files import find_files
from feature_store.sources.inspection import inspect_file
from feature_store.sources.reading import read_files, translate_spark_errors
from feature_store.sources.times import is_standard_time

MAX_LONG = "9223372036854775807"
NOON = dt.datetime(2024, 3, 1, 12)
NOON_SECONDS = 1709294400
PLAIN_CSV = f"user,item,time\n15117,00123,{NOON}\n20000000,{MAX_LONG},{NOON}\n"


def collect_events(raw_events):
    rows = raw_events.select("user_id", "item_id", F.unix_seconds("time"), "status").collect()
    return [tuple(row) for row in rows]


def test_every_form_of_a_file_gives_the_same_events(ingest, tmp_path):
    text_by_name = {
        "plain [1]+100%.csv": PLAIN_CSV,
        "floats.csv": PLAIN_CSV.replace("15117", "15117.0"),
        "windows.csv": "\ufeff" + PLAIN_CSV.replace(",", ";").replace("\n", "\r\n"),
        "mixed.csv": PLAIN_CSV.replace("\n", "\r\n", 2).replace(f"{NOON}", f'"{NOON}"'),
        "titled.tsv": "Orders of March\n\n" + PLAIN_CSV.replace(",", "\t") + "\t\t\n",
        "reordered.csv": f'Time, ITEM ,User\n{NOON_SECONDS}000,"00123",15117\n'
        f"{NOON_SECONDS},{MAX_LONG},20000000",
        "lines.jsonl": f'{{"user": 15117.0, "item": "00123", "time": {NOON_SECONDS}}}\n\n'
        f'{{"user": 20000000, "item": {MAX_LONG}, "time": "2024-03-01T13:00:00+01:00"}}',
    }
    for name, text in text_by_name.items():
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "zipped.csv.gz").write_bytes(gzip.compress(PLAIN_CSV.encode()))
    times = pa.array([NOON, NOON], pa.timestamp("ns"))
    table = pa.table({"user": [15117.0, 2e7], "item": ["00123", MAX_LONG], "time": times})
    pq.write_table(table, tmp_path / "pandas.parquet")
    paths = [str(path) for path in tmp_path.iterdir()]
    (tmp_path / "empty.csv").touch()

    raw_events = ingest(tmp_path)

    assert set(collect_events(raw_events)) == {
        ("15117", "00123", NOON_SECONDS, "kept"),
        ("20000000", MAX_LONG, NOON_SECONDS, "kept"),
    }
    rows = raw_events.collect()
    assert sorted(row.file for row in rows) == sorted(paths * 2)
    assert len({row.row_hash for row in rows}) == 2


@pytest.mark.parametrize(
    ("encoding", "text", "settings"),
    [
        ("cp1252", "user;item;time\nRenée;€5;01.03.2024 12:00", {"time_format": "d.M.yyyy H:mm"}),
        ("utf-16", f"user\titem\ttime\r\nRenée\t€5\t{NOON}\r\n", {}),
        ("utf-8", f"€5,Renée,{NOON_SECONDS}", {"columns": ["item", "user", "time"]}),
    ],
)
def test_configured_encoding_pattern_and_columns(ingest, tmp_path, encoding, text, settings):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    raw_events = ingest(tmp_path, encoding=encoding, **settings)
    assert collect_events(raw_events) == [("Renée", "€5", NOON_SECONDS, "kept")]


def test_delta_table_is_read_at_the_version_that_was_listed(spark, tmp_path):
    write_deltalake(tmp_path, pa.table({"user": [1]}))
    write_deltalake(tmp_path, pa.table({"user": [2]}), mode="overwrite")
    source = Source(path=str(tmp_path))
    [file] = find_files(source, "events")
    write_deltalake(tmp_path, pa.table({"user": [3]}), mode="append")

    rows = read_files(spark, {file.path: inspect_file(file, source, ["user"])}, ["user"])

    assert [(row.user, row.source_file) for row in rows.collect()] == [("2", file.path)]


def test_spark_parses_the_times_that_python_recognizes(build_frame, set_spark_conf):
    set_spark_conf("spark.sql.session.timeZone", "Asia/Tokyo")
    local_times = ["2024-03-01 21:00", "2024/3/1 21:00:00", "20240301210000"]
    absolute_times = ["2024-03-01T12:00:00Z", "2024-03-01 12:00:00 UTC", f"{NOON_SECONDS}000000000"]
    valid_times = local_times + absolute_times
    texts = [*valid_times, "12:30", "03/04/2011", "-5"]
    frame = build_frame([[text] for text in texts], "text")

    rows = frame.select("text", F.unix_seconds(parse_time(frame.text)).alias("seconds")).collect()

    parsed = {row.text: row.seconds for row in rows if row.seconds is not None}
    assert parsed == dict.fromkeys(valid_times, NOON_SECONDS)
    assert [text for text in texts if is_standard_time(text)] == valid_times


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": "Quantity > 0"}, r"events\.where.*Quantity.*UNRESOLVED_COLUMN"),
        ({"revenue": "user >"}, r"events\.revenue.*PARSE_SYNTAX_ERROR"),
        ({"where": "CAST(user AS INT) IS NULL"}, "CAST_INVALID_INPUT"),
        ({"where": "user RLIKE '('"}, r"events\.where"),
        ({"time_format": "bb"}, r"INVALID_DATETIME_PATTERN.*events\.time_format"),
    ],
)
def test_invalid_setting_is_a_data_error_that_quotes_no_value(ingest, tmp_path, settings, message):
    (tmp_path / "log.csv").write_text(f"user,item,time\ncarol,mug,{NOON}")
    with pytest.raises(DataError, match=message) as raised:
        ingest(tmp_path, **settings)
    assert "carol" not in str(raised.value)


def test_source_of_empty_files_is_a_data_error(ingest, tmp_path):
    (tmp_path / "log.csv").touch()
    with pytest.raises(DataError, match="is empty"):
        ingest(tmp_path)


def test_corrupt_parquet_page_is_a_data_error(ingest, tmp_path):
    path = tmp_path / "bad page.parquet"
    pq.write_table(pa.table({name: range(500) for name in ("user", "item", "time")}), path)
    with path.open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 200)
    with pytest.raises(DataError, match=r"bad page\.parquet: it is damaged"):
        ingest(path)


def test_storage_fault_during_a_spark_job_is_a_setup_error(read_source, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(PLAIN_CSV)
    rows = read_source(EventSource(path=str(path), user="user", item="item", time="time"))
    path.unlink()
    with pytest.raises(SetupError, match=r"log\.csv"), translate_spark_errors():
        rows.collect()
