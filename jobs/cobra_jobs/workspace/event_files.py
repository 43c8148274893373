"""The event files of the raw log, and which rows of a deleted or rewritten file are retained.

The unit of retention is one day's rows of one version of a file. They stay in the log after that
version is gone, until newer files replace them or `cobra drop` removes them.
"""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from feature_store.schemas import NO_DAY
from feature_store.summaries import FileSummary

if TYPE_CHECKING:
    from feature_store.sources.files import SourceFile

# New files of other names replace a day only if they have this fraction of its retained rows.
# Fewer rows are late events, which are added to the day.
MIN_REPLACEMENT_RATIO = 0.5


class DayRows(BaseModel):
    """Statistics of one file's rows on one day. Times are seconds since 1970."""

    row_count: int
    rejected_count: int = 0
    rejection_reason: str | None = None  # the commonest
    first_time: int = 0
    last_time: int = 0


class EventFile(BaseModel):
    """One version of a source file, and where the raw log holds its rows."""

    path: str
    fingerprint: str
    size: int = 0  # in bytes
    named_day: str | None = None  # the date in its path
    error_message: str | None = None  # why it could not be read
    table: str | None = None  # the raw table that holds its rows, relative to the workspace
    table_key: str  # its rows' value in that table's `file` column
    days: dict[str, DayRows] = {}  # rows with no readable time are under `NO_DAY`
    removed_days: list[str] = []  # still in `table`, but no longer in the log
    retained: bool = False  # whether this version is gone from the source

    @classmethod
    def from_source(cls, source_file: SourceFile) -> Self:
        """Describe a file that has not been read yet.

        Args:
            source_file: The file, as the plan lists it.

        Returns:
            A record with no rows.
        """
        return cls(
            path=source_file.path,
            fingerprint=source_file.fingerprint,
            size=source_file.size,
            named_day=str(source_file.day) if source_file.day else None,
            table_key=source_file.path,
        )

    @property
    def row_label(self) -> str:
        """A value for the `file` column that is unique in the log, where paths can repeat."""
        return f"{self.path}@{self.fingerprint}" if self.retained else self.path

    @property
    def version(self) -> tuple[str, str]:
        """The path and fingerprint, which identify the file's content."""
        return self.path, self.fingerprint

    @property
    def row_count(self) -> int:
        """The number of its rows that are in the log."""
        return sum(rows.row_count for rows in self.days.values())

    @property
    def dates(self) -> list[str]:
        """The days on which it has rows, in ascending order."""
        return sorted(self.days.keys() - {NO_DAY})

    def summarize(self) -> FileSummary:
        """Return the totals that decide whether the file is readable."""
        worst_day = max(self.days.values(), key=lambda rows: rows.rejected_count, default=None)
        return FileSummary(
            path=self.path,
            day=dt.date.fromisoformat(self.named_day) if self.named_day else None,
            row_count=self.row_count,
            rejected_count=sum(rows.rejected_count for rows in self.days.values()),
            rejection_reason=worst_day.rejection_reason if worst_day else None,
            error_message=self.error_message,
        )

    def remove_days(self, days: Collection[str]) -> Self:
        """Remove days from the file's part of the log.

        Args:
            days: The days to remove. Those that the file lacks are ignored.

        Returns:
            A copy without them.
        """
        remaining = {day: rows for day, rows in self.days.items() if day not in days}
        removed_days = [*self.removed_days, *sorted(self.days.keys() - remaining.keys())]
        return self.model_copy(update={"days": remaining, "removed_days": removed_days})


def remove_replaced_days(
    retained_files: Sequence[EventFile], new_files: Sequence[EventFile]
) -> list[EventFile]:
    """Remove the retained rows that newly delivered files replace.

    Args:
        retained_files: File versions that are gone from the source.
        new_files: Readable file versions that the previous ingest did not have.

    Returns:
        `retained_files`, without the days that were replaced.
    """
    successors = {file.path: file for file in new_files if file.dates}
    new_files_by_day: dict[str, list[EventFile]] = {}
    for file in new_files:
        for day in file.dates:
            new_files_by_day.setdefault(day, []).append(file)
    retained_row_counts: Counter[str] = Counter()
    for file in retained_files:
        retained_row_counts.update({day: rows.row_count for day, rows in file.days.items()})

    updated_files = []
    for file in retained_files:
        successor = successors.get(file.path)
        if successor and successor.named_day:  # a corrected daily file replaces all of its rows
            updated_files.append(file.remove_days(file.days))
            continue
        replaced_days = [
            day
            for day in file.dates
            if _is_replaced(file, day, new_files_by_day.get(day, []), retained_row_counts[day])
        ]
        if successor or replaced_days == file.dates:
            replaced_days.append(NO_DAY)
        updated_files.append(file.remove_days(replaced_days))
    return updated_files


def _is_replaced(
    file: EventFile, day: str, new_files: Sequence[EventFile], retained_row_count: int
) -> bool:
    if not new_files:
        return False
    old_rows = file.days[day]
    earliest = min(new_files, key=lambda new_file: new_file.days[day].first_time)
    first_time = earliest.days[day].first_time
    # A rolling export that has moved forward holds only the end of its first day.
    has_advanced = earliest.dates[0] == day and earliest.dates[-1] > file.dates[-1]
    if has_advanced and first_time > old_rows.first_time:
        return False
    if first_time > old_rows.last_time:  # the new rows continue the day
        return False
    if any(new_file.path == file.path for new_file in new_files):
        return True
    new_row_count = sum(new_file.days[day].row_count for new_file in new_files)
    return new_row_count >= MIN_REPLACEMENT_RATIO * retained_row_count
