"""The results of the stages of one pipeline run."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from upath import UPath

from cobra_jobs.workspace.ledger import StageResult
from cobra_jobs.workspace.outputs import CheckOutput, StageOutput
from feature_store.schemas import WHOLE_LOG

DATA_DOCS_DIRECTORY = "data_docs"


class MlflowRun(NamedTuple):
    """An evaluation's run and logged model in the current MLflow store."""

    experiment_id: str
    run_id: str
    model_uri: str


@dataclass
class RunResults:
    """Stage results by output type: `results[TrainOutput].output.loss_curve`."""

    by_stage: dict[str, StageResult[Any]] = field(default_factory=dict)  # in order of execution
    executed_stages: set[str] = field(default_factory=set)  # the others were reused
    date: dt.date | None = None  # the test day, once `check` has run; `None` for leave-one-out
    mlflow_run: MlflowRun | None = None  # once `evaluate` has run

    def __getitem__[Output: StageOutput](self, output_type: type[Output]) -> StageResult[Output]:
        return self.by_stage[output_type.stage]

    def __contains__(self, output_type: type[StageOutput]) -> bool:
        return output_type.stage in self.by_stage

    def add_result(self, result: StageResult[Any]) -> None:
        """Store a result under its stage.

        Args:
            result: A new or reused result.
        """
        self.by_stage[result.output.stage] = result

    def get_warnings(self) -> list[str]:
        """Return the check warnings of the test day, or of the whole log."""
        return self[CheckOutput].output.warnings.get(str(self.date or WHOLE_LOG), [])

    def get_stage_seconds(self) -> dict[str, float]:
        """Return the duration of each stage."""
        return {stage: result.seconds for stage, result in self.by_stage.items()}

    def list_data_docs(self) -> list[UPath]:
        """Return the Great Expectations pages that the stages wrote."""
        pages = []
        for result in self.by_stage.values():
            pages.extend(sorted(result.directory.glob(f"{DATA_DOCS_DIRECTORY}/*.html")))
        return pages
