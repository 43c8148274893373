"""The Airflow DAG file of the tests. As a script, it runs one DAG without a scheduler.

python dag_file.py DAG_ID CONF_JSON RESULT_PATH [TASK_ID]
"""

import datetime as dt
import json
import os
import sys
import traceback
from pathlib import Path

from cobra_dags.factory import cobra_dags


def record_exception(context):
    """Append the exception's whole chain to a file, including a suppressed context."""
    exception = context["exception"]
    with Path(os.environ["AIRFLOW_HOME"], "exceptions.txt").open("a") as file:
        while exception is not None:
            traceback.print_exception(exception, file=file)
            exception = exception.__context__


def run_dag(dag_id, conf_json, result_path, only_task_id=None):
    """Write each task's state and attempt count. Other tasks than `only_task_id` do not run."""
    other_tasks_pattern = f"(?!{only_task_id}$).*" if only_task_id else None
    dag_run = DAGS[dag_id].test(
        run_conf=json.loads(conf_json), mark_success_pattern=other_tasks_pattern
    )
    task_instances = dag_run.get_task_instances()
    result = {
        "states": {task.task_id: task.state for task in task_instances},
        "attempt_counts": {task.task_id: task.try_number for task in task_instances},
    }
    Path(result_path).write_text(json.dumps(result))


DAGS = cobra_dags(os.environ["TEST_CONFIG"], os.environ["TEST_PYTHON"], record_exception)
for _dag in DAGS.values():
    for _task in _dag.tasks:
        _task.retry_delay = dt.timedelta(seconds=1)
globals().update(DAGS)

if __name__ == "__main__":
    run_dag(*sys.argv[1:])
