import datetime as dt

import pytest

from cobra_jobs.errors import JobError
from cobra_jobs.operations.champion import choose_version
from cobra_jobs.registry.promotion_log import ModelVersion, PromotionEvent, PromotionLog
from cobra_jobs.workspace.migrations import migrate_promotion_entries


def build_log(*steps):
    """Each step is an action and a version. A gate's step may add the parent's version."""
    events = []
    for action, version, *parent in steps:
        model = None
        if action in ("promote", "refuse", "hold"):
            model = ModelVersion.model_construct(
                version=version,
                date=dt.date(2024, 3, version),
                parent=parent[0] if parent else None,
                passed=action != "refuse",
            )
        events.append(PromotionEvent(action=action, version=version, who="", why="", model=model))
    return PromotionLog(events)


THREE_PROMOTIONS = [("promote", 1), ("promote", 2, 1), ("promote", 3, 2)]


@pytest.mark.parametrize(
    ("later_steps", "champions", "revoked"),
    [
        ([], [1, 2, 3], set()),
        ([("rollback", 2)], [1, 2], {3}),
        ([("rollback", 1)], [1], {2, 3}),
        ([("rollback", 2), ("rollback", 1)], [1], {2, 3}),
        ([("hold", 4, 3), ("hold", 5, 4), ("rollback", 2)], [1, 2], {3, 4, 5}),
        ([("refuse", 4), ("rollback", 4)], [1, 2, 4], {3}),
        ([("rollback", 2), ("approve", 3)], [1, 2, 3], set()),
        ([("hold", 4, 3), ("rollback", 2), ("approve", 4)], [1, 2, 4], {3}),
    ],
)
def test_rollbacks_decide_the_succession(later_steps, champions, revoked):
    log = build_log(*THREE_PROMOTIONS, *later_steps)
    assert [model.version for model in log.list_champions()] == champions
    assert log.get_revoked_versions() == revoked


def test_a_past_day_has_the_champion_of_its_time():
    log = build_log(*THREE_PROMOTIONS)
    assert log.get_champion(as_of=dt.date(2024, 3, 2)).version == 2
    assert log.get_champion(as_of=dt.date(2024, 2, 1)) is None


def test_approve_takes_a_refused_model_by_default_only_if_there_is_no_champion():
    assert choose_version(build_log(("refuse", 1), ("refuse", 2)), "approve", None) == 2
    log = build_log(("promote", 1), ("refuse", 2))
    with pytest.raises(JobError, match="--version"):
        choose_version(log, "approve", None)
    assert choose_version(log, "approve", 2) == 2


def test_version_numbers_that_mlflow_reused_are_made_unique():
    def build_entry(action, version, parent=None):
        model = {"version": version, "parent": parent, "rival": parent} if action != "pin" else None
        return {"format_version": 1, "action": action, "version": version, "candidate": model}

    entries = [
        build_entry("promote", 1),
        build_entry("refuse", 1, parent=1),  # the first model in a new store
        build_entry("promote", 2, parent=1),
        build_entry("pin", 2),
    ]
    migrated = migrate_promotion_entries(entries)
    assert [entry["version"] for entry in migrated] == [1, 2, 3, 3]
    assert [entry["candidate"]["parent"] for entry in migrated[:3]] == [None, 1, 2]
