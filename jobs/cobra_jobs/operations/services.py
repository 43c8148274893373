"""Runs Airflow and MLflow for one config, on loopback."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

import psutil

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError, format_install_hint
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.workspace.layout import Workspace
from feature_store.errors import SetupError

HOST = "127.0.0.1"
START_TIMEOUT = 300  # seconds
STOP_TIMEOUT = 20
POLL_INTERVAL = 0.5

type Processes = Mapping[str, subprocess.Popen[bytes]]


def run_services(
    config: Config,
    config_path: Path,
    airflow_port: int,
    mlflow_port: int,
    log: Callable[[str], None],
) -> None:
    """Start the services, and wait until the process is interrupted or one of them exits.

    Args:
        config: The project's config.
        config_path: Its file, which the DAGs read.
        airflow_port: The port of Airflow's web server.
        mlflow_port: The port of MLflow's, unless the config names a server.
        log: Receives the addresses and the login.
    """
    workspace = Workspace(config.workspace)
    if not config.is_daily or not workspace.is_local:
        raise JobError("`cobra up` needs split.kind: daily, and a workspace on this machine.")
    dags_package = find_spec("cobra_dags")
    if not find_spec("airflow") or not dags_package or not dags_package.origin:
        raise JobError(f"Airflow is not installed. {format_install_hint('airflow')}")

    home = Path(workspace.airflow.path)
    dags_directory = Path(dags_package.origin).parent
    environment = _build_environment(home, dags_directory, config_path, airflow_port)
    commands = {
        "api-server": ["airflow", "api-server"],
        "scheduler": ["airflow", "scheduler", "--skip-serve-logs"],
        "dag-processor": ["airflow", "dag-processor"],
    }
    ports = {"--port": airflow_port}
    mlflow_address = "the server of mlflow.tracking_uri"
    store = MlflowStore(config)
    if not store.is_server:
        mlflow_address = f"http://{HOST}:{mlflow_port}"
        environment |= {"COBRA_MLFLOW_URL": mlflow_address, "MLFLOW_BACKEND_STORE_URI": store.uri}
        options = [f"--host={HOST}", f"--port={mlflow_port}", "--workers=1", "--no-serve-artifacts"]
        commands["mlflow"] = ["mlflow", "server", *options]
        ports["--mlflow-port"] = mlflow_port
    for flag, port in ports.items():
        _require_free_port(port, flag)
    password = _get_admin_password(home)

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        log(f"Starting. The logs are in {home}")
        if _start_process("migrate", ["airflow", "db", "migrate"], environment, home).wait():
            raise SetupError(f"Airflow could not set up its database. See {home}/migrate.log")
        processes = {
            name: _start_process(name, command, environment, home)
            for name, command in commands.items()
        }
        _wait_for_ports(list(ports.values()), processes, home)
        log(f"Airflow: http://{HOST}:{airflow_port}  (user admin, password {password})")
        log(f"MLflow:  {mlflow_address}\nCtrl-C stops them.")
        while True:
            _require_running(processes, home)
            time.sleep(POLL_INTERVAL)
    except KeyboardInterrupt:
        return
    finally:
        _stop_child_processes()


def _build_environment(
    home: Path, dags_directory: Path, config_path: Path, port: int
) -> dict[str, str]:
    settings = {
        "CORE__DAGS_FOLDER": dags_directory,
        "CORE__LOAD_EXAMPLES": False,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__PARALLELISM": 4,  # SQLite takes one writer at a time
        "API__HOST": HOST,
        "API__PORT": port,
        "API__BASE_URL": f"http://{HOST}:{port}",
        "API__WORKERS": 1,
        "DAG_PROCESSOR__PARSING_PROCESSES": 1,
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 120,
        # airflow.cfg has these as absolute paths, which are wrong once the workspace has moved.
        "CORE__PLUGINS_FOLDER": home / "plugins",
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
        "LOGGING__BASE_LOG_FOLDER": home / "logs",
        "LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": home / "logs" / "dag_processor",
    }
    # The settings of another Airflow installation must not reach this one. Its connections may.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AIRFLOW_") or name.startswith("AIRFLOW_CONN_")
    }
    environment |= {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
    return environment | {
        "AIRFLOW_HOME": str(home),
        "COBRA_CONFIGS": str(config_path.absolute()),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


def _get_admin_password(home: Path) -> str:
    # Airflow stores the password and its signing keys in plain text, so only the owner may read.
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = home / "simple_auth_manager_passwords.json.generated"
    if not path.exists():
        path.touch(0o600)
        path.write_text(json.dumps({"admin": secrets.token_hex(10)}))
    return json.loads(path.read_text())["admin"]


def _require_free_port(port: int, flag: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise JobError(f"Port {port} is in use. Choose another with {flag}.") from error


def _start_process(
    name: str, command: list[str], environment: Mapping[str, str], home: Path
) -> subprocess.Popen[bytes]:
    with (home / f"{name}.log").open("wb") as log_file:
        # In its own session it gets no Ctrl-C, so that this process can stop it in order.
        return subprocess.Popen(
            [sys.executable, "-m", *command],
            env=environment,
            cwd=home,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )


def _require_running(processes: Processes, home: Path) -> None:
    for name, process in processes.items():
        if process.poll() is not None:
            raise SetupError(f"The {name} has stopped. See {home}/{name}.log")


def _wait_for_ports(ports: Sequence[int], processes: Processes, home: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while not all(_is_responding(port) for port in ports):
        _require_running(processes, home)
        if time.monotonic() > deadline:
            raise SetupError(f"The services did not respond in {START_TIMEOUT} s. See {home}")
        time.sleep(POLL_INTERVAL)


def _is_responding(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection(HOST, port, timeout=2)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().status < HTTPStatus.INTERNAL_SERVER_ERROR
    return False


def _stop_child_processes() -> None:
    """Tasks and their JVMs are stopped too. An interrupted stage loses nothing."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    children = psutil.Process().children(recursive=True)
    for stop_process in (psutil.Process.terminate, psutil.Process.kill):
        for child in children:
            with suppress(psutil.NoSuchProcess):
                stop_process(child)
        _, children = psutil.wait_procs(children, STOP_TIMEOUT)
