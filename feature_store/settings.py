"""The config sections that say where the data is, and how it is validated and split."""

import codecs
import datetime as dt
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from feature_store.ids import normalize_id

# A user without events in `split.history_days` keeps those of this many days as history.
MAX_HISTORY_DAYS = 365
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _wrap_string_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


StringList = Annotated[list[str], BeforeValidator(_wrap_string_in_list)]
Share = Annotated[float, Field(ge=0, le=1)]
FileFormat = Literal["csv", "json", "parquet", "delta"]
# The `type` of a Great Expectations expectation, and its keyword arguments.
ExpectationConfig = dict[str, Any]


class Settings(BaseModel):
    """Base class of a config section: immutable, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Source(Settings):
    """The location and format of source files."""

    path: str = Field(description="The file, directory, glob pattern or Delta table to read.")
    format: FileFormat | None = Field(
        None, description="The format of the files. By default, each file's extension decides."
    )
    separator: str | None = Field(
        None,
        min_length=1,
        max_length=1,
        description="The delimiter of CSV files. By default, it is detected for each file.",
    )
    encoding: str = Field(
        "utf-8", description="The text encoding of CSV files, such as `cp1252` or `utf-16`."
    )
    columns: StringList = Field(
        [], description="The column names of CSV files that have no header, in order."
    )

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(
                f"'{encoding}' is not a known encoding; use a name such as utf-8, cp1252 or utf-16"
            ) from None


class EventSource(Source):
    """The `events` section: the event log, its columns and its delivery schedule."""

    user: str = Field(description="The column that holds the user id.")
    item: str = Field(description="The column that holds the item id.")
    time: str = Field(description="The column that holds the time of the event.")
    time_format: str | None = Field(
        None,
        description="The Spark pattern of the times, such as `dd/MM/yyyy HH:mm`. ISO and epoch "
        "times do not need one.",
    )
    type: str | None = Field(
        None, description="The column that holds the event's type, such as `click` or a rating."
    )
    target_types: StringList = Field(
        [],
        description="The types to predict and to score on, in any letter case. Other types are "
        "input only. The default is all types.",
    )
    where: str | None = Field(
        None, description="Only rows that meet this Spark SQL condition are events."
    )
    revenue: str | None = Field(
        None,
        description="This Spark SQL expression, such as `Quantity * UnitPrice`, gives an event's "
        "revenue for the results of experiments.",
    )
    delay_hours: float = Field(
        0, ge=0, description="A day counts as finished this many hours after its midnight."
    )
    marker: str | None = Field(
        None,
        description="A day counts as finished, even before the delay has passed, once this file "
        "exists. An example is `logs/{day}.done`.",
    )
    deadline_hours: float = Field(
        6, ge=0, description="The DAG waits this many hours after the delay for a day's logs."
    )
    closed: StringList = Field([], description="No logs are expected on these weekdays and dates.")

    @field_validator("closed")
    @classmethod
    def _normalize_closed_days(cls, values: list[str]) -> list[str]:
        return [_normalize_weekday_or_date(value) for value in values]

    @field_validator("target_types")
    @classmethod
    def _normalize_types(cls, names: list[str]) -> list[str]:
        return sorted({normalize_id(name).lower() for name in names})

    @model_validator(mode="after")
    def _require_type_column(self) -> Self:
        if self.target_types and not self.type:
            raise ValueError("target_types needs events.type, the column that holds the types")
        return self

    @property
    def required_columns(self) -> list[str]:
        """The columns that every event file must have."""
        type_columns = [self.type] if self.type else []
        return [self.user, self.item, self.time, *type_columns]

    def is_closed(self, day: dt.date) -> bool:
        """Test whether `closed` lists a day.

        Args:
            day: The day to test.

        Returns:
            Whether its date or its weekday is listed.
        """
        return str(day) in self.closed or WEEKDAYS[day.weekday()] in self.closed


def _normalize_weekday_or_date(value: str) -> str:
    for weekday in WEEKDAYS:
        if value.lower() in (weekday, weekday[:3]):
            return weekday
    try:
        return str(dt.date.fromisoformat(value))
    except ValueError:
        raise ValueError(
            f"'{value}' is invalid; use weekdays and dates, such as [saturday, 2024-12-25]"
        ) from None


class ItemSource(Source):
    """The `items` section: the catalogue and its columns."""

    path: str = Field(
        "",
        description="The file, directory, glob pattern or Delta table to read. Without it, the "
        "items are those of the events.",
    )
    id: str = Field("", description="The column that holds the item id. `path` requires it.")
    text: StringList = Field([], description="The model reads these columns as an item's text.")
    embedding: str | None = Field(
        None,
        description="This column holds your own item vectors, which replace the text embeddings.",
    )
    attributes: StringList = Field(
        [], description="Requests can filter on these columns, as well as on those of `text`."
    )
    available: str | None = Field(
        None,
        description="This column says whether an item can be recommended, as true or false or as "
        "a stock level. An empty value counts as available.",
    )
    launched: str | None = Field(
        None, description="This column holds the date on which each item was launched."
    )
    exclude: StringList = Field(
        [], description="The items with these ids are never trained on, scored or recommended."
    )

    @field_validator("exclude")
    @classmethod
    def _normalize_ids(cls, item_ids: list[str]) -> list[str]:
        return [normalize_id(item_id) for item_id in item_ids]

    @model_validator(mode="after")
    def _require_columns_with_path(self) -> Self:
        if not self.path:
            if any(self.required_columns):
                raise ValueError("give items.path, or leave out the columns of the catalogue")
            return self
        if not self.id:
            raise ValueError("give items.id, the column that holds the item id")
        if not self.text and not self.embedding:
            raise ValueError("give items.text, the columns that describe an item")
        return self

    @property
    def required_columns(self) -> list[str]:
        """The columns that every catalogue file must have. Workspaces store a hash of the list."""
        optional_columns = (self.embedding, self.available, self.launched)
        configured_columns = [name for name in optional_columns if name]
        return [self.id, *self.text, *self.attributes, *configured_columns]


# Workspaces store a hash of these fields, so a new field or default forces a full retrain.
class SplitSettings(Settings):
    """The `split` section: which events are trained on, and which are held out."""

    kind: Literal["daily", "leave_one_out"] = Field(
        "daily",
        description="`daily` tests on one whole day, and `leave_one_out` on each user's last "
        "event.",
    )
    window_days: int = Field(
        60,
        ge=2,
        le=MAX_HISTORY_DAYS,
        description="Training uses this many days before the test day.",
    )
    history_days: int = Field(
        120,
        ge=2,
        le=MAX_HISTORY_DAYS,
        description="Users' histories and items' counts cover this many days, or `window_days` if "
        "that is more.",
    )
    core: int = Field(
        5, ge=1, description="A user or an item needs this many events to be trained on."
    )
    test_users: int = Field(
        100_000,
        ge=1,
        le=1_000_000,
        description="If there are more test users than this, a random sample of them is scored.",
    )
    ties: Literal["item_id", "shuffle"] = Field(
        "item_id",
        description="Leave-one-out orders events that have the same time by item id, as published "
        "splits do, or shuffles them. The daily split always shuffles them.",
    )

    @property
    def history_day_count(self) -> int:
        """The days that histories cover, which include the training window."""
        return max(self.history_days, self.window_days)


class CheckSettings(Settings):
    """The `checks` section: the limits of the built-in checks, and custom expectations."""

    max_rejected: Share = Field(
        0.05, description="A file or a day is refused if over this share of its rows is unreadable."
    )
    max_anonymous: Share = Field(
        0.95, description="A day is refused if over this share of its rows has no user."
    )
    max_unknown_items: Share = Field(
        0.25,
        description="A day is refused if over this share of its events names an item that is not "
        "in the catalogue.",
    )
    min_volume: Share = Field(
        0.3, description="A day is refused if it has under this share of the usual number of rows."
    )
    min_users: Share = Field(
        0.2, description="A day is refused if it has under this share of the usual number of users."
    )
    max_missed: Share = Field(
        0.35,
        description="A day is refused if over this share of the usual traffic comes later in the "
        "day than its last row.",
    )
    max_flood: Share = Field(
        0.4,
        description="A day is refused if one user or one item has over this share of its events, "
        "unless that is normal for the log.",
    )
    min_catalogue: Share = Field(
        0.7,
        description="A catalogue is refused if it has fewer than this share of the items of the "
        "last valid one.",
    )
    min_published: Share = Field(
        0.7,
        description="A publish is refused if it has fewer than this share of the live table's "
        "users, or of its items per user.",
    )
    events: list[ExpectationConfig] = Field(
        [], description="Each day's events must meet these custom expectations."
    )
    items: list[ExpectationConfig] = Field(
        [], description="The catalogue must meet these custom expectations."
    )
    recommendations: list[ExpectationConfig] = Field(
        [], description="The recommendations must meet these custom expectations."
    )

    @field_validator("events", "items", "recommendations")
    @classmethod
    def _require_types(cls, expectations: list[ExpectationConfig]) -> list[ExpectationConfig]:
        for expectation in expectations:
            if "type" not in expectation:
                raise ValueError(
                    f"{expectation} needs a type, such as expect_column_values_to_not_be_null"
                )
        return expectations

    @property
    def event_columns(self) -> list[str]:
        """The source columns that the expectations of `events` read, which ingestion must keep."""
        columns = {
            expectation[argument]
            for expectation in self.events
            for argument in ("column", "column_A", "column_B")
            if argument in expectation
        }
        return sorted(columns)


class SparkSettings(Settings):
    """The `spark` section: where Spark runs, and where its jars come from."""

    master: str = Field("local[*]", description="The URL of the Spark master.")
    connection: str | None = Field(
        None, description="The DAG submits Spark stages through this Airflow connection."
    )
    jars: StringList = Field(
        [], description="Spark uses these local jars for Delta and S3, and downloads none."
    )
    repository: str | None = Field(
        None, description="Spark downloads the jars from this mirror of Maven Central."
    )
    conf: dict[str, str] = Field(
        {}, description="These Spark properties are added to COBRA's own, and override them."
    )

    @property
    def is_local(self) -> bool:
        """Whether Spark's tasks run on this machine."""
        return self.master.startswith("local") and not self.connection
