"""The entry point for DAG files."""

import sys
from pathlib import Path

from airflow.sdk import DAG

from cobra_dags.alerts import FailureCallback
from cobra_dags.champion import build_champion_dag
from cobra_dags.daily import build_daily_dag
from cobra_dags.maintenance import build_maintenance_dag
from cobra_dags.project import Project
from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError


def cobra_dags(
    config: str | Path, python: str = sys.executable, on_failure: FailureCallback | None = None
) -> dict[str, DAG]:
    """Build the daily, maintenance and champion DAGs of a config.

    Args:
        config: The config's path, which must be valid on every worker.
        python: The interpreter that runs the tasks. Its environment needs the `pipeline` extra.
        on_failure: An Airflow callback or notifier, called in addition to `alerts.webhook` when a
            task has failed and will not be retried.

    Returns:
        The DAGs by id, to be added to a DAG file's `globals()`.

    Raises:
        JobError: The config is invalid, or its `split.kind` is not `daily`.

    Example:
        >>> globals().update(cobra_dags("/etc/cobra/shop.yaml"))
    """
    config_path = Path(config).absolute()
    project = Project(config_path, load_config(config_path), python, on_failure)
    if not project.config.is_daily:
        raise JobError(
            f"The DAGs need split.kind: daily, but {config_path} has {project.config.split.kind}."
        )
    dags = [build_daily_dag(project), build_maintenance_dag(project), build_champion_dag(project)]
    return {dag.dag_id: dag for dag in dags}
