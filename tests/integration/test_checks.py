"""Six weeks of a shop's log, with a different fault injected on each of several days."""

import datetime as dt
import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from feature_store.errors import DataError
from support.commands import run_cli
from support.project import Project

FIRST_DAY = dt.date(2024, 1, 1)
FAULTS = {
    "volume": lambda rows: rows.sample(frac=0.1, random_state=0),
    "cut_short": lambda rows: rows[rows.time.dt.hour < 12],
    "events": lambda rows: rows.assign(user=""),
    "item_ids": lambda rows: rows.rename(columns={"user": "item", "item": "user"}),
    "unknown_items": lambda rows: rows.assign(item=rows.item.mask(rows.index % 2 == 0, "SKU-1")),
    "user_flood": lambda rows: rows.assign(user=rows.user.mask(rows.index % 2 == 0, "robot")),
    "item_flood": lambda rows: rows.assign(item=rows.item.mask(rows.index % 2 == 0, "i1")),
    "rejected": lambda rows: rows.assign(item=""),
    "expect_column_values_to_be_between": lambda rows: rows.assign(price=-1),
    "time_unit": lambda rows: rows.assign(time=rows.time.astype("int64") // 10**9),
    "readable": lambda rows: rows,  # its file is truncated
}
FAULT_DAYS = {name: str(FIRST_DAY + dt.timedelta(16 + 2 * i)) for i, name in enumerate(FAULTS)}
EARLY_LOW_VOLUME_DAY = "2024-01-09"
LAST_DAY = "2024-02-11"
CONFIG = """
name: shop
events: {path: logs, user: user, item: item, time: time}
items: {path: items.csv, id: id, text: title}
checks:
  events: [{type: expect_column_values_to_be_between, column: price, min_value: 0}]
"""


def generate_valid_day(day):
    rng = np.random.default_rng(day.toordinal())
    row_count = 90 if day.weekday() == 6 else 400
    users = [f"u{index}" for index in rng.integers(200, size=row_count)]
    items = [f"i{index}" for index in rng.integers(100, size=row_count)]
    seconds = rng.integers(8 * 3600, 20 * 3600, row_count).astype("m8[s]")
    times = np.datetime64(day, "us") + seconds
    prices = rng.integers(1, 30, row_count)
    return pd.DataFrame({"user": users, "item": items, "time": times, "price": prices})


def write_items(path, item_count):
    path.write_text("id,title\n" + "".join(f"i{index},mug\n" for index in range(item_count)))


@pytest.fixture(scope="session")
def prebuilt_faults(build_once):
    def build(directory):
        project = Project(directory)
        project.logs.mkdir(parents=True)
        faults = {day: FAULTS[name] for name, day in FAULT_DAYS.items()}
        faults[EARLY_LOW_VOLUME_DAY] = FAULTS["volume"]
        for day in (FIRST_DAY + dt.timedelta(offset) for offset in range(42)):
            rows = generate_valid_day(day)
            if str(day) in faults:
                rows = faults[str(day)](rows)
            content = gzip.compress(rows.to_csv(index=False).encode())
            if str(day) == FAULT_DAYS["readable"]:
                content = content[:-300]
            (project.logs / f"{day}.csv.gz").write_bytes(content)
        write_items(project.items, 100)
        project.config.write_text(CONFIG)
        project.save_summary("check", project.run_json("check"))

    return build_once("faults", build)


@pytest.fixture
def project(prebuilt_faults, tmp_path):
    return prebuilt_faults.copy_to(tmp_path)


def test_each_fault_is_caught_by_its_check_and_blocks_no_later_day(project):
    summary = project.read_summary("check")
    failed_rules = {
        day: {reason.split(":")[0] for reason in reasons}
        for day, reasons in summary["refused_days"].items()
    }
    expected_days = FAULT_DAYS | {"time_unit": "1970-01-20"}
    assert set(failed_rules) == set(expected_days.values())
    assert [name for name, day in expected_days.items() if name not in failed_rules[day]] == []
    assert summary["date"] == LAST_DAY


def test_every_row_is_accounted_for(project):
    row_counts = project.read_summary("check")["rows"]
    assert row_counts.pop("unknown_items") > 0
    assert row_counts.pop("read") == sum(row_counts.values())


@pytest.mark.slow
def test_a_rule_only_warns_until_it_has_two_weeks_of_history(project):
    warnings = project.run_json("check", "--date", EARLY_LOW_VOLUME_DAY)["warnings"]
    assert warnings[0].startswith("volume")


def test_a_refusal_gives_the_values_and_the_remedy_and_keeps_sample_rows_apart(project):
    with pytest.raises(DataError, match=r"(?s)volume: .*expected at least.*cobra accept") as error:
        project.run_cli("check", "--date", FAULT_DAYS["volume"])
    assert " | " not in str(error.value)
    assert error.value.__notes__[0].startswith("Sample rows:\n  'u")
    with pytest.raises(DataError, match=r"(?s)no events on.*1970-01-20.*time_unit"):
        project.run_cli("check", "--date", FAULT_DAYS["time_unit"])


def test_an_accepted_day_is_kept_and_a_second_delivery_changes_nothing(project):
    first = project.read_summary("check")
    project.run_cli("accept", "--date", FAULT_DAYS["volume"], "--why", "a storm")
    project.update_config("events", path="logs")
    shutil.copy(project.logs / f"{LAST_DAY}.csv.gz", project.logs / "again.csv.gz")
    second = project.run_json("check", "--date", FAULT_DAYS["volume"])
    assert second["rows"]["kept"] == first["rows"]["kept"]
    assert set(second["refused_days"]) == set(first["refused_days"]) - {FAULT_DAYS["volume"]}
    assert project.run_json("status")["accepted_days"][FAULT_DAYS["volume"]].endswith("a storm")


def test_half_a_catalogue_stops_the_run(project):
    project.update_config("items", path="items.csv")
    write_items(project.items, 50)
    with pytest.raises(DataError, match=r"catalogue_size: .* is 0.5.*--catalogue"):
        project.run_cli("check")


@pytest.mark.parametrize(
    ("regular_count", "message"),
    [(0, r"no 5-core.*split\.core"), (4, r"too small.*4 users and 24 of the 724 events")],
    ids=["empty", "degenerate"],
)
def test_an_unusable_core_is_refused(tmp_path, spark, regular_count, message):
    rows = [f"visitor{index},i{index % 100},{index + 1}" for index in range(700)]
    rows += [f"regular{index // 6},i{index % 2},{index + 1}" for index in range(6 * regular_count)]
    (tmp_path / "log.csv").write_text("\n".join(["user,item,time", *rows]))
    write_items(tmp_path / "items.csv", 100)
    sources = ["--events", tmp_path / "log.csv", "--items", tmp_path / "items.csv"]
    run_cli("init", tmp_path, *sources, "--leave-one-out")
    with pytest.raises(DataError, match=message):
        run_cli("run", tmp_path / "cobra.yaml")
