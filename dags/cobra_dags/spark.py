"""Submission of Spark stages through Airflow's Spark provider."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, override

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException

import cobra_jobs
from cobra_dags.operators import raise_for_exit_status
from cobra_dags.output import OutputParser
from cobra_jobs.config import Config
from feature_store.storage.spark_conf import build_delta_conf, build_spark_environment

APPLICATION_PATH = Path(cobra_jobs.__file__).with_name("__main__.py")
KUBERNETES_NAMESPACE_KEY = "spark.kubernetes.namespace"


class CobraSparkOperator(SparkSubmitOperator):
    """Runs a `cobra` command with `spark-submit`, in client mode.

    Any Spark property can hold a secret, and the provider copies its `conf` to the command line,
    the task log, the rendered fields and its exceptions. The properties are therefore passed in
    a temporary file that only the worker's user can read.

    Args:
        config: Supplies the `spark` section and the secrets to redact. The Airflow connection
            `spark.connection` names the master.
        python: The interpreter of the driver and the executors.
        arguments: The command's arguments (templated). Those that render as empty are omitted.
        **kwargs: Passed to `SparkSubmitOperator`.
    """

    def __init__(self, *, config: Config, python: str, arguments: list[str], **kwargs: Any) -> None:
        super().__init__(
            application=str(APPLICATION_PATH),
            application_args=arguments,
            conn_id=str(config.spark.connection),
            name="cobra",
            **kwargs,
        )
        self.python = python
        self.mlflow_url = ""
        self._config = config
        # The hook's namespace argument would override the file's property.
        if namespace := config.spark.conf.get(KUBERNETES_NAMESPACE_KEY):
            self.conf = {KUBERNETES_NAMESPACE_KEY: namespace}

    @override
    def execute(self, context: Context) -> None:
        provider_error_type = None
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".properties") as file:
            file.write(format_properties(self._build_properties()))
            file.flush()
            self.properties_file = file.name
            try:
                super().execute(context)
            except Exception as error:
                provider_error_type = type(error).__name__

        # Exceptions are raised outside the handler, so that the provider's is not in their chain.
        hook = self._hook
        if isinstance(hook, _CobraSparkHook) and hook.exit_status is not None:
            self.mlflow_url = hook.parser.mlflow_url
            raise_for_exit_status(hook.exit_status, hook.parser.error_message)
        if provider_error_type is not None:
            raise AirflowException(
                f"The Spark provider raised {provider_error_type}. Check that spark-submit is on "
                f"PATH, and that the connection '{self._conn_id}' is valid."
            )

    @override
    def _get_hook(self) -> SparkSubmitHook:
        return _CobraSparkHook(
            self._config,
            conf=self.conf,
            conn_id=self._conn_id,
            name=self.name,
            application_args=[argument for argument in self.application_args or () if argument],
            properties_file=self.properties_file,
            deploy_mode="client",
        )

    def _build_properties(self) -> dict[str, str]:
        properties = build_delta_conf(self._config.spark, self._config.uses_s3)
        properties["spark.pyspark.python"] = self.python
        return properties | self._config.spark.conf


class _CobraSparkHook(SparkSubmitHook):
    """Sets the environment of `spark-submit`, and redacts and parses its output."""

    def __init__(self, config: Config, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parser = OutputParser(config.redact_secrets)
        self._config = config

    @property
    def exit_status(self) -> int | None:
        """The exit status of `spark-submit`, or None if it has not run to completion."""
        if self._submit_sp is None:
            return None
        return self._submit_sp.returncode

    @override
    def submit(self, application: str = "", **kwargs: Any) -> str | None:
        # The provider's `env_vars` would be copied to the command line on YARN and Kubernetes.
        environment = os.environ | build_spark_environment(self._config.spark)
        # Otherwise modules in the application's directory would shadow installed packages.
        environment["PYTHONSAFEPATH"] = "1"
        return super().submit(application, env=environment, errors="replace", **kwargs)

    @override
    def _build_spark_common_args(self) -> list[str]:
        # Without this flag, `--properties-file` replaces the cluster's spark-defaults.conf.
        return [*super()._build_spark_common_args(), "--load-spark-defaults"]

    @override
    def _mask_cmd(self, connection_cmd: str | list[str]) -> str:
        return self._config.redact_secrets(super()._mask_cmd(connection_cmd))

    @override
    def _process_spark_submit_log(self, itr: Iterator[Any]) -> None:
        super()._process_spark_submit_log(self.parser.parse_lines(itr))


def format_properties(properties: Mapping[str, str]) -> str:
    """Serialize properties in the syntax of `java.util.Properties`.

    Args:
        properties: Values by key. Both may contain any character.

    Returns:
        The file's text, which Spark reads as UTF-8.
    """
    lines = [
        f"{_escape_property(key)}={_escape_property(value)}\n" for key, value in properties.items()
    ]
    return "".join(lines)


def _escape_property(text: str) -> str:
    return re.sub(r"[\\\s=:#!]", lambda match: f"\\u{ord(match[0]):04x}", text)
