"""The link from a task's page in Airflow to its MLflow run."""

from typing import Any, override

from airflow.sdk import BaseOperator, BaseOperatorLink


class MlflowRunLink(BaseOperatorLink):
    """Links to the URL that the task's operator holds in `mlflow_url` after it has run."""

    name = "MLflow run"

    @property
    @override
    def xcom_key(self) -> str:
        # Airflow's database holds the links of finished runs under this key.
        return "_link_MlflowRun"

    @override
    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return getattr(operator, "mlflow_url", "")
