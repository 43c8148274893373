"""The DAG that changes the champion on request."""

from airflow.sdk import DAG, Param

from cobra_dags.operators import CobraOperator
from cobra_dags.project import Project

DAG_DOC = """
Rolls back, approves, pins or unpins the champion, as the commands of those names do.
The change is recorded with your name and your reason.
"""
VERSION_ARGUMENT = (
    "{% if params.version and params.action == 'rollback' %}--to={{ params.version }}"
    "{% elif params.version and params.action == 'approve' %}--version={{ params.version }}"
    "{% endif %}"
)
REASON_ARGUMENT = "--why={{ params.why }}"


def build_champion_dag(project: Project) -> DAG:
    """Build `cobra_<name>_champion`, which only runs when it is triggered.

    Args:
        project: The config and its task environment.

    Returns:
        A DAG with the params `action`, `version` and `why`, and the single task `change`.
    """
    params = {
        "action": Param("rollback", enum=["rollback", "approve", "pin", "unpin"], title="Action"),
        "version": Param(
            None,
            type=["null", "integer"],
            minimum=1,
            title="Version",
            description="Default: the previous champion, or the newest version awaiting approval.",
        ),
        "why": Param(type="string", minLength=1, maxLength=500, title="Reason"),
    }
    dag = project.create_dag(
        suffix="_champion",
        retries=0,  # A rollback is not idempotent.
        doc_md=DAG_DOC,
        schedule=None,
        params=params,
    )
    with dag:
        CobraOperator(
            task_id="change",
            doc_md=DAG_DOC,
            user="{{ dag_run.triggering_user_name or '' }}",
            **project.build_operator_options(
                "{{ params.action }}", VERSION_ARGUMENT, REASON_ARGUMENT
            ),
        )
    return dag
