"""Checks the semantic IDs. It counts distinct texts, because equal texts must share an ID."""

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from feature_store.checks.rules import Rule, enforce_rules

MIN_TEXTS_PER_CODE = 4  # with fewer, uneven use of the codebook can be chance
MIN_CODEBOOK_USAGE = 0.25
MAX_SHARD_SHARE = 0.5
MAX_SHARD_SIZE_RATIO = 4  # to an even shard; it raises the limit where few codes are usable
REMEDY = "Give items more distinctive text, or raise model.ids.steps."


def validate_semantic_ids(
    semantic_ids: NDArray[np.int64],
    text_indices: NDArray[np.int64],
    codebook_size: int,
    page_path: UPath,
) -> None:
    """Check that every item has an ID, and that the IDs have not collapsed.

    Args:
        semantic_ids: The codes of each item, of shape [items, levels].
        text_indices: The index of each item's text among the distinct texts, of shape [items].
        codebook_size: The number of codes on each level.
        page_path: The Data Docs page to write.

    Raises:
        DataError: A check failed.
    """
    _, first_item_indices = np.unique(text_indices, return_index=True)
    ids_by_text = semantic_ids[first_item_indices]
    text_count, level_count = ids_by_text.shape
    usable_code_count = 1
    if level_count:
        usable_code_count = min(codebook_size, max(1, text_count // MIN_TEXTS_PER_CODE))

    has_valid_id = ((semantic_ids >= 0) & (semantic_ids < codebook_size)).all(axis=1)
    first_codes = np.unique(ids_by_text[:, :1], axis=0)
    _, shard_sizes = np.unique(ids_by_text, axis=0, return_counts=True)
    metrics = {
        "without_id": float(np.count_nonzero(~has_valid_id)),
        "collapse": len(first_codes) / usable_code_count,
        "giant_shard": shard_sizes.max() / text_count,
    }
    max_shard_share = max(MAX_SHARD_SHARE, MAX_SHARD_SIZE_RATIO / usable_code_count)
    rules = [
        Rule("without_id", "the number of items with no ID", REMEDY, max_value=0),
        Rule("collapse", "the share of first codes in use", REMEDY, min_value=MIN_CODEBOOK_USAGE),
        Rule("giant_shard", "one ID's share of the texts", REMEDY, max_value=max_shard_share),
    ]
    enforce_rules("The semantic IDs", metrics, rules, page_path)
