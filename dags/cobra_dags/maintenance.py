"""The maintenance DAG: retention and the freshness check."""

from airflow.sdk import DAG

from cobra_dags.operators import CobraOperator
from cobra_dags.project import Project

DAG_DOC = "Maintains the workspace at noon, when the daily run is expected to have finished."


def build_maintenance_dag(project: Project) -> DAG:
    """Build `cobra_<name>_maintenance`.

    It is separate from the daily DAG so that it still alerts when that one is paused or stuck.

    Args:
        project: The config and its task environment.

    Returns:
        A DAG with the independent tasks `freshness` and `tidy`.
    """
    dag = project.create_dag(
        suffix="_maintenance", doc_md=DAG_DOC, schedule="0 12 * * *", max_active_runs=1
    )
    with dag:
        CobraOperator(
            task_id="freshness",
            doc_md="Fails if the champion or its published recommendations are too old.",
            **project.build_operator_options("freshness"),
        )
        CobraOperator(
            task_id="tidy",
            doc_md="Deletes data that is past its retention period, and compacts tables.",
            **project.build_operator_options("tidy"),
        )
    return dag
