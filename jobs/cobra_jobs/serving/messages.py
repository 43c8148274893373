"""Requests and responses. The model declares the options; this adds the size limits."""

import datetime as dt
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from cobra_model.ranking import options
from feature_store.ids import normalize_id

MAX_BODY_BYTES = 256 * 1024
MAX_TEXT_LENGTH = 256
MAX_K = 2000
MAX_HISTORY_LENGTH = 2000
MAX_EXCLUDED_ITEMS = 5000
MAX_ALLOWED_ITEMS = 10_000
MAX_FILTERS = 16
MIN_YEAR = 1900
MAX_YEAR = 2200


def _validate_year(time: dt.datetime) -> dt.datetime:
    if not MIN_YEAR <= time.year <= MAX_YEAR:
        raise ValueError(f"the year must be from {MIN_YEAR} to {MAX_YEAR}, not {time.year}")
    return time


Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]
Id = Annotated[Text, AfterValidator(normalize_id)]


class Event(BaseModel):
    """An entry of a history, with its time and its type."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    item_id: Id
    time: Annotated[dt.datetime, AfterValidator(_validate_year)] | None = None
    type: Text | None = Field(None, description="The default is the log's most frequent type.")


class _LimitedOptions(options.SimilarOptions):
    model_config = ConfigDict(str_max_length=MAX_TEXT_LENGTH)

    k: Annotated[options.TopK, Field(le=MAX_K)] = options.DEFAULT_K
    exclude: Annotated[options.ExcludedIds, Field(max_length=MAX_EXCLUDED_ITEMS)] = Field([])
    allow: Annotated[options.AllowedIds, Field(max_length=MAX_ALLOWED_ITEMS)] = None
    filters: Annotated[options.Filters, Field(max_length=MAX_FILTERS)] = Field({})


class RecommendRequest(_LimitedOptions, options.RequestOptions):
    """The body of `POST /recommend`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user_id": "17850", "k": 10}]})

    user_id: Id | None = Field(None, description="The user whose stored history to start from.")
    history: list[Id | Event] = Field(
        [], max_length=MAX_HISTORY_LENGTH, description="Items, oldest first, after any stored ones."
    )


class SimilarRequest(_LimitedOptions):
    """The body of `POST /similar`."""

    item_id: Id


class RecommendedItem(BaseModel):
    """One entry of a list. The optional fields need `details`."""

    item_id: str
    score: float
    title: str | None = None
    semantic_id: list[int] | None = None
    source: str | None = Field(None, description="`cascade`, `repeat`, `item_knn` or `trending`.")
    id_score: float | None = None
    item_score: float | None = None


class RecommendResponse(BaseModel):
    """A list of items, and what it was computed from."""

    model_version: int
    date: dt.date = Field(description="The last day of the stored histories and trends.")
    items: list[RecommendedItem]
    trending: bool = Field(False, description="No history was known, so the items are trending.")
    unknown_items: list[str] = Field([], description="Ids that were skipped as unknown.")
    baseline: str | None = Field(None, description="The baseline that ranked, if no model did.")
    arm: str | None = Field(None, description="The user's arm of a running experiment.")
