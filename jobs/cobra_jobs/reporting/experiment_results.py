"""What the users of an A/B test did after their exposure, and whether the arms differ."""

import datetime as dt
from collections.abc import Iterable, Iterator
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from deltalake import DeltaTable
from scipy import stats

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.registry.experiments import CHALLENGER, CONTROL, Experiment
from cobra_jobs.reporting.summary import Json
from cobra_jobs.workspace.layout import Workspace, find_latest_check
from feature_store.schemas import DAY, REVENUE, TIME, USER
from feature_store.storage.arrow_tables import open_dataset

CONFIDENCE_LEVEL = 0.95
MIN_SAMPLE_RATIO_P_VALUE = 0.001


def build_experiment_results(config: Config, experiment: Experiment) -> Json:
    """Measure an experiment on the clean log, as the last `check` left it.

    Args:
        config: The project's config.
        experiment: A running or stopped experiment.

    Returns:
        The object that `cobra experiment --json` prints.
    """
    workspace = Workspace(config.workspace)
    if not DeltaTable.is_deltatable(str(workspace.exposures)):
        raise JobError("No user has been exposed yet. `cobra serve` logs requests with a user_id.")
    is_this_experiment = pc.field("experiment") == experiment.name
    exposures = open_dataset(workspace.exposures).to_table(filter=is_this_experiment)
    first_exposures = exposures.group_by([USER, "arm"]).aggregate([(TIME, "min")])
    users = first_exposures.rename_columns({f"{TIME}_min": TIME}).to_pandas().set_index(USER)
    events = _stream_events(config, workspace, experiment)
    outcomes = compute_outcomes(users, events, has_revenue=bool(config.events.revenue))
    settings = experiment.model_dump(mode="json") | {"running": not experiment.stopped}
    return settings | compare_arms(outcomes, experiment.share)


def compute_outcomes(
    users: pd.DataFrame, event_batches: Iterable[pd.DataFrame], has_revenue: bool
) -> pd.DataFrame:
    """Total each user's events since their first exposure.

    Args:
        users: Indexed by user id, with the `time` of the first exposure.
        event_batches: Events with `user_id`, `time` and `revenue`.
        has_revenue: Whether a conversion is an event with revenue, and not any event.

    Returns:
        `users` with the column `conversion`, and with `revenue` if `has_revenue`.
    """
    revenue = pd.Series(0.0, users.index)
    conversion = pd.Series(0.0, users.index)
    exposure_times = users[TIME].dt.floor("s").rename("exposure_time")  # many logs keep seconds
    for batch in event_batches:
        events = batch.join(exposure_times, USER, how="inner")
        events = events[events[TIME] >= events["exposure_time"]]
        batch_revenue = events.groupby(USER)[REVENUE].sum()
        revenue[batch_revenue.index] += batch_revenue
        if has_revenue:
            events = events[events[REVENUE] > 0]
        conversion[events[USER].unique()] = 1
    outcomes = users.assign(conversion=conversion)
    return outcomes.assign(revenue=revenue) if has_revenue else outcomes


def compare_arms(outcomes: pd.DataFrame, share: float) -> Json:
    """Estimate the challenger's lift. The unit is the user, whose requests are not independent.

    Args:
        outcomes: From `compute_outcomes`, with the column `arm`.
        share: The challenger's planned fraction of users.

    Returns:
        The size of each arm, a sample ratio test, and the lift of each metric.
    """
    control = outcomes[outcomes["arm"] == CONTROL]
    challenger = outcomes[outcomes["arm"] == CHALLENGER]
    if min(len(control), len(challenger)) < 2:
        raise JobError(f"Too few users so far: {len(control)} and {len(challenger)} in the arms.")
    p_value = stats.binomtest(len(challenger), len(outcomes), share).pvalue
    return {
        "users": {CONTROL: len(control), CHALLENGER: len(challenger)},
        "sample_ratio": {"p_value": p_value, "sound": bool(p_value >= MIN_SAMPLE_RATIO_P_VALUE)},
        "metrics": {
            name: _estimate_lift(control[name].to_numpy(), challenger[name].to_numpy())
            for name in ("conversion", "revenue")
            if name in outcomes
        },
    }


def _estimate_lift(control: np.ndarray, challenger: np.ndarray) -> Json:
    """The interval is the delta method's, on the log of the ratio of means."""
    means = {CONTROL: control.mean(), CHALLENGER: challenger.mean()}
    if min(means.values()) <= 0:
        return means | {"lift": None, "interval": None, "significant": False}
    relative_errors = [stats.sem(arm) / arm.mean() for arm in (control, challenger)]
    z_scores = np.array(stats.norm.interval(CONFIDENCE_LEVEL))
    ratio = means[CHALLENGER] / means[CONTROL]
    low, high = ratio * np.exp(np.hypot(*relative_errors) * z_scores) - 1
    return means | {"lift": ratio - 1, "interval": [low, high], "significant": not low <= 0 <= high}


def _stream_events(
    config: Config, workspace: Workspace, experiment: Experiment
) -> Iterator[pd.DataFrame]:
    check = find_latest_check(config)
    assert check and experiment.started
    first_day = str(experiment.started.astimezone(ZoneInfo(config.time_zone)).date())
    days = [day for day in check.output.valid_days if day >= first_day]
    if not days:
        raise JobError("The log has no valid day since the start. `cobra check` reads new files.")
    end_time = experiment.stopped or dt.datetime.max.replace(tzinfo=dt.UTC)
    for day in days:
        condition = pc.field(TIME) <= end_time
        if config.is_daily:
            condition &= pc.field(DAY) == dt.date.fromisoformat(day)
        events = open_dataset(workspace.root / check.output.day_directories[day] / "events")
        for batch in events.to_batches([USER, TIME, REVENUE], filter=condition):
            yield batch.to_pandas()
