"""What a stage can see of the run that it is part of. Only the runner and stage modules use it."""

from functools import cached_property
from typing import TYPE_CHECKING

from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.pipeline.progress import ProgressDisplay
from cobra_jobs.pipeline.visibility import compute_data_digest
from cobra_jobs.pipeline.warm_start import decide_warm_start
from cobra_jobs.registry.promotion_log import ModelVersion, PromotionLog
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import (
    CatalogueSnapshot,
    CheckOutput,
    IngestOutput,
    WarmStartDecision,
)
from cobra_jobs.workspace.published_table import list_published_days
from cobra_jobs.workspace.records import Removal, list_erased_ids, list_removals
from cobra_jobs.workspace.run_results import RunResults

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from cobra_jobs.registry.mlflow_store import MlflowStore


class RunContext:
    """A plan, the results so far, and state that is read once so that a key matches its output.

    Erasures, removals and the champion are not in the plan, which could be older than they are.

    Args:
        plan: The run's plan.
        display: Where progress is shown.
    """

    def __init__(self, plan: Plan, display: ProgressDisplay | None = None) -> None:
        self.plan = plan
        self.config = plan.config
        self.workspace = Workspace(plan.config.workspace)
        self.display = display or ProgressDisplay()
        self.results = RunResults()
        self.stage_key = ""  # of the stage that is running

    @cached_property
    def spark(self) -> SparkSession:
        """The Spark session. A run that reuses every stage never starts one."""
        from feature_store.storage.session import get_spark_session

        config = self.config
        ingest = self.workspace.ledger.find_latest(IngestOutput)
        stored_bytes = sum(file.size for file in ingest.output.files) if ingest else 0
        log_bytes = max(stored_bytes, sum(file.size for file in self.plan.event_files))
        return get_spark_session(config.spark, config.time_zone, log_bytes, config.uses_s3)

    @cached_property
    def mlflow_store(self) -> MlflowStore:
        """The connection to MLflow."""
        from cobra_jobs.registry.mlflow_store import MlflowStore

        return MlflowStore(self.config)

    @cached_property
    def erased_ids(self) -> list[str]:
        """The hashed ids of erased users."""
        return list_erased_ids(self.workspace)

    @cached_property
    def removals(self) -> list[Removal]:
        """The `cobra drop` commands so far."""
        return list_removals(self.workspace)

    @cached_property
    def warm_start(self) -> WarmStartDecision:
        """The parent model, if any. It is available once `embed` has run."""
        return decide_warm_start(self.config, self.results)

    @cached_property
    def champion(self) -> ModelVersion | None:
        """The champion to publish with. One from a later day has seen this day's future."""
        return PromotionLog.from_workspace(self.workspace).get_champion(as_of=self.results.date)

    @cached_property
    def later_catalogue(self) -> CatalogueSnapshot | None:
        """The newest catalogue, if it postdates a day whose recommendations will be the live ones.

        Those must not have an item that has been withdrawn since, whatever their day.
        """
        date = self.results.date
        snapshots = self.results[CheckOutput].output.catalogue_snapshots
        if not date or len(snapshots) == 1 or snapshots[-1].day <= str(date):
            return None
        is_live = all(day <= str(date) for day in list_published_days(self.workspace))
        return snapshots[-1] if is_live else None

    def compute_data_digest(self, include_test_day: bool = True) -> str:
        """Hash the data that the run can see. It is available once `check` has run.

        Args:
            include_test_day: Whether the test day's events count.

        Returns:
            The digest.
        """
        check = self.results[CheckOutput].output
        return compute_data_digest(self.config, check, self.results.date, include_test_day)
