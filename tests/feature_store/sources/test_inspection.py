import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from feature_store.errors import DataError, SetupError
from feature_store.settings import Source
from feature_store.sources.decoding import MAX_LINE_LENGTH
from feature_store.sources.files import find_files
from feature_store.sources.inspection import inspect_file
from feature_store.sources.sampling import read_sample

REQUIRED_COLUMNS = ["user", "item", "time"]
CSV_BYTES = b"user,item,time\ncarol,mug,2024-03-01\n"


def write_source(directory, name, content):
    (directory / name).write_bytes(content)
    source = Source(path=str(directory / name))
    [file] = find_files(source, "events")
    return file, source


def build_parquet(*column_names):
    buffer = io.BytesIO()
    pq.write_table(pa.table([[1]] * len(column_names), column_names), buffer)
    return buffer.getvalue()


BAD_FILES = {
    "encoding.csv": (CSV_BYTES + b"carol\xe9,2,3", "not UTF-8"),
    "quote.csv": (CSV_BYTES + b'carol,2,"3\n4,5,6', "quote is opened and never closed"),
    "long.jsonl": (b"carol" * MAX_LINE_LENGTH, "longer than the limit"),
    "truncated.csv.gz": (gzip.compress(CSV_BYTES * 9000)[:-40], "damaged or truncated"),
    "plain.csv.gz": (b"carol,mug,2024-03-01", "damaged or truncated"),
    "text.parquet": (CSV_BYTES, "damaged, or is not in the format"),
    "renamed.csv": (b"customer,item,time\ncarol,2,3", "no column 'user'.*customer, item, time"),
    "repeated.csv": (b"user,item,time,User\ncarol,2,3,4", "more than one column 'user'"),
    "headerless.csv": (b"carol,mug,2024-03-01 10:00:00 UTC", "has no header"),
    "words.csv": (b"carol,mug,yesterday", "no column 'user'"),
    "keyword.csv": (b"carol,item,yesterday", "no column 'user'"),
    "keywords.csv": (b"carol,item,time,2024-03-01", "no column 'user'"),
    "headerless.parquet": (build_parquet("carol", "mug", "yesterday"), "no column 'user'"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_error_names_the_file_and_the_cause_but_no_value(tmp_path, name):
    content, cause = BAD_FILES[name]
    with pytest.raises(DataError, match=cause) as raised:
        inspect_file(*write_source(tmp_path, name, content), REQUIRED_COLUMNS)
    assert name in str(raised.value)
    assert "carol" not in str(raised.value)


def test_row_that_may_be_data_is_shown_in_a_note(tmp_path):
    with pytest.raises(DataError) as raised:
        inspect_file(*write_source(tmp_path, "log.csv", b"who,what,when"), REQUIRED_COLUMNS)
    assert "who, what, when" in raised.value.__notes__[0]


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.jsonl", "log.parquet"])
def test_storage_fault_is_not_a_data_error(tmp_path, name):
    file, source = write_source(tmp_path, name, b"")
    (tmp_path / name).unlink()
    with pytest.raises(SetupError, match="The storage failed"):
        inspect_file(file, source, REQUIRED_COLUMNS)


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("user,item,time\ncarol,1|2|3|4,3\n", ","),
        ("user;item;time\r\ncarol;1,5;3\r\n", ";"),
        ("Orders, March\n\nuser\titem\ttime\ncarol\ta,b,c,d\t3\n", "\t"),
        ("Orders||\nuser|item|time\ncarol|2|3\n", "|"),
        ('user,item,time\ncarol,"two\nlines; more; more",3\n', ","),
    ],
)
def test_sampling_and_reading_detect_the_same_dialect(tmp_path, text, delimiter):
    file, source = write_source(tmp_path, "log.csv", text.encode())
    dialect = inspect_file(file, source, REQUIRED_COLUMNS)
    sample = read_sample(file, source)
    assert dialect.delimiter == sample.delimiter == delimiter
    assert list(dialect.column_names) == list(sample.values_by_column) == REQUIRED_COLUMNS
    assert sample.values_by_column["user"] == ["carol"]
