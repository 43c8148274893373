from collections import Counter

import numpy as np
import pytest

from feature_store.transforms.kcore import compute_k_core


def compute_reference_core(events, k):
    user_counts = Counter(user for user, _ in events)
    item_counts = Counter(item for _, item in events)
    kept = [(user, item) for user, item in events if min(user_counts[user], item_counts[item]) >= k]
    return kept if len(kept) == len(events) else compute_reference_core(kept, k)


def generate_events(k):
    """Forty unconnected random graphs, so that one Spark run covers them all, and a path."""
    rng = np.random.default_rng(k)
    events = []
    for graph in range(40):
        user_count, item_count, event_count = rng.integers(1, [12, 12, 20 * k])
        pairs = rng.integers([user_count, item_count], size=(event_count, 2))
        events += [(f"{graph}-{user}", f"{graph}-{item}") for user, item in pairs]
    # At k = 2, each iteration removes only the ends of the path.
    return events + [(f"path{edge // 2}", f"path{(edge + 1) // 2}") for edge in range(16)]


@pytest.mark.parametrize("k", [2, 5])
def test_k_core_equals_the_reference(build_frame, k):
    events = generate_events(k)
    expected = compute_reference_core(events, k)
    assert 0 < len(expected) < len(events)

    core = compute_k_core(build_frame(events, "user_id", "item_id"), k)

    assert sorted((row.user_id, row.item_id) for row in core.events.collect()) == sorted(expected)
    assert core.user_count == len({user for user, _ in expected})
    assert core.item_count == len({item for _, item in expected})
    assert core.event_count == len(expected)
    assert core.input_event_count == len(events)
