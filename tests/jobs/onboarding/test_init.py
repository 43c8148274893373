import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError
from cobra_jobs.onboarding.init import InitOptions, write_config

ITEMS_CSV = "SKU,Product Name,Image,Price\n007,Mug,https://shop.example/a.png,3\n"


@pytest.fixture
def init_config(tmp_path):
    """Run `init` on the log at a path, and load the config that it writes."""
    (tmp_path / "items.csv").write_text(ITEMS_CSV)

    def run_init(events_path, **options):
        config_path = write_config(
            tmp_path / "My Shop",
            str(events_path),
            str(tmp_path / "items.csv"),
            InitOptions(**options),
        )
        return load_config(config_path)

    return run_init


def test_spreadsheet_export_needs_no_flags(init_config, tmp_path):
    log_path = tmp_path / "log.csv"
    log_path.write_bytes(
        "\ufeffOrders;;;\r\n\r\nOrder Date;Customer ID;sku;Qty\r\n"
        "03/04/2011 9:05;carol;007;2,5\r\n25/04/2011 10:00;dave;007;1\r\n".encode()
    )

    config = init_config(log_path)

    assert config.name == "My-Shop"
    assert config.events.path == str(log_path)
    assert config.events.required_columns == ["Customer ID", "sku", "Order Date"]
    assert config.events.time_format == "d/M/yyyy H:mm"
    assert config.items.required_columns == ["SKU", "Product Name"]
    assert "carol" not in (tmp_path / "My Shop" / "cobra.yaml").read_text()


def test_existing_config_is_not_overwritten(init_config, tmp_path):
    (tmp_path / "log.csv").write_text("user,sku,time\n1,2,3")
    assert init_config(tmp_path / "log.csv", leave_one_out=True).split.kind == "leave_one_out"
    with pytest.raises(JobError, match="exists"):
        init_config(tmp_path / "log.csv")


@pytest.mark.parametrize("file_format", ["json", "python", "parquet", "delta"])
def test_more_specific_column_name_takes_precedence(init_config, tmp_path, file_format):
    record = {"asin": "1", "parent_asin": "2", "user_id": "u", "timestamp": 5, "reviewTime": "x"}
    table = pa.Table.from_pylist([record])
    log_directory = tmp_path / "log"
    log_directory.mkdir()
    match file_format:
        case "json":
            (log_directory / "log.jsonl").write_text(repr(record).replace("'", '"'))
        case "python":
            (log_directory / "log.json.gz").write_bytes(gzip.compress(repr(record).encode()))
        case "parquet":
            pq.write_table(table, log_directory / "log.parquet")
        case "delta":
            write_deltalake(log_directory, table)

    events = init_config(log_directory).events

    assert events.required_columns == ["user_id", "parent_asin", "timestamp"]
    assert events.time_format is None


@pytest.mark.parametrize(
    ("log_text", "message", "options"),
    [
        (
            "user,sku,date\n1,2,03/04/2011",
            "'d/M/yyyy' or .*'M/d/yyyy'",
            {"time_format": "d/M/yyyy"},
        ),
        ("user,sku,date\n1,2,Q3 2011", "Cannot read times", {"time_format": "QQQ yyyy"}),
        ("user,sku,date,n\n1,2,45352.5,3", "spreadsheet counts days", {"time": "n"}),
        ("who,sku,time\n1,2,3", "Give --user", {"user": "who"}),
        ("user_id,client_id,sku,time\n1,1,2,3", "user_id or client_id", {"user": "client_id"}),
        ("007,u1,1005177600", "no header.*--columns", {"columns": ["item", "user", "time"]}),
        ("user,sku,time\nRenée,2,3", "--encoding", {"encoding": "cp1252"}),
    ],
)
def test_ambiguity_names_the_flag_that_resolves_it(
    init_config, tmp_path, log_text, message, options
):
    log_path = tmp_path / "log.csv"
    log_path.write_bytes(log_text.encode("cp1252"))
    with pytest.raises(JobError, match=message):
        init_config(log_path)

    events = init_config(log_path, **options).events

    assert {name: getattr(events, name) for name in options} == options
