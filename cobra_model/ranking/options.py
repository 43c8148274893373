"""The options of a request.

Each option's type and limits are declared once, as an annotated type. A subclass adds a limit
by wrapping that type: `k: Annotated[TopK, Field(le=2000)] = DEFAULT_K`.
"""

from decimal import Decimal
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, ConfigDict, Field

from cobra_model.data.item_ids import format_id
from cobra_model.settings import Seen, Settings

DEFAULT_K = 10


def _format_scalar_id(value: object) -> object:
    """Convert a number or an array element to text. pydantic validates any other value."""
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float | Decimal | np.number | pa.Scalar):
        return format_id(value)
    return value


def _wrap_in_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


class Range(Settings):
    """An inclusive range of numbers. A missing bound is unlimited."""

    min: float | None = None
    max: float | None = None


ItemId = Annotated[str, BeforeValidator(_format_scalar_id)]
FilterValues = Annotated[list[str], BeforeValidator(_wrap_in_list)]

TopK = Annotated[int, Field(ge=1, description="The number of items to return.")]
ExcludedIds = Annotated[list[ItemId], Field(description="The ids of items never to return.")]
AllowedIds = Annotated[
    list[ItemId] | None, Field(description="The ids of the only items that may be returned.")
]
Filters = Annotated[
    dict[str, Range | FilterValues],
    Field(description="For each catalogue column, the allowed values or a range of numbers."),
]
Tau = Annotated[
    float | None,
    Field(ge=0, le=100, description="BeamFusion's τ. A lower value draws on more semantic IDs."),
]
Psi = Annotated[
    float | None,
    Field(gt=0, le=1000, description="BeamFusion's ψ. A higher value favours an ID's best items."),
]
PerId = Annotated[
    int | None, Field(ge=1, description="The maximum number of items with the same semantic ID.")
]


class SimilarOptions(Settings):
    """The options of a request for similar items."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    k: TopK = DEFAULT_K
    exclude: ExcludedIds = Field(default=[])
    allow: AllowedIds = None
    filters: Filters = Field(default={})


class RequestOptions(SimilarOptions):
    """The options of a request for recommendations."""

    tau: Tau = None
    psi: Psi = None
    seen: Seen | None = Field(None, description="Whether the history's items may be returned.")
    per_id: PerId = None
    details: bool = Field(
        False, description="If true, add each item's title, semantic ID, source and score factors."
    )
