"""Static checks of the compose file and the image."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from infra.deployment import INFRA_DIRECTORY

REQUIRED_VARIABLE_PATTERN = r"\$\{\w+:\?"


@pytest.fixture
def services():
    return yaml.safe_load((INFRA_DIRECTORY / "compose.yaml").read_text())["services"]


def validate_compose_file(**variables):
    command = ["docker-compose", "--env-file", os.devnull, "config", "--quiet"]
    return subprocess.call(command, cwd=INFRA_DIRECTORY, env=os.environ | variables)


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}


def test_secrets_have_no_default_values(services):
    secret_values = {}
    for service in services.values():
        for name, value in service["environment"].items():
            if re.search("PASSWORD|SECRET", name) or "@" in value:
                secret_values[name] = value
    assert len(secret_values) == 4
    for name, value in secret_values.items():
        assert re.search(REQUIRED_VARIABLE_PATTERN, value), name


def test_image_and_dags_folder_use_the_project_python_version(services):
    version = (INFRA_DIRECTORY.parent / ".python-version").read_text().strip()
    assert f"FROM python:{version}-" in (INFRA_DIRECTORY / "Dockerfile").read_text()
    dags_folder = services["scheduler"]["environment"]["AIRFLOW__CORE__DAGS_FOLDER"]
    assert dags_folder == f"/usr/local/lib/python{version}/site-packages/cobra_dags"


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")
def test_compose_file_is_valid_only_with_its_secrets():
    assert validate_compose_file() != 0
    assert validate_compose_file(STORE_SECRET="a", DATABASE_PASSWORD="b") == 0
