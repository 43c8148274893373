"""The daily DAG: one task for each pipeline stage."""

import datetime as dt

from airflow.sdk import DAG, BaseOperator, CronDataIntervalTimetable, Param, chain

from cobra_dags.links import MlflowRunLink
from cobra_dags.operators import CobraOperator
from cobra_dags.project import Project
from cobra_dags.sensors import ReadySensor
from cobra_jobs.pipeline.stages import STAGE_NAMES, STAGES, Stage

DAG_DOC = """
Retrains, evaluates, promotes and publishes the recommender for the day that has just ended.
Each task runs `cobra <task>`. A manual run takes the test day as its `day` parameter. A
backfill's dates are test days, and they run one at a time.
"""
READY_DOC = """
Waits for the day's logs until its deadline, and skips a closed day. In a backfill, it first
waits until no earlier day is running.
"""
REPUBLISH_DOC = """
If the day produced no model, publishes the champion's recommendations from the latest valid data.
"""

# A manual run may have no data interval. `cobra` then defaults to the last finished day.
DATE_ARGUMENT = (
    "{% if params.day %}--date={{ params.day }}"
    "{% elif data_interval_start is defined and data_interval_start %}"
    "--date={{ data_interval_start.astimezone(dag.timezone).date() }}{% endif %}"
)
PLAN_ARGUMENT = "--plan={{ dag.dag_id }}/{{ run_id }}"

MAX_ACTIVE_RUNS = 3  # A day that is waiting for its logs must not block later days.
POKE_INTERVAL = dt.timedelta(minutes=5)
# `cobra ready` enforces the deadline. A manual run can start two days before its day has ended.
SENSOR_TIMEOUT_MARGIN = dt.timedelta(hours=48)
STAGES_WITH_MLFLOW_RUN = STAGE_NAMES[STAGE_NAMES.index("evaluate") :]


def build_daily_dag(project: Project) -> DAG:
    """Build `cobra_<name>`, which runs at midnight in the config's time zone.

    Args:
        project: The config and its task environment.

    Returns:
        A DAG of `ready`, then the stages in order, and `republish` for a day that fails.
    """
    dag = project.create_dag(
        doc_md=DAG_DOC,
        # With a plain cron string, the run's date would be the day that is beginning.
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone=project.config.time_zone),
        max_active_runs=MAX_ACTIVE_RUNS,
        params={"day": Param(None, type=["null", "string"], format="date", title="Test day")},
    )
    with dag:
        ready_task = _build_ready_task(project)
        stage_tasks = {stage.name: _build_stage_task(project, stage) for stage in STAGES}
        republish_task = CobraOperator(
            task_id="republish",
            doc_md=REPUBLISH_DOC,
            trigger_rule="one_failed",
            **project.build_operator_options("republish", DATE_ARGUMENT, "--if-possible"),
        )
        chain(ready_task, *stage_tasks.values())
        chain(stage_tasks["promote"], republish_task)
    for stage_name in STAGES_WITH_MLFLOW_RUN:
        stage_tasks[stage_name].operator_extra_links = (MlflowRunLink(),)
    return dag


def _build_ready_task(project: Project) -> ReadySensor:
    events = project.config.events
    deadline = dt.timedelta(hours=events.delay_hours + events.deadline_hours)
    return ReadySensor(
        task_id="ready",
        doc_md=READY_DOC,
        mode="reschedule",
        poke_interval=POKE_INTERVAL,
        timeout=deadline + SENSOR_TIMEOUT_MARGIN,
        **project.build_operator_options("ready", DATE_ARGUMENT),
    )


def _build_stage_task(project: Project, stage: Stage) -> BaseOperator:
    options = project.build_operator_options(stage.name, DATE_ARGUMENT, PLAN_ARGUMENT)
    options |= {"task_id": stage.name, "doc_md": stage.summary}
    if stage.uses_spark and project.config.spark.connection:
        from cobra_dags.spark import CobraSparkOperator  # The provider is an optional dependency.

        return CobraSparkOperator(**options)
    if stage.name == "train":
        return CobraOperator(torchrun_options=project.config.torchrun, **options)
    return CobraOperator(**options)
