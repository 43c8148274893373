"""The data that `evaluate` stores for the report, beside its metrics."""

from typing import Any, Self

from pydantic import BaseModel
from upath import UPath

from cobra_jobs.registry.promotion_log import MetricEstimates
from cobra_jobs.workspace.outputs import DETAILS_FILE


class EvaluationDetails(BaseModel):
    """Confidence intervals and examples. It holds no user ids."""

    estimates: dict[str, MetricEstimates]  # of the model and of each baseline
    shards: list[dict[str, Any]]  # the size and typical titles of the largest
    users: list[dict[str, Any]]  # the history, recommendations and targets of a few

    @classmethod
    def load(cls, evaluation_directory: UPath) -> Self:
        """Read the details of an evaluation.

        Args:
            evaluation_directory: Its output directory.

        Returns:
            The details.
        """
        return cls.model_validate_json((evaluation_directory / DETAILS_FILE).read_bytes())

    def save(self, evaluation_directory: UPath) -> None:
        """Write the details.

        Args:
            evaluation_directory: The evaluation's output directory.
        """
        (evaluation_directory / DETAILS_FILE).write_text(self.model_dump_json(), encoding="utf-8")
