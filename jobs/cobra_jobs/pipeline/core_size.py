"""Recognizes a k-core that is too small a part of the log to learn from."""

import datetime as dt

from feature_store.settings import SplitSettings
from feature_store.transforms.kcore import KCore

# A core is degenerate if it keeps under `MIN_SHARE` of the events, or if it has under
# `SMALL_CORE_EVENTS` and keeps under `MIN_SMALL_CORE_SHARE`.
MIN_SHARE = 0.01
SMALL_CORE_EVENTS = 1000
MIN_SMALL_CORE_SHARE = 0.2


def find_core_problem(core: KCore, settings: SplitSettings, date: dt.date | None) -> str | None:
    """Check the size of a k-core against the events that it was computed from.

    Args:
        core: The k-core.
        settings: The `split` section.
        date: The test day, or `None` under leave-one-out.

    Returns:
        The problem and its remedy if the core is empty or degenerate, and otherwise `None`.
    """
    min_share = MIN_SMALL_CORE_SHARE if core.event_count < SMALL_CORE_EVENTS else MIN_SHARE
    if core.event_count and core.event_count >= min_share * core.input_event_count:
        return None
    scope = "the log"
    remedy = "Give it more events, or lower split.core."
    if date:
        scope = f"the {settings.window_days} days before {date}"
        remedy = "Lower split.core, raise split.window_days, or set split.kind: leave_one_out."
    if not core.event_count:
        return (
            f"There is no {settings.core}-core in {scope}: no set of users and items has "
            f"{settings.core} events each. {remedy}"
        )
    return (
        f"The {settings.core}-core of {scope} is too small to learn from: it has "
        f"{core.user_count:,} users and {core.event_count:,} of the {core.input_event_count:,} "
        f"events, expected at least {min_share:.0%} of them. {remedy}"
    )
