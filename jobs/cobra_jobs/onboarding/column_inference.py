"""Infers each column's role from its name and sample values. An ambiguous role is an error."""

import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal

from cobra_jobs.errors import JobError
from feature_store.sources.columns import normalize_column_name

type SampleValues = Mapping[str, Sequence[str]]  # the non-empty values of each column
type EventRole = Literal["user", "item", "time"]

# Patterns match names in lower case without punctuation. Each list is in order of precedence.
_ID_SUFFIX = r"(id|key|no|nr|number|code|ref|uuid)"
_ITEM_NOUN = r"(item|product|article|stock|movie|track|song|book|listing|content|video|ad)"
_USER_NOUN = r"(user|customer|client|household|member|visitor|reviewer|account|shopper|buyer)"
ITEM_ID_PATTERNS = ["parentasin", f"{_ITEM_NOUN}{_ID_SUFFIX}|asin|sku{_ID_SUFFIX}?|isbn"]
PATTERNS_BY_ROLE: dict[EventRole, list[str]] = {
    "user": [f"{_USER_NOUN}{_ID_SUFFIX}", f"{_USER_NOUN}|uid"],
    "item": [*ITEM_ID_PATTERNS, _ITEM_NOUN],
    "time": [r".*(timestamp|unix.*time|datetime)|ts", r".*(time|date|edat|when|day)"],
}
TYPE_PATTERN = r"(event|action|behaviou?r|interaction)(type|name)?"
MAX_TYPE_VALUES = 50
TEXT_PATTERNS = [
    "title|.*name|producttype",
    "description",
    "brand|store|manufacturer|author|artist",
    ".*categor(y|ies)|genres?|department|tags|type",
]
TWO_LETTERS = re.compile(r"[^\W\d_]{2}")
MAX_TEXT_COLUMNS = 5
LONG_TEXT_LENGTH = 200  # a longer column would crowd out the others, and be slow to embed


def resolve_column(columns: SampleValues, name: str, flag: str) -> str:
    """Find the column that a command-line flag names.

    Args:
        columns: The sample.
        name: The flag's value. Case, spaces and underscores are ignored.
        flag: The flag without its dashes, for the error message.

    Returns:
        The column's name as the file spells it.

    Raises:
        JobError: There is no such column.
    """
    for column in columns:
        if normalize_column_name(column) == normalize_column_name(name):
            return column
    raise JobError(f"--{flag}: there is no column '{name}', only {', '.join(columns)}.")


def infer_event_column(columns: SampleValues, role: EventRole, name: str | None) -> str:
    """Find the column of the event log that has a role.

    Args:
        columns: A sample of the log.
        role: The role, which is also the name of its flag.
        name: The flag's value, which replaces inference.

    Returns:
        The column's name.

    Raises:
        JobError: No column fits, or several fit equally well.
    """
    if name:
        return resolve_column(columns, name, role)
    filled_columns = [column for column, values in columns.items() if values]
    for pattern in PATTERNS_BY_ROLE[role]:
        matches = _match_names(filled_columns, pattern)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise JobError(f"The {role} could be {' or '.join(matches)}. Say which with --{role}.")
    raise JobError(f"Cannot tell which column is the {role}: {', '.join(columns)}. Give --{role}.")


def infer_type_column(columns: SampleValues, name: str | None) -> str | None:
    """Find the column of event types, which is optional.

    Args:
        columns: A sample of the log.
        name: The value of `--type`, which replaces inference.

    Returns:
        The only column that has a typical name and few values, or `None`.
    """
    if name:
        return resolve_column(columns, name, "type")
    matches = [
        column
        for column in _match_names(columns, TYPE_PATTERN)
        if 0 < len(set(columns[column])) <= MAX_TYPE_VALUES
    ]
    return matches[0] if len(matches) == 1 else None


def infer_item_id_column(columns: SampleValues, event_item_column: str, name: str | None) -> str:
    """Find the catalogue's id column.

    Args:
        columns: A sample of the catalogue.
        event_item_column: The log's item column. A column of the same name is preferred.
        name: The value of `--item-id`, which replaces inference.

    Returns:
        The column's name.

    Raises:
        JobError: No single column fits.
    """
    if name:
        return resolve_column(columns, name, "item-id")
    same_name = re.escape(_strip_punctuation(event_item_column))
    for pattern in (same_name, *ITEM_ID_PATTERNS, "id|code"):
        matches = _match_names(columns, pattern)
        if len(matches) == 1:
            return matches[0]
    raise JobError(f"Cannot tell which column is the id: {', '.join(columns)}. Give --item-id.")


def infer_text_columns(
    columns: SampleValues, id_column: str, names: Sequence[str] | None
) -> list[str]:
    """Find the catalogue's text columns: those with a typical name, or else all that hold words.

    Args:
        columns: A sample of the catalogue.
        id_column: The id column, which is never inferred to be text.
        names: The values of `--text`, which replace inference.

    Returns:
        The columns' names, the most informative first.

    Raises:
        JobError: No column holds words.
    """
    if names:
        return [resolve_column(columns, name, "text") for name in names]
    word_columns = [
        column for column, values in columns.items() if column != id_column and _holds_words(values)
    ]
    if not word_columns:  # a numbered category still tells which items are alike
        word_columns = _match_names(columns.keys() - {id_column}, f"({TEXT_PATTERNS[-1]})(id)?")
        word_columns.sort()
    if not word_columns:
        raise JobError(
            f"No column seems to describe items: {', '.join(columns)}. Give --text, or leave out "
            "--items."
        )
    typical_columns = [
        column for pattern in TEXT_PATTERNS for column in _match_names(word_columns, pattern)
    ]
    candidates = list(dict.fromkeys(typical_columns or word_columns))
    short_columns = [
        column
        for column in candidates
        if fmean(len(value) for value in columns[column]) < LONG_TEXT_LENGTH
    ]
    return (short_columns or candidates)[:MAX_TEXT_COLUMNS]


def _holds_words(values: Sequence[str]) -> bool:
    texts = [value for value in values if TWO_LETTERS.search(value) and "://" not in value]
    return len(texts) > len(values) / 2


def _match_names(columns: Iterable[str], pattern: str) -> list[str]:
    return [column for column in columns if re.fullmatch(pattern, _strip_punctuation(column))]


def _strip_punctuation(name: str) -> str:
    return re.sub(r"\W", "", normalize_column_name(name))
