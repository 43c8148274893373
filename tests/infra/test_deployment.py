"""A day's run on the compose file's services gives the result of a local run."""

import json
import shutil
from contextlib import closing

import httpx
import pandas as pd
import pytest
import s3fs
import yaml

from cobra_jobs.pipeline.stages import STAGES
from infra.airflow_api import AirflowApi
from infra.deployment import POSTGRES_BIN_DIRECTORY, Deployment
from infra.processes import get_listening_addresses, run_process
from support.commands import build_command, get_executed_stages, wait_until
from support.synthetic_data import format_day, write_project

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not POSTGRES_BIN_DIRECTORY, reason="PostgreSQL is not installed"),
    pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's weed is not on PATH"),
]

TEST_DAY = format_day(7)
RUN_TIMEOUT_SECONDS = 2400


def write_deployed_config(deployment, local_config_path):
    config = deployment.load_localized_yaml("cobra.yaml")
    config["spark"]["conf"] = {"spark.executor.memory": "1g", "spark.sql.shuffle.partitions": 3}
    config["model"] = yaml.safe_load(local_config_path.read_text())["model"]
    deployment.config_path.write_text(yaml.safe_dump(config))


def run_deployed_cli(deployment, command, *arguments):
    return run_process(
        *build_command(command, deployment.config_path, *arguments),
        env=deployment.build_environment("scheduler"),
    )


def run_day_in_airflow(deployment):
    """Return the task states once the run has finished or any attempt has failed."""
    airflow_home = deployment.directory / "airflow"
    with closing(AirflowApi(deployment.ports["api-server"], airflow_home)) as api:
        api.fail_run(api.unpause_dag())
        run_id = api.trigger_run(TEST_DAY)

        def has_run_ended():
            states = set(api.get_task_states(run_id).values())
            return states <= {"success", "skipped"} or states & {"up_for_retry", "failed"}

        wait_until(has_run_ended, RUN_TIMEOUT_SECONDS, interval=5)
        return api.get_task_states(run_id)


def read_published_items(summary, filesystem=None):
    path = summary["published"]["table"].removeprefix("s3://")
    table = pd.read_parquet(path, filesystem=filesystem)
    return list(table.sort_values(["user_id", "rank"])["item_id"])


def test_deployed_run_equals_local_run(tmp_path):
    local_config_path = write_project(tmp_path / "local")
    local_summary = json.loads(run_process(*build_command("run", local_config_path, "--json")))

    with Deployment(tmp_path) as deployment:
        write_deployed_config(deployment, local_config_path)
        deployment.start_all_services()

        endpoint = deployment.build_environment("scheduler")["AWS_ENDPOINT_URL"]
        assert httpx.get(f"{endpoint}/cobra", trust_env=False).status_code == 403
        store = s3fs.S3FileSystem(
            endpoint_url=endpoint,
            key="cobra",
            secret=deployment.variables["STORE_SECRET"],
            use_listings_cache=False,
        )
        store.put(str(local_config_path.with_name("logs")), "cobra/logs", recursive=True)
        store.put(str(local_config_path.with_name("items.csv")), "cobra/items.csv")

        task_states = run_day_in_airflow(deployment)
        republish_state = task_states.pop("republish")
        assert set(task_states.values()) == {"success"}, task_states
        assert republish_state == "skipped"

        summary = json.loads(run_deployed_cli(deployment, "run", "--date", TEST_DAY, "--json"))
        assert get_executed_stages(summary) == []
        assert summary["promoted"]
        assert summary["counts"] == local_summary["counts"]
        assert summary["metrics"] == pytest.approx(local_summary["metrics"])
        expected_items = read_published_items(local_summary)
        assert read_published_items(summary, store) == expected_items

        spark_stage_count = len([stage for stage in STAGES if stage.uses_spark])
        applications = sorted(tmp_path.glob("spark/app-*"))[-spark_stage_count:]
        executor_counts = [len(list(directory.glob("*/stderr"))) for directory in applications]
        assert executor_counts == [2] * spark_stage_count

        response = json.loads(run_deployed_cli(deployment, "recommend", "--user=u0", "--json"))
        assert [item["item_id"] for item in response["items"]] == expected_items[:10]
        run_deployed_cli(deployment, "erase", "--user=u1")
        run_deployed_cli(deployment, "tidy", "--set=retention.days=0")

        for process in deployment.processes:
            if process.poll() is None:
                assert get_listening_addresses(process) <= {"127.0.0.1", "::1"}
