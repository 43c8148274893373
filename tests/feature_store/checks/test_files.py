import datetime as dt

import pytest

from feature_store.checks.files import validate_files
from feature_store.errors import DataError
from feature_store.settings import CheckSettings
from feature_store.summaries import FileSummary

DAY = dt.date(2024, 3, 1)
FILE_WITH_TOTAL_ROW = FileSummary(path="total.csv", row_count=3, rejected_count=1)


@pytest.fixture
def raw_events(build_frame):
    row = ("bad.csv", "rejected", "item is empty", "carol,,2024-03-01")
    return build_frame([row], "file", "status", "reason", "source_row")


def test_damaged_file_refuses_the_day_in_its_name(raw_events, page_path):
    files = [FILE_WITH_TOTAL_ROW, FileSummary(path="bad.csv", day=DAY, error_message="Truncated.")]
    failures = validate_files(files, raw_events, CheckSettings(), True, page_path)
    assert failures == {"2024-03-01": ["readable: Truncated."]}


@pytest.mark.parametrize(("day", "daily"), [(None, True), (DAY, False)])
def test_failure_without_a_day_stops_the_run_with_samples_in_notes(
    raw_events, page_path, day, daily
):
    bad_file = FileSummary(
        path="bad.csv", day=day, row_count=10, rejected_count=2, rejection_reason="item is empty"
    )
    with pytest.raises(DataError, match=r"readable: 2 of 10 rows .*item is empty") as raised:
        validate_files(
            [FILE_WITH_TOTAL_ROW, bad_file], raw_events, CheckSettings(), daily, page_path
        )
    assert "carol" not in str(raised.value)
    assert "carol" in raised.value.__notes__[0]
