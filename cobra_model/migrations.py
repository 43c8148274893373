"""Converts models of earlier format versions as they are read. Their scores do not change."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

# Version 1 had these constants for each objective.
VERSION_1_SHRINKAGE = {"next_item": 0.0, "next_day": 0.5}
VERSION_1_FACTOR_WEIGHTS = {"next_item": 5.0, "next_day": 2.5}
VERSION_1_TREND_SCALE = 10
VERSION_1_WEEKLY_FEATURES = slice(1, 3)
VERSION_2_ADDED_TREND_FEATURES = 3


def migrate_model(manifest: dict[str, Any], weights: dict[str, Tensor]) -> None:
    """Convert a model to the current format, in place.

    Args:
        manifest: The content of `model.json`, by stored names.
        weights: The content of `weights.safetensors`, by stored names.
    """
    if manifest["format_version"] > 1:
        return
    shrinkage = VERSION_1_SHRINKAGE[manifest["objective"]]
    factor_weight = VERSION_1_FACTOR_WEIGHTS[manifest["objective"]] / (1 - shrinkage)
    manifest["fusion"] |= {"vector_weight": 1.0, "factor_weight": factor_weight}
    manifest["settings"]["reranker"] = False
    manifest |= {"event_types": {}, "baselines": {}, "step_count": 0}

    # Version 1 shrank toward the mean of two trend features, which equals larger weights on them.
    trend_weights = F.pad(weights["trend_weights"], (0, VERSION_2_ADDED_TREND_FEATURES))
    added_weight = shrinkage / (1 - shrinkage) / 2
    trend_weights[0, VERSION_1_WEEKLY_FEATURES] += added_weight / VERSION_1_TREND_SCALE
    weights["trend_weights"] = trend_weights
