import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from feature_store.checks.custom import run_custom_expectations
from feature_store.errors import DataError, SetupError

NOT_NULL = {"type": "expect_column_values_to_not_be_null", "column": "user"}


@pytest.fixture
def events(spark, tmp_path):
    table = pa.table({"user": ["carol", "dave"], "price": ["10", "-1"]})
    pq.write_table(table, tmp_path / "events.parquet")
    return spark.read.parquet(str(tmp_path / "events.parquet"))


def test_unmet_expectations_are_described_without_values(events):
    expectations = [
        NOT_NULL,
        {"type": "expect_column_values_to_be_between", "column": "price", "min_value": 0},
        {
            "type": "expect_column_distinct_values_to_be_in_set",
            "column": "user",
            "value_set": ["a"],
        },
    ]
    price_message, user_message = run_custom_expectations(events, expectations, "events")
    assert price_message == (
        "expect_column_values_to_be_between: expected column price, min_value 0; "
        "1 of 2 rows violate it. See checks.events."
    )
    assert "carol" not in user_message


@pytest.mark.parametrize(
    "expectation",
    [
        {"type": "expect_nothing"},
        NOT_NULL | {"colour": "red"},
        NOT_NULL | {"column": "customer"},
        {"type": "expect_column_values_to_be_in_set", "column": "user", "value_set": [1]},
        {"type": "expect_column_values_to_match_regex", "column": "user", "regex": "("},
    ],
)
def test_wrong_type_column_or_argument_is_a_data_error(events, expectation):
    with pytest.raises(DataError, match=r"checks\.events") as raised:
        run_custom_expectations(events, [expectation], "events")
    assert "carol" not in str(raised.value)


def test_storage_fault_is_a_setup_error(events, tmp_path):
    (tmp_path / "events.parquet").unlink()
    with pytest.raises(SetupError, match="FAILED_READ_FILE"):
        run_custom_expectations(events, [NOT_NULL], "events")
