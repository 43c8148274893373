import pyarrow as pa
import pytest
from upath import UPath

from feature_store.settings import EventSource
from feature_store.sources.events import build_raw_events
from feature_store.sources.files import find_files
from feature_store.sources.inspection import inspect_file
from feature_store.sources.reading import read_files, translate_spark_errors


@pytest.fixture
def page_path(tmp_path):
    return UPath(tmp_path / "data_docs" / "suite.html")


@pytest.fixture
def set_spark_conf(spark):
    """Set properties of the shared session for one test."""
    original_values = {}

    def set_conf(key, value):
        original_values.setdefault(key, spark.conf.get(key))
        spark.conf.set(key, value)

    yield set_conf
    for key, value in original_values.items():
        spark.conf.set(key, value)


@pytest.fixture
def build_frame(spark):
    def build(rows, *column_names):
        return spark.createDataFrame(pa.table(list(zip(*rows, strict=True)), column_names))

    return build


@pytest.fixture
def read_source(spark):
    def read(source):
        layouts = {
            file.path: inspect_file(file, source, source.required_columns)
            for file in find_files(source, "events")
        }
        return read_files(spark, layouts, source.required_columns)

    return read


@pytest.fixture
def ingest(read_source):
    """Materialize the raw events of files with the columns `user`, `item` and `time`."""

    def ingest_path(path, excluded_items=(), **settings):
        source = EventSource(path=str(path), user="user", item="item", time="time", **settings)
        with translate_spark_errors():
            return build_raw_events(read_source(source), source, excluded_items).localCheckpoint()

    return ingest_path
