"""What each stage records in the ledger. Directories are relative to the workspace."""

from typing import ClassVar

from pydantic import BaseModel

from cobra_jobs.workspace.event_files import EventFile
from feature_store.summaries import CatalogueSummary

type Metrics = dict[str, float]  # by name, such as `recall_at_10`
type DayMessages = dict[str, list[str]]  # by day

# Files in the output directory of `evaluate`.
PREDICTIONS_FILE = "predictions.parquet"
SCORES_FILE = "scores.parquet"
DETAILS_FILE = "details.json"
ANALYSES_FILE = "analyses.json"
REPORT_FILE = "report.html"


class StageOutput(BaseModel):
    """The small, typed part of a stage's result. Its tables are in the output directory."""

    stage: ClassVar[str]

    def get_dependencies(self) -> set[str]:
        """Return the output directories of other attempts that are part of this result."""
        return set()


class CatalogueSnapshot(CatalogueSummary):
    """A version of the catalogue, with the first day on which it holds."""

    day: str


class IngestOutput(StageOutput):
    """The files of the raw log, and the catalogue as it was read."""

    stage = "ingest"

    source_digest: str  # of the files at the source, and of the settings that read them
    reader_digest: str  # of the code and settings that produced the raw rows
    files: list[EventFile]
    files_read: int
    catalogue: CatalogueSummary

    def get_dependencies(self) -> set[str]:
        """Return the directories that hold the raw log."""
        return {file.table.rpartition("/")[0] for file in self.files if file.table}


class CheckOutput(StageOutput):
    """The validation result of each day, and where the clean log and the catalogue are."""

    stage = "check"

    settings_digest: str  # of the code and settings that produced the clean rows
    catalogue_columns_digest: str
    catalogue_snapshots: list[CatalogueSnapshot]  # oldest first
    catalogue_directory: str
    row_counts: dict[str, int]  # by status
    day_digests: dict[str, str]  # of every day, refused or not
    day_directories: dict[str, str]  # for each valid day, the one that holds its clean events
    refused_days: DayMessages
    warnings: DayMessages
    accepted_days: dict[str, str]  # who accepted each, and why
    custom_failures: DayMessages  # of the user's own expectations

    @property
    def valid_days(self) -> dict[str, str]:
        """The digest of each day that passed its checks or was accepted, in ascending order."""
        return {day: self.day_digests[day] for day in sorted(self.day_directories)}

    def get_dependencies(self) -> set[str]:
        """Return the directories that hold the clean log and the catalogue history."""
        return {self.catalogue_directory, *self.day_directories.values()}


class SplitOutput(StageOutput):
    """The size of the training split, and the identity of its catalogue."""

    stage = "split"

    catalogue_digest: str
    training_events: int


class FilterOutput(StageOutput):
    """The size of the k-core."""

    stage = "filter"

    users: int
    items: int
    events: int
    problem: str | None = None  # why it is too small to learn from

    def get_counts(self) -> dict[str, int]:
        """Return the numbers of users, items and events."""
        return self.model_dump(exclude={"problem"})


class EmbedOutput(StageOutput):
    """The number of items, and of distinct texts among them."""

    stage = "embed"

    items: int
    texts: int


class WarmStartDecision(StageOutput):
    """Whether training continues from an earlier model. It has no output directory."""

    stage = "start"

    reason: str
    parent_version: int | None = None  # `None` for a full retrain
    parent_directory: str | None = None
    last_full_retrain_date: str | None = None
    drift: float = 0  # the fraction of items that are new or changed since that date

    def get_dependencies(self) -> set[str]:
        """Return the parent model's directory, if there is one."""
        return {self.parent_directory} if self.parent_directory else set()


class AssignIdsOutput(StageOutput):
    """Codebook usage and shard sizes."""

    stage = "assign-ids"

    levels: int
    codes: int
    code_usage: list[float]  # for each level
    shards: int
    smallest_shard: int
    median_shard: float
    largest_shard: int


class TrainOutput(StageOutput):
    """How the model was trained, and on what."""

    stage = "train"

    warm_start: WarmStartDecision
    resumed_from: int  # the checkpoint's step, or 0
    step_seconds: float
    day_digests: dict[str, str]  # of the days that histories cover
    split_directory: str
    loss_curve: list[dict[str, float]]
    validation_ndcg_at_50: float | None
    fusion: dict[str, float]
    repeat_share: float
    has_reranker: bool = False
    baselines: dict[str, dict[str, str | float]] = {}  # each one's rule; the best one is first


class IndexOutput(StageOutput):
    """The size of the index, and the split that it was built from."""

    stage = "index"

    items: int
    shards: int
    preset: str
    split_key: str


class GroupMetrics(BaseModel):
    """The metrics of the model and the baselines on one group of users or targets."""

    users: int
    metrics: Metrics
    retrieval: Metrics = {}  # of COBRA before the reranker; format version 1 has none
    baselines: dict[str, Metrics]


class EvaluateOutput(StageOutput):
    """The metrics on the test split."""

    stage = "evaluate"

    test_users: int
    test_users_sampled: bool = False  # some entries of format version 1 lack it
    seen_excluded: bool
    metrics: Metrics
    retrieval: Metrics = {}
    baselines: dict[str, Metrics]
    groups: dict[str, GroupMetrics]


class PromoteOutput(StageOutput):
    """The gate's decision."""

    stage = "promote"

    model_version: int
    promoted: bool
    reason: str
    fallback: str | None = None  # says which baseline serves in the model's place


class Publication(BaseModel):
    """A set of recommendations, and what the server loads to give the same ones."""

    model_version: int
    day: str
    user_count: int
    user_share: float | None = None  # `recommend.share`; format version 1 did not record it
    data_directory: str  # has `latest/histories` and `latest/catalogue`
    recommender_directory: str  # has `serve`


class PublishOutput(StageOutput):
    """The recommendations that were computed, or none if the day has no champion."""

    stage = "publish"

    publication: Publication | None

    def get_dependencies(self) -> set[str]:
        """Return the directories from which the server loads."""
        if not self.publication:
            return set()
        return {self.publication.data_directory, self.publication.recommender_directory}


OUTPUT_TYPES = {output_type.stage: output_type for output_type in StageOutput.__subclasses__()}
