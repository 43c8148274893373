"""Operations on nested mappings, such as a parsed config."""

from collections.abc import Mapping
from typing import Any


def merge_mappings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two nested mappings recursively.

    Args:
        base: The default values.
        overrides: The values that take precedence.

    Returns:
        A new mapping. Neither argument is modified.
    """
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge_mappings(merged[key], value)
        else:
            merged[key] = value
    return merged


def flatten_mapping(nested: Mapping[Any, Any], expand_lists: bool = False) -> dict[str, Any]:
    """Flatten a nested mapping.

    Args:
        nested: The mapping to flatten.
        expand_lists: Whether to treat a list as a mapping from its indices.

    Returns:
        Each leaf value under its dotted key.
    """
    flat = {}
    for key, value in nested.items():
        if expand_lists and isinstance(value, list):
            value = dict(enumerate(value))
        if not isinstance(value, Mapping):
            flat[str(key)] = value
            continue
        for inner_key, leaf in flatten_mapping(value, expand_lists).items():
            flat[f"{key}.{inner_key}"] = leaf
    return flat
