"""Writes configuration.md from the config's schema. Run it after changing a setting."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cobra_jobs.config import Config

PAGE_PATH = Path(__file__).with_name("configuration.md")
INTRODUCTION = """\
# Configuration

A project is configured by one YAML file. An unknown key is an error, and `--set key.path=value`
overrides any key for one command. A key whose default is `null` is optional. A list of strings can
be written as a single string. `docs/generate_configuration.py` writes this page.

| Key | Type | Default | Meaning |
|---|---|---|---|
"""
TYPE_NAMES = {"object": "mapping"}


def format_type(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    """Describe a JSON schema in a few words."""
    if "$ref" in schema:
        return format_type(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        options = [option for option in schema["anyOf"] if option.get("type") != "null"]
        return " or ".join(format_type(option, definitions) for option in options)
    if "enum" in schema:
        return " / ".join(f"`{value}`" for value in schema["enum"])
    if schema["type"] == "array":
        item_type = format_type(schema["items"], definitions)
        return f"list of {item_type}" if "`" in item_type else f"list of {item_type}s"
    return TYPE_NAMES.get(schema["type"], schema["type"])


def generate_rows(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield a table row for each key of a section and of its subsections."""
    schema = section.model_json_schema()
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from generate_rows(field.annotation, f"{prefix}{name}.")
            continue
        type_name = format_type(schema["properties"][name], schema.get("$defs", {}))
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
        yield f"| `{prefix}{name}` | {type_name} | {default} | {field.description} |\n"


def render_page() -> str:
    """Return the page's Markdown."""
    return INTRODUCTION + "".join(generate_rows(Config))


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
