import datetime as dt
import subprocess
import sys

import pytest
from pydantic import ValidationError

from feature_store.settings import EventSource, ItemSource, SplitSettings

EVENT_COLUMNS = {"path": "log.csv", "user": "user", "item": "item", "time": "time"}


def test_values_whose_hashes_are_stored_are_stable():
    source = ItemSource(
        path="items.csv",
        id="id",
        text=["title", "brand"],
        attributes="colour",
        launched="since",
        available="stock",
    )
    assert source.required_columns == ["id", "title", "brand", "colour", "stock", "since"]
    assert SplitSettings().model_dump_json() == (
        '{"kind":"daily","window_days":60,"history_days":120,"core":5,"test_users":100000,"ties":"item_id"}'
    )


def test_closed_days_are_weekdays_or_dates():
    source = EventSource(**EVENT_COLUMNS, closed=["Sat", "2024-12-25"])
    closed_days = [day for day in range(20, 27) if source.is_closed(dt.date(2024, 12, day))]
    assert closed_days == [21, 25]
    with pytest.raises(ValidationError, match="'someday' is invalid"):
        EventSource(**EVENT_COLUMNS, closed="someday")


def test_modules_for_dags_and_servers_import_no_spark():
    modules = [
        "errors",
        "ids",
        "settings",
        "summaries",
        "sources.files",
        "sources.inspection",
        "sources.sampling",
        "storage.arrow_tables",
        "storage.journal",
        "storage.spark_conf",
    ]
    imports = ", ".join(f"feature_store.{module}" for module in modules)
    script = f"import sys, {imports}; print('pyspark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
