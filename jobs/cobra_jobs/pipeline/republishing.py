"""Publishes the champion's recommendations from stored data, with no source file or new model."""

import datetime as dt
from dataclasses import replace
from functools import partial

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.pipeline.runner import run_stage
from cobra_jobs.pipeline.stages import PUBLISH_STAGE
from cobra_jobs.pipeline.stages.finalizers import finalize_publish
from cobra_jobs.registry.promotion_log import PromotionLog
from cobra_jobs.workspace.layout import find_latest_check
from cobra_jobs.workspace.leases import hold_lease
from cobra_jobs.workspace.outputs import CheckOutput
from cobra_jobs.workspace.published_table import list_published_days

MAX_DATA_AGE = dt.timedelta(7)


def republish_champion(
    config: Config, date: dt.date | None = None, allow_smaller: bool = False
) -> None:
    """Run `publish` on the latest clean data.

    Args:
        config: The project's config.
        date: The day to publish if the log has it, even as a refused day, and otherwise the last
            one before it. The default is the newest day that is published or has a champion.
        allow_smaller: Whether the result may replace a much larger table.

    Raises:
        JobError: If there is no champion, or no recent clean data.
    """
    context = RunContext(Plan.without_sources(config, date))
    workspace = context.workspace
    with hold_lease(workspace):
        champion = PromotionLog.from_workspace(workspace).get_champion()
        if not champion:
            raise JobError(f"{workspace.root} has no champion yet. `cobra run` trains one.")
        check = find_latest_check(config)
        if not check:
            raise JobError("The catalogue's columns have changed. Run `cobra check`, then retry.")
        context.results.add_result(check)
        if date:
            context.results.date = _find_last_day(check.output, date)
        elif config.is_daily:
            champion_day = str(champion.date or max(check.output.valid_days))
            newest_day = max([champion_day, *list_published_days(workspace)])
            context.results.date = dt.date.fromisoformat(newest_day)
        finalize = partial(finalize_publish, allow_smaller=allow_smaller)
        run_stage(context, replace(PUBLISH_STAGE, finalize=finalize))


def _find_last_day(check: CheckOutput, date: dt.date) -> dt.date:
    days = [day for day in check.day_digests if str(date - MAX_DATA_AGE) <= day <= str(date)]
    if not days:
        raise JobError(f"The log has no day in the week up to {date}, so nothing is published.")
    return dt.date.fromisoformat(max(days))
