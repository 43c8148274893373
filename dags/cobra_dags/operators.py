"""The operator that runs the `cobra` command in a subprocess, without a shell."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, override

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from cobra_dags.output import OutputParser
from cobra_jobs.config import Config
from cobra_jobs.errors import EXIT_BAD_INPUT, EXIT_SKIPPED

DEFAULT_USER = "airflow"


class CobraOperator(BaseOperator):
    """Runs `cobra` and copies its redacted output to the task log.

    Args:
        config: Supplies the secrets to redact.
        python: The interpreter of an environment that has COBRA's `pipeline` extra.
        arguments: The command's arguments (templated). Those that render as empty are omitted.
        user: The name recorded with a change of champion (templated). Default: `airflow`.
        torchrun_options: If not empty, the command runs under `torchrun` with these options.
        **kwargs: Passed to `BaseOperator`.
    """

    template_fields: Sequence[str] = ("arguments", "user")

    def __init__(
        self,
        *,
        config: Config,
        python: str,
        arguments: list[str],
        user: str = "",
        torchrun_options: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.python = python
        self.arguments = arguments
        self.user = user
        self.torchrun_options = torchrun_options
        self.mlflow_url = ""
        self._config = config
        self._process: subprocess.Popen[str] | None = None

    @override
    def execute(self, context: Context) -> None:
        exit_status, error_message = self.run_command()
        raise_for_exit_status(exit_status, error_message)

    @override
    def on_kill(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)

    def run_command(self) -> tuple[int, str]:
        """Run the command to completion.

        Returns:
            The command's exit status, and its redacted error message or an empty string.
        """
        environment = os.environ | {
            "COBRA_USER": self.user or DEFAULT_USER,
            "PYTHONUNBUFFERED": "1",
        }
        self._process = subprocess.Popen(
            self._build_command(),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # `on_kill` signals the process group, JVM included.
        )
        parser = OutputParser(self._config.redact_secrets)
        for line in parser.parse_lines(self._process.stdout or ()):
            self.log.info("%s", line)
        exit_status = self._process.wait()
        # torchrun exits with 1 whatever the status of the process that failed.
        if exit_status != 0 and parser.reported_bad_input:
            exit_status = EXIT_BAD_INPUT
        self.mlflow_url = parser.mlflow_url
        return exit_status, parser.error_message

    def _build_command(self) -> list[str]:
        command = [self.python]
        if self.torchrun_options:
            command += ["-m", "torch.distributed.run", *self.torchrun_options]
        command += ["-m", "cobra_jobs"]
        command += [argument for argument in self.arguments if argument]
        return command


def raise_for_exit_status(exit_status: int, error_message: str) -> None:
    """Raise the exception that tells Airflow how to treat a nonzero exit status.

    Args:
        exit_status: The exit status of `cobra`.
        error_message: The error that it reported, or an empty string.

    Raises:
        AirflowSkipException: The status is `EXIT_SKIPPED`.
        AirflowFailException: The status is `EXIT_BAD_INPUT`. Airflow does not retry the task.
        AirflowException: Any other failure. Airflow retries the task.
    """
    if exit_status == 0:
        return
    message = error_message or f"cobra exited with status {exit_status}. See the task log."
    if exit_status == EXIT_SKIPPED:
        raise AirflowSkipException(message)
    if exit_status == EXIT_BAD_INPUT:
        raise AirflowFailException(message)
    raise AirflowException(message)
