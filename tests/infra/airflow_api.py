"""A client for the daily DAG's resources in Airflow's REST API."""

import json

import httpx

from support.commands import wait_until

DAG_ID = "cobra_shop"
DAG_PATH = f"/dags/{DAG_ID}"
FINISHED_RUN_STATES = {"success", "failed"}
TIMEOUT_SECONDS = 180


class AirflowApi:
    """Logs in as `admin` to the API server on a loopback port."""

    def __init__(self, port, airflow_home):
        address = f"http://127.0.0.1:{port}"
        password_path = airflow_home / "simple_auth_manager_passwords.json.generated"
        login = {"username": "admin", "password": json.loads(password_path.read_text())["admin"]}
        options = {"timeout": TIMEOUT_SECONDS, "trust_env": False}
        response = httpx.post(f"{address}/auth/token", json=login, **options).raise_for_status()
        headers = {"Authorization": f"Bearer {response.json()['access_token']}"}
        self._client = httpx.Client(base_url=f"{address}/api/v2", headers=headers, **options)

    def close(self):
        self._client.close()

    def request(self, method, path, **options):
        return self._client.request(method, path, **options).raise_for_status().json()

    def unpause_dag(self):
        """Unpause the DAG and return the id of the run that the scheduler creates for yesterday."""
        wait_until(lambda: self._client.get(DAG_PATH).is_success, TIMEOUT_SECONDS, interval=1)
        self.request("PATCH", DAG_PATH, json={"is_paused": False})
        [scheduled_run] = wait_until(lambda: self.get_runs("scheduled"), interval=1)
        return scheduled_run["dag_run_id"]

    def fail_run(self, run_id):
        self.request("PATCH", f"{DAG_PATH}/dagRuns/{run_id}", json={"state": "failed"})

    def clear_run(self, run_id):
        self.request("POST", f"{DAG_PATH}/dagRuns/{run_id}/clear", json={"dry_run": False})

    def trigger_run(self, day):
        """Start a manual run for a test day and return its id."""
        body = {"logical_date": None, "conf": {"day": day}}
        return self.request("POST", f"{DAG_PATH}/dagRuns", json=body)["dag_run_id"]

    def create_backfill(self, from_date, to_date, **options):
        body = {"dag_id": DAG_ID, "from_date": from_date, "to_date": to_date, **options}
        return self.request("POST", "/backfills", json=body)

    def get_runs(self, run_type):
        """Return the runs of one type, oldest logical date first."""
        query = {"run_type": run_type, "order_by": "logical_date"}
        return self.request("GET", f"{DAG_PATH}/dagRuns", params=query)["dag_runs"]

    def get_task_states(self, run_id):
        response = self.request("GET", f"{DAG_PATH}/dagRuns/{run_id}/taskInstances")
        return {task["task_id"]: task["state"] for task in response["task_instances"]}

    def wait_for_runs(self, run_type, timeout):
        """Wait until all runs of one type have finished, and return them."""

        def have_runs_finished():
            return all(run["state"] in FINISHED_RUN_STATES for run in self.get_runs(run_type))

        wait_until(have_runs_finished, timeout, interval=3)
        return self.get_runs(run_type)
