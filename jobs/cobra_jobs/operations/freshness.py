"""Whether the champion and the published table are still recent."""

import datetime as dt

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.pipeline.arrival import get_last_finished_day
from cobra_jobs.registry.promotion_log import PromotionLog
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.published_table import list_published_days


def require_freshness(config: Config) -> None:
    """Compare the age of the champion and of the table with the limits under `alerts`.

    Args:
        config: The project's config.

    Raises:
        JobError: If either is missing or too old.
    """
    workspace = Workspace(config.workspace)
    champion = PromotionLog.from_workspace(workspace).get_champion()
    published_days = list_published_days(workspace)
    if not champion or not champion.date or not published_days:
        raise JobError(f"{config.name} has no champion with published lists for a day.")
    published_day = dt.date.fromisoformat(published_days[-1])
    subjects = [
        (f"The champion, version {champion.version},", champion.date, config.alerts.champion_days),
        ("The published table", published_day, config.alerts.published_days),
    ]
    problems = []
    for subject, day, limit in subjects:
        age = _count_open_days_since(config, day)
        if age > limit:
            problems.append(f"{subject} is from {day}, {age} open days ago; the limit is {limit}.")
    if problems:
        raise JobError(" ".join([*problems, "`cobra status` says why."]))


def _count_open_days_since(config: Config, day: dt.date) -> int:
    day_count = (get_last_finished_day(config) - day).days
    later_days = [day + dt.timedelta(offset + 1) for offset in range(day_count)]
    return len([later_day for later_day in later_days if not config.events.is_closed(later_day)])
