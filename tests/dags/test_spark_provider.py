"""Spark stages that are submitted through Airflow's Spark provider."""

import json

import pytest

from dags.project_files import update_config
from support.synthetic_data import format_day

pytestmark = pytest.mark.slow


def read_spark_properties(event_log_path):
    for line in event_log_path.read_text().splitlines():
        event = json.loads(line)
        if event["Event"] == "SparkListenerEnvironmentUpdate":
            return event["Spark Properties"]
    raise AssertionError(f"{event_log_path} has no environment event.")


def test_day_runs_with_spark_conf_and_the_cluster_defaults(airflow, config_path, tmp_path):
    event_log_directory = tmp_path / "spark-events"
    event_log_directory.mkdir()
    (tmp_path / "spark-defaults.conf").write_text(f"""
spark.eventLog.enabled true
spark.eventLog.compress false
spark.eventLog.rolling.enabled false
spark.eventLog.dir {event_log_directory}
spark.driver.memory 3g
""")
    airflow.environment["SPARK_CONF_DIR"] = str(tmp_path)
    conf = {"spark.driver.memory": "2g", "spark.shop.note": "a=b: c\\n #é\n{{ 1 + 1 }}"}
    update_config(config_path, spark={"connection": "cluster", "conf": conf})

    states = airflow.run_dag(day=format_day(6)).states

    assert states.pop("republish") == "skipped"
    assert set(states.values()) == {"success"}
    event_logs = list(event_log_directory.glob("local-*"))
    assert len(event_logs) == 6
    for event_log in event_logs:
        properties = read_spark_properties(event_log)
        assert properties["spark.master"] == "local[2]"
        assert {key: properties[key] for key in conf} == conf


def test_bad_input_is_not_retried_and_the_alert_gives_the_cause(airflow, config_path, alerts):
    update_config(config_path, events={"path": "absent/*.csv"}, spark={"connection": "cluster"})
    result = airflow.run_dag(only_task_id="ingest", day=format_day(6))
    assert result.states["ingest"] == "failed"
    assert result.attempt_counts["ingest"] == 1
    [alert] = alerts
    assert "absent/*.csv" in alert


def test_repository_replaces_maven_central(airflow, config_path, http_server, tmp_path):
    password = "m1rr0r-pa55"
    spark = {
        "connection": "cluster",
        "repository": f"http://builder:{password}@{http_server.address}/maven/",
        "conf": {"spark.jars.ivy": str(tmp_path / "empty-cache")},
    }
    update_config(config_path, spark=spark)

    result = airflow.run_dag(only_task_id="ingest", day=format_day(6))

    # The mirror has no files, so the download can only succeed from another repository.
    assert result.states["ingest"] == "failed"
    assert result.attempt_counts["ingest"] == 3
    assert any("/maven/io/delta/delta-spark" in path for path in http_server.requested_paths)
    assert airflow.find_files_containing("repo1.maven.org") == []
    assert airflow.find_files_containing(password) == []


def test_missing_spark_submit_is_explained(airflow, config_path, alerts, tmp_path):
    update_config(config_path, spark={"connection": "cluster"})
    airflow.environment["PATH"] = str(tmp_path)
    result = airflow.run_dag(only_task_id="ingest", day=format_day(6))
    assert result.states["ingest"] == "failed"
    [alert] = alerts
    assert "spark-submit is on PATH" in alert
