"""The settings that all DAGs of one config share."""

import datetime as dt
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG

from cobra_dags.alerts import FailureCallback, WebhookCallback
from cobra_jobs.config import Config

DEFAULT_RETRIES = 2
RETRY_DELAY = dt.timedelta(minutes=5)
EXECUTION_TIMEOUT = dt.timedelta(hours=12)


@dataclass(frozen=True)
class Project:
    """A config and the environment in which its tasks run.

    Args:
        config_path: The config's absolute path, which must be valid on every worker.
        config: The config loaded from `config_path`.
        python: The interpreter of an environment that has COBRA's `pipeline` extra.
        on_failure: An Airflow callback or notifier, called in addition to `alerts.webhook`.
    """

    config_path: Path
    config: Config = field(repr=False)
    python: str
    on_failure: FailureCallback | None

    def create_dag(
        self, *, suffix: str = "", retries: int = DEFAULT_RETRIES, **dag_options: Any
    ) -> DAG:
        """Create a DAG with the project's retry, timeout and alert policy.

        Args:
            suffix: Appended to `cobra_<name>` to form the DAG id.
            retries: How many times a failed task is retried.
            **dag_options: Passed to `DAG`.

        Returns:
            A DAG without tasks.
        """
        callbacks: list[FailureCallback] = [WebhookCallback(self.config)]
        if self.on_failure is not None:
            callbacks.append(self.on_failure)
        return DAG(
            f"cobra_{self.config.name}{suffix}",
            start_date=pendulum.datetime(2000, 1, 1, tz=self.config.time_zone),
            catchup=False,
            tags={"cobra"},
            default_args={
                "retries": retries,
                "retry_delay": RETRY_DELAY,
                "execution_timeout": EXECUTION_TIMEOUT,
                "on_failure_callback": callbacks,
            },
            **dag_options,
        )

    def build_operator_options(self, command: str, *arguments: str) -> dict[str, Any]:
        """Build the options of an operator that runs `cobra COMMAND CONFIG ARGUMENTS...`.

        Args:
            command: The subcommand.
            *arguments: The arguments that follow the config's path.

        Returns:
            Keyword arguments for any of this package's operators.
        """
        return {
            "config": self.config,
            "python": self.python,
            "arguments": [command, str(self.config_path), *arguments],
        }
