import shutil
import sqlite3
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dags.airflow_instance import AirflowInstance, build_airflow_environment
from dags.project_files import update_config
from infra.processes import run_process
from support.commands import build_command
from support.synthetic_data import format_day, write_project


class RecordingHandler(BaseHTTPRequestHandler):
    """Acts as a webhook that accepts every POST, and as a Maven mirror that has no files."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posted_bodies.append(body.decode())
        self.send_response(204)
        self.end_headers()

    def do_GET(self):
        self.server.requested_paths.append(self.path)
        self.send_error(404)

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture
def http_server():
    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.posted_bodies = []
        server.requested_paths = []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def alerts(http_server):
    """The JSON bodies that the config's webhook has received."""
    return http_server.posted_bodies


@pytest.fixture
def config_path(tmp_path, http_server):
    """A project with eight days of logs, in a directory whose name a shell would mangle."""
    path = write_project(tmp_path / "a $shop")
    update_config(path, alerts={"webhook": f"http://{http_server.address}/alerts"})
    return path


@pytest.fixture(scope="session")
def champion_workspace_template(tmp_path_factory):
    path = write_project(tmp_path_factory.mktemp("champion"))
    run_process(*build_command("run", path, "--date", format_day(6)))
    return path.with_name("workspace")


@pytest.fixture
def champion_workspace(config_path, champion_workspace_template):
    """Gives the project a workspace whose champion, version 1, is from its seventh day."""
    return shutil.copytree(champion_workspace_template, config_path.with_name("workspace"))


@pytest.fixture(scope="session")
def airflow_database_template(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    environment = build_airflow_environment(home)
    run_process(sys.executable, "-m", "airflow", "db", "migrate", env=environment)
    path = home / "airflow.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Only the main file is copied.
    return path


@pytest.fixture
def airflow(tmp_path, airflow_database_template, config_path):
    return AirflowInstance(tmp_path / "airflow", airflow_database_template, config_path)
