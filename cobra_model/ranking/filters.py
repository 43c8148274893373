"""The item mask of a request."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cobra_model.data.item_ids import UNKNOWN_ITEM
from cobra_model.data.ragged import BoolArray
from cobra_model.errors import RequestError
from cobra_model.ranking.options import Range, SimilarOptions
from cobra_model.retrieval.snapshot import Snapshot

# A number, optionally after a currency symbol of up to three characters.
NUMBER_PATTERN = r"^[^\d.-]{0,3}(?P<number>-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)$"
LIST_SEPARATOR_PATTERN = r", |\|"


def build_item_mask(snapshot: Snapshot, options: SimilarOptions) -> BoolArray:
    """Apply availability, `allow` and `filters`.

    Args:
        snapshot: The items.
        options: The request's options. `exclude` is left to postprocessing.

    Returns:
        [N] mask of the allowed items.

    Raises:
        RequestError: If a filter names a column that the catalogue lacks.
    """
    allowed = snapshot.metadata.available.copy()
    if options.allow is not None:
        item_indices = snapshot.id_map.get_indices(options.allow)
        is_listed = np.zeros_like(allowed)
        is_listed[item_indices[item_indices != UNKNOWN_ITEM]] = True
        allowed &= is_listed
    columns = snapshot.metadata.columns
    for name, condition in options.filters.items():
        if name not in columns.column_names:
            raise RequestError(
                f"There is no column {name!r} for `filters`. The columns are: "
                f"{', '.join(columns.column_names)}. `items.attributes` adds others."
            )
        column = columns[name].combine_chunks()
        if isinstance(condition, Range):
            allowed &= _match_range(column, condition)
        else:
            allowed &= _match_values(column, condition)
    return allowed


def _match_range(column: pa.Array, bounds: Range) -> BoolArray:
    number_texts = pc.struct_field(pc.extract_regex(column, NUMBER_PATTERN), "number")
    numbers = number_texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    lower_bound = -np.inf if bounds.min is None else bounds.min
    upper_bound = np.inf if bounds.max is None else bounds.max
    return (numbers >= lower_bound) & (numbers <= upper_bound)


def _match_values(column: pa.Array, values: list[str]) -> BoolArray:
    """Match the whole text, or one element of a list such as `red, tall` or `Comedy|Drama`."""
    value_set = pa.array(values, pa.string())
    matches = pc.is_in(column, value_set).to_numpy(zero_copy_only=False)
    elements = pc.split_pattern_regex(column, LIST_SEPARATOR_PATTERN)
    element_matches = pc.is_in(elements.flatten(), value_set)
    matches[pc.list_parent_indices(elements).filter(element_matches).to_numpy()] = True
    return matches
