"""Summaries of files, days and catalogues, which checks read and stages store as JSON."""

import datetime as dt

from pydantic import BaseModel, ConfigDict

TRAFFIC_BIN_SECONDS = 600


def compute_rejected_share(rejected_count: int, row_count: int) -> float:
    """Compute the share of unreadable rows, allowing one, such as a total at the end of a file.

    Args:
        rejected_count: Number of rejected rows.
        row_count: Number of all rows.

    Returns:
        The share of the rows that are rejected, not counting the first.
    """
    if rejected_count <= 1:
        return 0
    return (rejected_count - 1) / row_count


class _Summary(BaseModel):
    model_config = ConfigDict(frozen=True)


class FileDaySummary(_Summary):
    """The rows that one source file has on one day.

    Attributes:
        file: Path of the source file.
        day: The day, or None for rows whose time is unreadable or outside the years 1 to 9999.
        row_count: Number of rows of any status.
        rejected_count: Number of rejected rows.
        rejection_reason: The most frequent reason for a rejection, if there is any.
        first_event_time: The earliest time, in seconds since 1970 UTC, if any is readable.
        last_event_time: The latest time, likewise.
    """

    file: str
    day: dt.date | None
    row_count: int
    rejected_count: int
    rejection_reason: str | None
    first_event_time: int | None
    last_event_time: int | None


class FileSummary(_Summary):
    """The result of reading one source file.

    Attributes:
        path: Path of the file.
        day: The date in the path, if there is one.
        row_count: Number of rows of any status.
        rejected_count: Number of rejected rows.
        rejection_reason: The most frequent reason for a rejection, if there is any.
        error_message: Why the file could not be read at all, or None.
    """

    path: str
    day: dt.date | None = None
    row_count: int = 0
    rejected_count: int = 0
    rejection_reason: str | None = None
    error_message: str | None = None

    @property
    def unreadable_share(self) -> float:
        """The value that `checks.max_rejected` limits. It is 1 if the whole file is unreadable."""
        if self.error_message:
            return 1
        return compute_rejected_share(self.rejected_count, self.row_count)


class DaySummary(_Summary):
    """The rows of one day. Each row is kept, filtered, anonymous, rejected or a duplicate.

    Attributes:
        label: The ISO date, `schemas.NO_DAY` or `schemas.WHOLE_LOG`.
        digest: Changes with the deduplicated rows, but not with their order or their files.
        row_count: Number of rows read.
        kept_count: Number of events.
        filtered_count: Number of filtered rows.
        anonymous_count: Number of rows without a user.
        rejected_count: Number of unreadable rows.
        duplicate_count: Number of rows that only repeat an event.
        deduplicated_count: Number of rows of any status, after deduplication.
        deduplicated_anonymous_count: Number of rows without a user, after deduplication.
        unknown_item_count: Number of events whose item is not in the catalogue.
        user_count: Number of distinct users with an event.
        top_user_event_count: Number of events of the user who has the most.
        top_item_event_count: Number of events of the item that has the most.
        top_item_user_count: Number of distinct users of that item.
        traffic: Deduplicated rows by local time of day, in bins of `TRAFFIC_BIN_SECONDS`.
    """

    label: str
    digest: str
    row_count: int
    kept_count: int
    filtered_count: int
    anonymous_count: int
    rejected_count: int
    duplicate_count: int
    deduplicated_count: int
    deduplicated_anonymous_count: int
    unknown_item_count: int = 0
    user_count: int = 0
    top_user_event_count: int = 0
    top_item_event_count: int = 0
    top_item_user_count: int = 0
    traffic: dict[int, int] = {}


class CatalogueSummary(_Summary):
    """One snapshot of the catalogue.

    Attributes:
        digest: Changes with any item's description, but not with the order of rows.
        item_count: Number of items.
    """

    digest: str
    item_count: int
