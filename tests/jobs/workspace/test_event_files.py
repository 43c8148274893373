"""Which retained rows a new delivery replaces. Days are numbers, and times are hours."""

import pytest

from cobra_jobs.workspace.event_files import DayRows, EventFile, remove_replaced_days

WHOLE_DAY = (100, 0, 23)  # the row count, the first time and the last time


def build_file(path, days):
    rows = {
        str(day): DayRows(row_count=row_count, first_time=first_time, last_time=last_time)
        for day, (row_count, first_time, last_time) in days.items()
    }
    named_day = path[0] if path[0].isdigit() else None
    return EventFile(path=path, fingerprint="", table_key=path, named_day=named_day, days=rows)


CASES = {
    "another day": (("1.csv", {1: WHOLE_DAY}), ("2.csv", {2: WHOLE_DAY}), ["1"]),
    "a corrected daily file": (("1.csv", {1: WHOLE_DAY}), ("1.csv", {1: (5, 9, 10)}), []),
    "corrected dates": (("1.csv", {9: WHOLE_DAY}), ("1.csv", {1: WHOLE_DAY}), []),
    "a renamed file": (("1.csv", {1: WHOLE_DAY}), ("1.csv.gz", {1: WHOLE_DAY}), []),
    "a truncated file": (("1.csv", {1: WHOLE_DAY}), ("1.csv", {}), ["1"]),
    "late events": (("1.csv", {1: WHOLE_DAY}), ("2.csv", {1: (3, 0, 23), 2: WHOLE_DAY}), ["1"]),
    "later hours": (("1-am.csv", {1: (50, 0, 11)}), ("1-pm.csv", {1: (50, 12, 23)}), ["1"]),
    "a growing export": (
        ("all.csv", {1: WHOLE_DAY, 2: (50, 0, 11)}),
        ("all.csv", {1: WHOLE_DAY, 2: WHOLE_DAY, 3: WHOLE_DAY}),
        [],
    ),
    "a corrected export": (
        ("all.csv", {1: WHOLE_DAY, 2: WHOLE_DAY}),
        ("all.csv", {1: (10, 5, 23), 2: WHOLE_DAY}),
        [],
    ),
    "a rolling export": (
        ("recent.csv", {1: (75, 6, 23), 2: WHOLE_DAY, 3: (25, 0, 5)}),
        ("recent.csv", {2: (75, 6, 23), 3: WHOLE_DAY, 4: (25, 0, 5)}),
        ["1", "2"],
    ),
}


@pytest.mark.parametrize(("old", "new", "expected_days"), CASES.values(), ids=CASES)
def test_a_delivery_replaces_only_the_days_that_it_covers(old, new, expected_days):
    old_file = build_file(*old)
    [retained] = remove_replaced_days([old_file], [build_file(*new)])
    assert retained.dates == expected_days
    assert sorted(retained.dates + retained.removed_days) == old_file.dates
