"""The daily DAG on days that produce no model."""

import pytest

from dags.project_files import update_config
from support.synthetic_data import format_day

pytestmark = pytest.mark.slow


def test_closed_day_is_skipped_without_an_alert(airflow, config_path, alerts):
    update_config(config_path, events={"closed": ["2024-12-25"]})
    result = airflow.run_dag(day="2024-12-25")
    assert set(result.states.values()) == {"skipped"}
    assert alerts == []


@pytest.mark.usefixtures("champion_workspace")
def test_missing_day_alerts_without_a_retry_and_the_champion_republishes(airflow, alerts):
    missing_day = format_day(8)
    result = airflow.run_dag(day=missing_day)
    assert result.states["check"] == "failed"
    assert result.attempt_counts["check"] == 1
    assert result.states["train"] == "upstream_failed"
    assert result.states["republish"] == "success"
    [alert] = alerts
    assert "cobra_shop.check failed" in alert
    assert f"no events on {missing_day}" in alert
