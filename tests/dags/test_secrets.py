"""Credentials in a config reach no alert, callback, task log or Airflow table."""

import os

import pytest

from dags.project_files import update_config, write_executable
from support.synthetic_data import format_day

SECRETS = {
    "session_token": "FwoGZXIvYXdzEBEaDH7x",
    "storage_key": "Eby8vdM02xNOcqFlqUwJ",
    "unlabelled": "q7Lm2Vx9Zr4Tb8Kd1Hs6",
    "private_key_line": "MIIEvQIBADANBgkqhkiG",
    "short_password": "hunt3r2",
    "jdbc_password": "jdbc-pa55w0rd",
    "mirror_password": "m1rr0r-pa55",
    "mlflow_password": "mlfl0w-pa55",
    "webhook_token": "T0SECRETB0HOOK9x",
}
# Stands in for `spark-submit` or the interpreter, and prints all that it was given.
PRINT_INPUTS = """
import os, pathlib, sys, yaml

print(*sys.argv)
print(os.environ.get("DEFAULT_ARTIFACT_REPOSITORY"))
config = yaml.safe_load(pathlib.Path(os.environ["TEST_CONFIG"]).read_text())
print("Error: The storage service rejected these settings:")
for value in [*config["spark"]["conf"].values(), config["spark"]["repository"]]:
    for line in value.splitlines():
        print(" ", line)
print(" ", config["mlflow"]["tracking_uri"], config["alerts"]["webhook"])
print("Sample rows:")
print("  alice,00017")
sys.exit(1)
"""


@pytest.fixture(autouse=True)
def add_secrets_to_config(config_path, http_server):
    address = http_server.address
    conf = {
        "spark.hadoop.fs.s3a.session.token": SECRETS["session_token"],
        "spark.hadoop.fs.azure.account.key.shop": SECRETS["storage_key"],
        "spark.ssl.keyPassword": SECRETS["short_password"],
        "spark.shop.signing": SECRETS["unlabelled"],
        "spark.hadoop.fs.gs.auth.private.key": f"BEGIN KEY\n{SECRETS['private_key_line']}\nEND KEY",
        "spark.shop.url": f"jdbc:postgresql://shop:{SECRETS['jdbc_password']}@{address}/shop",
    }
    update_config(
        config_path,
        spark={"conf": conf, "repository": f"http://shop:{SECRETS['mirror_password']}@{address}/"},
        mlflow={"tracking_uri": f"http://shop:{SECRETS['mlflow_password']}@{address}"},
        alerts={"webhook": f"http://{address}/hooks/{SECRETS['webhook_token']}"},
    )


def install_spark_submit_stub(airflow, config_path, tmp_path):
    update_config(config_path, spark={"connection": "cluster"})
    stub = write_executable(tmp_path / "bin" / "spark-submit", PRINT_INPUTS)
    airflow.environment["PATH"] = os.pathsep.join([str(stub.parent), airflow.environment["PATH"]])


def assert_failure_was_reported_without_secrets(airflow, alerts):
    [alert] = alerts
    exceptions = airflow.read_exceptions()
    for report in (alert, exceptions):
        assert "The storage service rejected these settings" in report
        assert "alice" not in report
        assert "Cannot execute" not in report  # The provider's message.
    for name, secret in SECRETS.items():
        assert secret not in alert, name
        assert airflow.find_files_containing(secret) == [], name


def test_provider_failure_leaks_no_secret(airflow, config_path, alerts, tmp_path):
    install_spark_submit_stub(airflow, config_path, tmp_path)
    result = airflow.run_dag(only_task_id="ingest", day=format_day(6))
    assert result.attempt_counts["ingest"] == 3
    assert_failure_was_reported_without_secrets(airflow, alerts)


@pytest.mark.slow
def test_command_failure_leaks_no_secret(airflow, alerts, tmp_path):
    airflow.environment["TEST_PYTHON"] = str(write_executable(tmp_path / "python", PRINT_INPUTS))
    result = airflow.run_dag(only_task_id="ingest", day=format_day(6))
    assert result.attempt_counts["ingest"] == 3
    assert_failure_was_reported_without_secrets(airflow, alerts)


@pytest.mark.slow
def test_scheduler_stores_no_secret(airflow, config_path, alerts, tmp_path):
    install_spark_submit_stub(airflow, config_path, tmp_path)
    airflow.environment["TEST_PYTHON"] = str(write_executable(tmp_path / "python", ""))
    with airflow.start_services(worker_count=1) as api:
        run_id = api.unpause_dag()
        api.wait_for_runs("scheduled", timeout=600)
        task = api.request("GET", f"/dags/cobra_shop/dagRuns/{run_id}/taskInstances/ingest")
    assert task["state"] == "failed"
    assert task["rendered_fields"]["application_args"][0] == "ingest"
    task_logs = list(airflow.home.glob("logs/*/*/task_id=ingest/*.log"))
    assert len(task_logs) == 3
    assert all("rejected these settings" in path.read_text() for path in task_logs)
    assert_failure_was_reported_without_secrets(airflow, alerts)


@pytest.mark.slow
def test_failed_webhook_request_leaks_no_secret(airflow, config_path, http_server, tmp_path):
    # urllib rejects a path with a space, and quotes the path in its message.
    token = SECRETS["webhook_token"]
    update_config(config_path, alerts={"webhook": f"http://{http_server.address}/a b/{token}"})
    interpreter = write_executable(tmp_path / "python", "raise SystemExit(65)")
    airflow.environment["TEST_PYTHON"] = str(interpreter)
    airflow.run_dag(only_task_id="ingest", day=format_day(6))
    assert airflow.find_files_containing("The request to alerts.webhook failed: InvalidURL")
    assert airflow.find_files_containing(token) == []
