"""Digests that identify settings and data. Several are stored, so their inputs are a format."""

import hashlib

from pydantic_core import to_json

from cobra_jobs.config import Config


def compute_digest(value: object) -> str:
    """Hash a value through its JSON form.

    Args:
        value: Anything that pydantic can serialize.

    Returns:
        32 hexadecimal digits.
    """
    return hashlib.sha256(to_json(value)).hexdigest()[:32]


def compute_catalogue_columns_digest(config: Config) -> str:
    """Hash the settings under which a catalogue history can be continued.

    Args:
        config: The project's config.

    Returns:
        A digest. When it changes, the catalogue history restarts.
    """
    return compute_digest((config.items.required_columns, config.items.text, config.is_daily))


def compute_training_config_digest(config: Config) -> str:
    """Hash the settings that shape a model.

    Args:
        config: The project's config.

    Returns:
        A digest. When it changes, the next model is a full retrain.
    """
    event_types = (config.events.type, config.events.target_types)
    return compute_digest((config.model, config.split, config.items.text, event_types, config.seed))
