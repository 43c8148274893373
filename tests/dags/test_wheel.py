"""Airflow loads and runs the DAGs from a wheel that is installed outside the checkout."""

import itertools
import json
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from cobra_jobs.pipeline.stages import STAGE_NAMES
from dags.airflow_instance import build_airflow_environment
from infra.processes import run_process
from support.commands import get_executed_stages, run_cli
from support.synthetic_data import format_day

CHECKOUT = Path(__file__).parents[2]
DESCRIBE_DAGS = """
import json, sys
from airflow.sdk import DAG
from cobra_dags import from_environment

def describe_task(task):
    return {
        "has_doc": bool(task.doc_md),
        "has_timeout": bool(task.execution_timeout),
        "has_callback": bool(task.on_failure_callback),
        "retries": task.retries,
        "mode": getattr(task, "mode", None),
        "links": [link.name for link in task.operator_extra_links],
        "downstream": sorted(task.downstream_task_ids),
    }

def describe_dag(dag):
    tasks = {task.task_id: describe_task(task) for task in dag.tasks}
    return {"doc": dag.doc_md, "catchup": dag.catchup, "params": list(dag.params), "tasks": tasks}

dags = [value for value in vars(from_environment).values() if isinstance(value, DAG)]
descriptions = {dag.dag_id: describe_dag(dag) for dag in dags}
print(json.dumps({"dags": descriptions, "modules": list(sys.modules)}))
"""


@pytest.fixture(scope="session")
def wheel_environment(tmp_path_factory):
    """A virtual environment with the wheel, which takes its dependencies from the current one."""
    directory = tmp_path_factory.mktemp("wheel")
    environment = directory / "venv"
    uv = find_uv_bin()
    run_process(uv, "build", "--wheel", "--python", sys.executable, "-o", directory, CHECKOUT)
    run_process(sys.executable, "-m", "venv", "--without-pip", environment)
    [wheel] = directory.glob("*.whl")
    run_process(uv, "pip", "install", "--no-deps", "--python", environment, wheel)
    (get_site_packages(environment) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return environment


def get_site_packages(environment):
    [site_packages] = environment.glob("lib/*/site-packages")
    return site_packages


def test_wheel_contains_only_the_four_packages(wheel_environment):
    directories = [path for path in get_site_packages(wheel_environment).iterdir() if path.is_dir()]
    packages = {path.name for path in directories if path.suffix != ".dist-info"}
    assert packages - {"__pycache__"} == {
        "cobra_dags",
        "cobra_jobs",
        "cobra_model",
        "feature_store",
    }


def test_dags_follow_the_policy_and_import_no_heavy_library(
    wheel_environment, config_path, tmp_path
):
    environment = build_airflow_environment(tmp_path) | {"COBRA_CONFIGS": str(config_path)}
    python = wheel_environment / "bin" / "python"
    output = run_process(python, "-c", DESCRIBE_DAGS, env=environment, cwd=tmp_path)
    description = json.loads(output.splitlines()[-1])
    dags = description["dags"]

    assert {"torch", "pyspark", "mlflow"}.isdisjoint(description["modules"])
    assert {dag_id: dag["params"] for dag_id, dag in dags.items()} == {
        "cobra_shop": ["day"],
        "cobra_shop_maintenance": [],
        "cobra_shop_champion": ["action", "version", "why"],
    }
    for dag in dags.values():
        assert dag["doc"]
        assert not dag["catchup"]
        for task in dag["tasks"].values():
            assert task["has_doc"]
            assert task["has_timeout"]
            assert task["has_callback"]
    assert dags["cobra_shop_maintenance"]["tasks"].keys() == {"freshness", "tidy"}
    assert dags["cobra_shop_champion"]["tasks"]["change"]["retries"] == 0

    tasks = dags["cobra_shop"]["tasks"]
    assert tasks["ready"]["mode"] == "reschedule"
    linked_tasks = [task_id for task_id, task in tasks.items() if task["links"] == ["MLflow run"]]
    assert linked_tasks == ["evaluate", "promote", "publish"]
    expected = {first: [second] for first, second in itertools.pairwise(["ready", *STAGE_NAMES])}
    expected |= {"promote": ["publish", "republish"], "publish": [], "republish": []}
    assert {task_id: task["downstream"] for task_id, task in tasks.items()} == expected


def test_airflow_runs_the_day_that_has_ended(wheel_environment, airflow, config_path, spark):
    """The Spark stages before `embed` are reused here. The slow backfill tests execute them."""
    dags_folder = get_site_packages(wheel_environment) / "cobra_dags"
    environment = airflow.environment | {
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder),
        "COBRA_CONFIGS": str(config_path),
    }
    options = {"env": environment, "cwd": config_path.parent}
    test_day = format_day(6)
    next_midnight = format_day(7)
    run_cli("filter", config_path, "--date", test_day)

    python = wheel_environment / "bin" / "python"
    run_process(python, "-m", "airflow", "dags", "test", "cobra_shop", next_midnight, **options)

    cobra = wheel_environment / "bin" / "cobra"
    output = run_process(cobra, "run", "cobra.yaml", "--date", test_day, "--json", **options)
    summary = json.loads(output)
    assert get_executed_stages(summary) == []
    assert summary["promoted"]
    assert summary["published"]["day"] == test_day
