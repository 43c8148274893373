"""Ragged arrays: lists of different lengths, stored flat with a segment id per element."""

import numpy as np
from numpy.typing import NDArray

type IntArray = NDArray[np.int64]
type FloatArray = NDArray[np.floating]
type BoolArray = NDArray[np.bool_]


def expand_ranges(starts: IntArray, stops: IntArray) -> tuple[IntArray, IntArray]:
    """Concatenate `range(start, stop)` for many ranges.

    Args:
        starts: The first value of each range.
        stops: The exclusive end of each range.

    Returns:
        For each element, the index of its range and its value.
    """
    lengths = stops - starts
    segment_ids = np.repeat(np.arange(len(starts)), lengths)
    offsets = stops - lengths.cumsum()
    return segment_ids, np.arange(len(segment_ids)) + offsets[segment_ids]


def find_segment_starts(*keys: IntArray) -> BoolArray:
    """Find where runs of equal keys begin.

    Args:
        *keys: Arrays of equal length, which together form each element's key.

    Returns:
        A mask that is true for the first element, and wherever a key changes.
    """
    is_start = np.zeros(len(keys[0]), dtype=bool)
    is_start[:1] = True
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return is_start


def rank_within_groups(group_ids: IntArray) -> IntArray:
    """Number the elements of each group from 0, in their given order.

    Args:
        group_ids: Each element's group, in any order.

    Returns:
        For each element, the count of earlier elements in its group.
    """
    order = np.argsort(group_ids, kind="stable")
    sorted_ids = group_ids[order]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sorted_ids, sorted_ids)
    return ranks


def find_unique_values(values: IntArray) -> IntArray:
    """Compute `np.unique` by sorting, which is several times faster than NumPy's hash table.

    Args:
        values: An array of any shape.

    Returns:
        The distinct values in ascending order.
    """
    sorted_values = np.sort(values, axis=None)
    return sorted_values[find_segment_starts(sorted_values)]


def find_unique_rows(rows: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Find the distinct rows of a matrix of small non-negative integers.

    Args:
        rows: [N, L] matrix.

    Returns:
        The distinct rows in lexicographic order, each input row's index among them, and the
        count of each distinct row.
    """
    radix = rows.max(initial=0) + 1
    keys = rows @ radix ** np.arange(rows.shape[1])[::-1]
    _, first_indices, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return rows[first_indices], inverse, counts


def encode_pairs(major: IntArray, minor: IntArray) -> IntArray:
    """Encode pairs of 32-bit integers as 64-bit keys.

    Args:
        major: The first element of each pair.
        minor: The second element of each pair.

    Returns:
        Keys that sort by `major` and then by `minor`.
    """
    return (major << 32) + minor


def decode_pairs(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Invert `encode_pairs`.

    Args:
        keys: Encoded pairs, none of which has a negative second element.

    Returns:
        The first and the second element of each pair.
    """
    return keys >> 32, keys & 0xFFFFFFFF
