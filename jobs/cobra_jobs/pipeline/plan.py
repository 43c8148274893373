"""Everything about a run that depends on the current time, resolved once."""

import datetime as dt
from typing import Self

from pydantic import BaseModel
from upath import UPath

from cobra_jobs.config import SECRET_SECTIONS, Config
from cobra_jobs.errors import JobError
from cobra_jobs.pipeline.arrival import get_last_finished_day
from cobra_jobs.workspace.digests import compute_digest
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import IngestOutput
from feature_store.sources.files import SourceFile, find_files

# These settings of `events` do not affect the rows that a file gives.
NON_READER_SETTINGS = {"path", "delay_hours", "marker", "deadline_hours", "closed", "target_types"}


class Plan(BaseModel):
    """The settings, source files and last finished day of a run."""

    config: Config
    date: dt.date | None  # the requested test day
    last_finished_day: dt.date
    event_files: list[SourceFile] = []
    item_files: list[SourceFile] = []
    # The key of the latest ingest of other sources. It makes a return to earlier files or settings
    # a new result, so that the ledger's latest ingest is always that of the latest run.
    predecessor_key: str | None = None

    @classmethod
    def from_sources(cls, config: Config, date: dt.date | None = None) -> Self:
        """Plan a run on the files that are at the sources now.

        Args:
            config: The project's config.
            date: The test day, or `None` for the last valid, finished one.

        Returns:
            The plan.
        """
        plan = cls.without_sources(config, date)
        plan.event_files = find_files(config.events, "events")
        if config.items.path:
            plan.item_files = find_files(config.items, "items")
        source_digest = plan.compute_source_digest()
        predecessor = Workspace(config.workspace).ledger.find_latest(
            IngestOutput, lambda ingest: ingest.source_digest != source_digest
        )
        plan.predecessor_key = predecessor.key if predecessor else None
        return plan

    @classmethod
    def without_sources(cls, config: Config, date: dt.date | None = None) -> Self:
        """Plan a run that reads only the workspace.

        Args:
            config: The project's config.
            date: The test day, if one was requested.

        Returns:
            A plan with no files.
        """
        last_finished_day = get_last_finished_day(config)
        if date and not config.is_daily:
            raise JobError("--date has no meaning under split.kind: leave_one_out. Leave it out.")
        if date and date > last_finished_day:
            raise JobError(
                f"{date} is not finished in {config.time_zone}: the last finished day is "
                f"{last_finished_day}. Wait, or lower events.delay_hours."
            )
        return cls(config=config, date=date, last_finished_day=last_finished_day)

    @classmethod
    def load(cls, config: Config, name: str) -> Self:
        """Load a saved plan.

        Args:
            config: The current config. Its addresses and check limits replace the saved ones, so
                that a retry can follow a correction. So does its workspace, which may have moved.
            name: The name given to `save`.

        Returns:
            The plan.
        """
        # `Path.exists` would report a storage fault, which is retried, as a missing plan.
        try:
            content = _get_plan_path(config, name).read_bytes()
        except FileNotFoundError as error:
            raise JobError(f"There is no plan '{name}'. Run its `ingest` task again.") from error
        plan = cls.model_validate_json(content)
        current = {key: getattr(config, key) for key in (*SECRET_SECTIONS, "checks", "workspace")}
        plan.config = plan.config.model_copy(update=current)
        return plan

    def save(self, name: str) -> None:
        """Save the plan, so that stages in other processes use the same files and settings.

        Args:
            name: Any string, such as an Airflow run id.
        """
        path = _get_plan_path(self.config, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.dump_without_secrets(), encoding="utf-8")

    def dump_without_secrets(self) -> str:
        """Return the plan as JSON, without the config sections that can hold credentials."""
        return self.model_dump_json(exclude={"config": SECRET_SECTIONS})

    def get_reader_settings(self) -> object:
        """Return the settings that decide which raw rows an event file gives."""
        config = self.config
        return (
            config.events.model_dump(exclude=NON_READER_SETTINGS),
            config.items.exclude,
            config.checks.event_columns,
            config.time_zone,
            config.is_daily,
        )

    def compute_source_digest(self) -> str:
        """Return a digest of the source files and of the settings that read them."""
        files = (self.event_files, self.item_files)
        return compute_digest((files, self.config.items, self.get_reader_settings()))


def _get_plan_path(config: Config, name: str) -> UPath:
    return Workspace(config.workspace).plans / f"{compute_digest(name)}.json"
