"""The ledger: one row for each stage attempt that finished. Readers follow only these rows."""

import datetime as dt
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, cast

from upath import UPath

from cobra_jobs.workspace.migrations import migrate_ledger_entry
from cobra_jobs.workspace.outputs import OUTPUT_TYPES, StageOutput
from feature_store.storage.journal import Journal


@dataclass(frozen=True)
class StageResult[Output: StageOutput]:
    """A committed stage attempt."""

    key: str
    directory: UPath
    relative_path: str  # of `directory`, within the workspace
    output: Output
    seconds: float
    written: dt.datetime


def get_relative_path(output_directory: UPath) -> str:
    """Return the path of a stage's output directory within its workspace.

    Args:
        output_directory: A directory `stages/<stage>/<attempt>`.

    Returns:
        The form in which the ledger stores it, which stays valid if the workspace moves.
    """
    return "/".join(output_directory.parts[-3:])


@dataclass(frozen=True)
class Ledger:
    """Typed access to the ledger of the workspace at `root`."""

    root: UPath
    journal: Journal

    def find_result(self, key: str) -> StageResult[StageOutput] | None:
        """Look up a result by its key.

        Args:
            key: The digest of a stage's code and inputs.

        Returns:
            The result, or `None` if no attempt has committed that key.
        """
        entries = self.journal.read_entries(key)
        return self._parse_entry(entries[0]) if entries else None

    def list_results[Output: StageOutput](
        self, output_type: type[Output]
    ) -> list[StageResult[Output]]:
        """List the results that are within their retention.

        Args:
            output_type: One stage's output type, or `StageOutput` for all stages.

        Returns:
            The results, oldest first.
        """
        results = [
            self._parse_entry(entry)
            for entry in self.journal.read_entries()
            if issubclass(OUTPUT_TYPES[entry["stage"]], output_type)
        ]
        return cast(list[StageResult[Output]], results)

    def find_latest[Output: StageOutput](
        self, output_type: type[Output], predicate: Callable[[Output], bool] = lambda _: True
    ) -> StageResult[Output] | None:
        """Find a stage's newest result.

        Args:
            output_type: The stage's output type.
            predicate: A condition that the output must meet.

        Returns:
            The result, or `None`.
        """
        for result in reversed(self.list_results(output_type)):
            if predicate(result.output):
                return result
        return None

    def list_referenced_directories(self) -> set[str]:
        """Return the relative path of every output directory that some result needs."""
        directories = set()
        for result in self.list_results(StageOutput):
            directories.add(result.relative_path)
            directories.update(result.output.get_dependencies())
        return directories

    def commit_result[Output: StageOutput](
        self, key: str, output: Output, relative_path: str = "", seconds: float = 0
    ) -> StageResult[Output]:
        """Commit an attempt. The first commit of a key wins.

        Args:
            key: The digest of the stage's code and inputs.
            output: What the attempt returned.
            relative_path: Its output directory, if it has one.
            seconds: Its duration.

        Returns:
            The winning result, which is another run's if that committed first.
        """
        entry = {
            "stage": output.stage,
            "directory": relative_path,
            "output": output.model_dump(mode="json"),
            "seconds": seconds,
        }
        winner = self.journal.append_once(key, lambda: entry)
        return cast(StageResult[Output], self._parse_entry(winner))

    def remove_results(self, keys: Collection[str]) -> None:
        """Remove rows, so that no job can find their directories.

        Args:
            keys: The keys of the rows.
        """
        self.journal.delete_entries(keys)

    def _parse_entry(self, stored_entry: dict[str, Any]) -> StageResult[StageOutput]:
        entry = migrate_ledger_entry(stored_entry)
        return StageResult(
            key=entry["key"],
            directory=self.root / entry["directory"],
            relative_path=entry["directory"],
            output=OUTPUT_TYPES[entry["stage"]].model_validate(entry["output"]),
            seconds=entry["seconds"],
            written=entry["written"],
        )
