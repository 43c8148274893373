"""A real Airflow installation on SQLite, private to one test."""

import json
import os
import shutil
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from infra.airflow_api import DAG_ID, AirflowApi
from infra.processes import SEARCH_PATH, is_port_open, start_process
from support.commands import find_free_port, wait_until

DAG_FILE = Path(__file__).with_name("dag_file.py")
START_TIMEOUT_SECONDS = 300


class DagResult(NamedTuple):
    states: dict
    attempt_counts: dict


def build_airflow_environment(home):
    """Return an environment that ignores any other Airflow of the user's."""
    environment = {name: value for name, value in os.environ.items() if "AIRFLOW" not in name}
    return environment | {
        "PATH": SEARCH_PATH,
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW_CONN_CLUSTER": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }


class AirflowInstance:
    """Runs the DAGs of one config, with a retry delay of one second.

    Everything that Airflow and the failure callback write is under `home`.
    """

    def __init__(self, home, database_template, config_path):
        self.home = home
        (home / "dags").mkdir(parents=True)
        shutil.copy(DAG_FILE, home / "dags")
        shutil.copy(database_template, home)
        self.environment = build_airflow_environment(home)
        self.environment["TEST_CONFIG"] = str(config_path)
        self.environment["TEST_PYTHON"] = sys.executable

    def run_dag(self, dag_id=DAG_ID, only_task_id=None, **conf):
        """Run a DAG without a scheduler. With `only_task_id`, other tasks are marked successful."""
        result_path = self.home / "result.json"
        dag_file = self.home / "dags" / DAG_FILE.name
        command = [sys.executable, dag_file, dag_id, json.dumps(conf), result_path]
        if only_task_id:
            command.append(only_task_id)
        log_path = self.home / "run.log"
        with start_process(command, log_path, env=self.environment, cwd=self.home) as process:
            assert process.wait() == 0, log_path.read_text()[-8000:]
        return DagResult(**json.loads(result_path.read_text()))

    @contextmanager
    def start_services(self, worker_count):
        """Run the API server, the scheduler and the DAG processor, and yield a REST client."""
        port = find_free_port()
        environment = self.environment | {
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
            "AIRFLOW__API__WORKERS": "1",
            "AIRFLOW__CORE__PARALLELISM": str(worker_count),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
        }
        with ExitStack() as stack:

            def start_service(name, *options):
                command = [sys.executable, "-m", "airflow", name, *options]
                log_path = self.home / f"{name}.log"
                stack.enter_context(
                    start_process(command, log_path, env=environment, cwd=self.home)
                )

            # The first process to start writes the signing keys that the others must share.
            start_service("api-server")
            wait_until(lambda: is_port_open(port), START_TIMEOUT_SECONDS, interval=1)
            start_service("dag-processor")
            start_service("scheduler", "--skip-serve-logs")
            yield stack.enter_context(closing(AirflowApi(port, self.home)))

    def read_exceptions(self):
        """Return the tracebacks that the custom failure callback received."""
        return (self.home / "exceptions.txt").read_text()

    def find_files_containing(self, text):
        """Search the logs, the callback's record and the database, which has rendered fields."""
        files = [path for path in self.home.rglob("*") if path.is_file()]
        return [path for path in files if text.encode() in path.read_bytes()]
