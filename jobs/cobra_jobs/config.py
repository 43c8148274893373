"""The YAML config: its schema, and how a file is loaded."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import available_timezones

import yaml
from pydantic import Field, ValidationError, field_validator, model_validator

from cobra_jobs.errors import JobError
from cobra_jobs.mappings import merge_mappings
from cobra_model.settings import (
    EMBEDDING_COLUMN_PREFIX,
    PRESETS,
    WITHOUT_CATALOGUE,
    ModelSettings,
    Objective,
    Preset,
    Seen,
    Settings,
)
from feature_store.settings import (
    CheckSettings,
    EventSource,
    ItemSource,
    SparkSettings,
    SplitSettings,
)

SECRET_SECTIONS = {"alerts", "mlflow", "spark"}  # can hold credentials, and are never stored
# A value of spark.conf counts as a credential if it is this long, or if its key says so.
MIN_SECRET_LENGTH = 8
SECRET_KEY = re.compile(r"secret|password|token|credential|\.key\b", re.IGNORECASE)
URI_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
REDACTED = "***"


class RecommendSettings(Settings):
    """The `recommend` section."""

    seen: Seen = Field(
        "auto",
        description="Whether items from a user's history may be recommended again. `auto` allows "
        "them if the log has repeated events.",
    )
    k: int = Field(50, ge=1, le=2000, description="The number of items published for each user.")
    share: float = Field(
        1, gt=0, le=1, description="The fraction of users to publish for. Lower it for a trial."
    )


class PromotionSettings(Settings):
    """The `promotion` section."""

    margin: float = Field(
        0.05,
        ge=0,
        le=1,
        description="The fraction by which a model may score below the champion or a baseline and "
        "still be promoted.",
    )
    approval: Literal["automatic", "manual"] = Field(
        "automatic",
        description="With `manual`, a model that passes the gate waits for `cobra approve`.",
    )


class RetrainSettings(Settings):
    """The `retrain` section."""

    every_days: int = Field(
        21,
        ge=1,
        description="The number of days between full retrains. Other days use a warm start.",
    )
    drift: float = Field(
        0.3,
        ge=0,
        description="A full retrain is forced once this fraction of the items is new or has "
        "changed text since the last one.",
    )


class AlertSettings(Settings):
    """The `alerts` section."""

    webhook: str | None = Field(
        None,
        pattern="^https?://",
        description="A URL that receives a JSON object with the key `text` for each failed task.",
    )
    champion_days: int = Field(
        7,
        ge=1,
        description="`cobra freshness` fails if the champion is older than this many open days.",
    )
    published_days: int = Field(
        1,
        ge=0,
        description="`cobra freshness` fails if the published table is older than this many open "
        "days.",
    )


class RetentionSettings(Settings):
    """The `retention` section."""

    days: int = Field(
        14, ge=0, description="The number of days for which stage outputs and lists are kept."
    )
    champions: int = Field(
        3, ge=1, description="The number of former champions that are kept for a rollback."
    )


class MlflowSettings(Settings):
    """The `mlflow` section."""

    tracking_uri: str | None = Field(
        None, description="The MLflow server or database. The default is SQLite in the workspace."
    )


class Config(Settings):
    """A whole config file."""

    name: str = Field(
        pattern=r"^\w[\w.-]*$",
        description="The name of the MLflow experiment and of the registered model.",
    )
    workspace: str = Field(
        "./workspace", description="The directory or S3 URI in which tables and models are stored."
    )
    events: EventSource
    items: ItemSource = ItemSource()
    time_zone: str = Field(
        "UTC",
        description="The time zone in which days begin, and of timestamps that have no offset.",
    )
    split: SplitSettings = SplitSettings()
    checks: CheckSettings = CheckSettings()
    recommend: RecommendSettings = RecommendSettings()
    preset: Preset = Field("default", description="A named set of default values for `model`.")
    model: ModelSettings = ModelSettings()
    promotion: PromotionSettings = PromotionSettings()
    retrain: RetrainSettings = RetrainSettings()
    alerts: AlertSettings = AlertSettings()
    retention: RetentionSettings = RetentionSettings()
    spark: SparkSettings = SparkSettings()
    mlflow: MlflowSettings = MlflowSettings()
    torchrun: list[str] = Field(
        [],
        description="Options for `torchrun`, such as `--nproc-per-node=8`. If any is given, the "
        "DAG runs `train` under it.",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="The seed of every random choice.")

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        presets: dict[Any, Any] = PRESETS
        preset = presets.get(str(values.get("preset")), {})
        items = values.get("items") or {}
        values = values | {"items": items}  # an empty section is null in YAML
        if isinstance(items, dict) and not items.get("path"):
            values = merge_mappings(values, {"model": WITHOUT_CATALOGUE})
        elif isinstance(items, dict) and items.get("embedding"):
            text_model = f"{EMBEDDING_COLUMN_PREFIX}{items['embedding']}"
            values = merge_mappings(values, {"model": {"text_model": text_model}})
        return merge_mappings({"model": preset}, values)

    @model_validator(mode="after")
    def _require_daily_split(self) -> Self:
        if self.events.target_types and not self.is_daily:
            raise ValueError("events.target_types needs split.kind: daily, not leave_one_out")
        return self

    @field_validator("time_zone")
    @classmethod
    def _validate_time_zone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError(f"use a name such as Europe/London, not '{name}'")
        return name

    @property
    def is_daily(self) -> bool:
        """Whether the split holds out a day, and not each user's last event."""
        return self.split.kind == "daily"

    @property
    def uses_s3(self) -> bool:
        """Whether the workspace or a source is on S3."""
        paths = [self.workspace, self.events.path, self.items.path]
        return any(path.startswith("s3:") for path in paths)

    @property
    def objective(self) -> Objective:
        """The training objective, which follows the split unless it is set."""
        if self.model.training.objective:
            return self.model.training.objective
        return "next_day" if self.is_daily else "next_item"

    def dump_without_secrets(self) -> dict[str, Any]:
        """Return the sections that may be stored, as JSON values."""
        return self.model_dump(mode="json", exclude=SECRET_SECTIONS)

    def redact_secrets(self, text: str) -> str:
        """Remove this config's credentials from a message.

        A Spark credential can have any key, so every long value of `spark.conf` counts as one.

        Args:
            text: The message.

        Returns:
            The message without those values, the webhook's URL, or any URI's user and password.
        """
        secrets = [self.alerts.webhook] if self.alerts.webhook else []
        for key, value in self.spark.conf.items():
            is_credential = SECRET_KEY.search(key) and value.lower() not in ("true", "false")
            min_length = 1 if is_credential else MIN_SECRET_LENGTH
            # Output is redacted line by line, and a private key has many lines.
            lines = [line.strip() for line in value.splitlines()]
            secrets.extend(line for line in lines if len(line) >= min_length)
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return redact_uri_credentials(text)


def redact_uri_credentials(text: str) -> str:
    """Remove the user and password of every URI in a message.

    Args:
        text: The message.

    Returns:
        The redacted message.
    """
    return URI_CREDENTIALS.sub(REDACTED, text)


class _StringLoader(yaml.SafeLoader):
    """Leaves scalars as strings for pydantic to convert. YAML would read the id `00123` as 83."""


for _tag in ("int", "float", "bool", "timestamp"):
    _StringLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def load_config(path: Path, overrides: Sequence[str] | None = None) -> Config:
    """Load and validate a config file.

    Args:
        path: The YAML file. Relative paths in it start at its directory.
        overrides: Assignments of the form `key.path=value`.

    Returns:
        The config, with absolute paths.

    Raises:
        JobError: If the file cannot be read or is invalid.
    """
    try:
        values = yaml.load(path.read_bytes(), _StringLoader)
        if not isinstance(values, dict):
            raise JobError(f"{path} must hold the keys name and events.")
        for override in overrides or ():
            values = merge_mappings(values, _parse_override(override))
        config = Config.model_validate(values)
    except (OSError, yaml.YAMLError) as error:
        raise JobError(f"Cannot read the config {path}: {error}") from error
    except ValidationError as error:
        lines = [f"  {_format_validation_error(detail)}" for detail in error.errors()]
        raise JobError("\n".join([f"{path} is not a valid config:", *lines])) from error
    return _resolve_paths(config, path.absolute().parent)


def _parse_override(override: str) -> dict[str, Any]:
    key, separator, text = override.partition("=")
    if not separator:
        raise JobError(f"--set takes key.path=value, not '{override}'.")
    # Spark's own keys contain dots.
    max_splits = 2 if key.startswith("spark.conf.") else -1
    value = yaml.load(text, _StringLoader)
    for part in reversed(key.split(".", max_splits)):
        value = {part: value}
    return value


def _format_validation_error(detail: Mapping[str, Any]) -> str:
    key = ".".join(map(str, detail["loc"])) or "config"
    if detail["type"] == "missing":
        return f"{key}: this key is required."
    if detail["type"] != "extra_forbidden":
        return f"{key}: {detail['msg'].removeprefix('Value error, ')}."
    section: Any = Config
    for part in detail["loc"][:-1]:
        section = section.model_fields[part].annotation
    [closest] = difflib.get_close_matches(detail["loc"][-1], section.model_fields, 1, cutoff=0)
    return f"{key}: unknown key. Did you mean '{closest}'?"


def _resolve_paths(config: Config, base_directory: Path) -> Config:
    def resolve_path(path: str) -> str:
        if "://" in path:
            return path
        return str((base_directory / Path(path).expanduser()).resolve())

    overrides: dict[str, Any] = {
        "workspace": resolve_path(config.workspace),
        "events": {"path": resolve_path(config.events.path)},
        "spark": {"jars": [resolve_path(jar) for jar in config.spark.jars]},
    }
    if config.items.path:
        overrides["items"] = {"path": resolve_path(config.items.path)}
    if config.events.marker:
        overrides["events"]["marker"] = resolve_path(config.events.marker)
    if (base_directory / config.model.text_model).is_dir():
        overrides["model"] = {"text_model": resolve_path(config.model.text_model)}
    return Config.model_validate(merge_mappings(config.model_dump(), overrides))
