"""The services of `infra/compose.yaml` as native processes, all on loopback."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import yaml

import cobra_dags
from infra.processes import SEARCH_PATH, is_port_open, run_process, start_process
from support.commands import find_free_port, wait_until

INFRA_DIRECTORY = Path(__file__).parents[2] / "infra"
POSTGRES_BIN_DIRECTORY = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
CONTAINER_PORTS = {
    "postgres": 5432,
    "store": 8333,
    "mlflow": 5000,
    "spark-master": 7077,
    "api-server": 8080,
}
SERVICE_NAMES = "|".join(CONTAINER_PORTS)
HOST_PATTERN = rf"\b({SERVICE_NAMES})(?=:\d)|(?<=--host )({SERVICE_NAMES})|0\.0\.0\.0"
VOLUME_PATTERN = r"/state\b|/etc/cobra|(?<==)/data"
MAX_PORT = 55_000  # SeaweedFS also binds the port that is 10,000 higher.
START_TIMEOUT_SECONDS = 300


class Deployment(ExitStack):
    """Runs each service's own command and environment, and kills the processes on exit.

    Host names become 127.0.0.1, ports become free ports, and volumes become `directory`.
    """

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.config_path = directory / "cobra.yaml"
        self.ports = {service: find_low_port() for service in CONTAINER_PORTS}
        self.variables = {
            "STORE_SECRET": secrets.token_hex(8),
            "DATABASE_PASSWORD": secrets.token_hex(8),
            "WORKER_CORES": "1",
        }
        self.services = self.load_localized_yaml("compose.yaml")["services"]
        self.processes = []

    def load_localized_yaml(self, file_name):
        text = (INFRA_DIRECTORY / file_name).read_text()
        text = re.sub(HOST_PATTERN, "127.0.0.1", text)
        for service, container_port in CONTAINER_PORTS.items():
            text = re.sub(rf"\b{container_port}\b", str(self.ports[service]), text)
        text = re.sub(r"/usr/local/\S*cobra_dags", str(cobra_dags.FOLDER), text)
        text = re.sub(VOLUME_PATTERN, str(self.directory), text)
        text = re.sub(r"\$\{(\w+):.*?}", lambda match: self.variables[match[1]], text)
        return yaml.safe_load(text)

    def build_environment(self, service):
        environment = os.environ | {"PATH": SEARCH_PATH, "SPARK_LOCAL_IP": "127.0.0.1"}
        for name, value in self.services[service]["environment"].items():
            environment[name] = str(value)
        return environment

    def start_all_services(self):
        self._start_postgres()
        internal_ports = [
            f"-{name}.port={find_low_port()}" for name in ("master", "volume", "filer")
        ]
        self._start_service("store", entrypoint=["weed"], extra_arguments=internal_ports)
        assert self._start_service("setup").wait() == 0
        self._start_service("mlflow")
        self._start_service("spark-master")
        for _ in range(self.services["spark-worker"]["deploy"]["replicas"]):
            self._start_service("spark-worker")
        self._start_service("api-server")
        self._start_service("dag-processor")
        self._start_service("scheduler")

    def _start_service(self, service, entrypoint=(), extra_arguments=()):
        arguments = self.services[service]["command"]
        if isinstance(arguments, str):
            arguments = shlex.split(arguments)
        command = [*entrypoint, *arguments, *extra_arguments]
        environment = self.build_environment(service)
        return self._start_process(service, command, env=environment, cwd=self.directory)

    def _start_postgres(self):
        """Initialize and start a database cluster, as the `postgres` image's entrypoint does."""
        home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        password = self.variables["DATABASE_PASSWORD"]
        (home / "password").write_text(password)
        user = None
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            user = "postgres"
            shutil.chown(home, user)
        init_options = ["--username=cobra", "--auth=scram-sha-256", "--pwfile=password"]
        run_process(POSTGRES_BIN_DIRECTORY / "initdb", *init_options, "data", user=user, cwd=home)

        address = ["-h", "127.0.0.1", "-p", str(self.ports["postgres"])]
        command = [POSTGRES_BIN_DIRECTORY / "postgres", "-D", home / "data", "-k", "", *address]
        self._start_process("postgres", command, user=user, cwd=home)
        wait_until(lambda: subprocess.call([POSTGRES_BIN_DIRECTORY / "pg_isready", *address]) == 0)
        run_process(
            POSTGRES_BIN_DIRECTORY / "psql",
            *address,
            "--username=cobra",
            "--dbname=postgres",
            f"--file={INFRA_DIRECTORY / 'databases.sql'}",
            env=os.environ | {"PGPASSWORD": password},
        )

    def _start_process(self, service, command, **options):
        log_path = self.directory / f"{service}.log"
        process = self.enter_context(start_process(command, log_path, **options))
        self.processes.append(process)
        if service in self.ports:
            wait_until(lambda: is_port_open(self.ports[service]), START_TIMEOUT_SECONDS)
        return process


def find_low_port():
    while True:
        port = find_free_port()
        if port < MAX_PORT:
            return port
