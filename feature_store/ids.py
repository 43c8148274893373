"""User and item ids: their normal form, their hash, and how to find one in a text."""

import hashlib
import json
import re
from collections.abc import Collection
from urllib.parse import unquote

INTEGRAL_FLOAT_PATTERN = r"^(-?\d+)\.0$"

# A token is a word (letters, digits, underscores and hyphens), or any other single character.
_TOKEN = re.compile(r"[\w-]+|.", re.DOTALL)
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# `first.last@mail.example.org` has 9 tokens. The limit keeps the search linear in the text.
MAX_ID_TOKENS = 32


def normalize_id(text: str) -> str:
    """Strip whitespace, and the `.0` that an integer id gains when it is exported as a float.

    Args:
        text: An id. Ids are strings, so `00123` and `123` stay different.

    Returns:
        The id in the form that the tables store.
    """
    return re.sub(INTEGRAL_FLOAT_PATTERN, r"\1", text.strip())


def hash_id(text: str) -> str:
    """Hash an id, so that an erased user can be recognized without storing the id.

    Args:
        text: A normalized id.

    Returns:
        The hexadecimal SHA-256 of the id.
    """
    return hashlib.sha256(text.encode()).hexdigest()


def mentions_user(text: str, hashed_ids: Collection[str]) -> bool:
    """Test whether a text contains one of the ids, other than as part of a longer word.

    `15117.0` and `refund for 15117` mention `15117`, but `151170` and `sku-15117` do not. An id
    may contain spaces and punctuation, up to `MAX_ID_TOKENS` tokens. It is also found where JSON,
    CSV or URL encoding has escaped it.

    Args:
        text: Any text, such as a rejected source row or a line of a log.
        hashed_ids: The `hash_id` of each id. Pass a set if there are many.

    Returns:
        Whether any of the ids occurs in `text`.
    """
    if not hashed_ids:
        return False
    # Decoded twice, since the JSON of a rejected row can itself hold a JSON value.
    json_decoded = _decode_json_escapes(text)
    variants = {
        text,
        json_decoded,
        _decode_json_escapes(json_decoded),
        text.replace('""', '"'),
        unquote(json_decoded),
    }
    return any(_contains_id(variant, hashed_ids) for variant in variants)


def _decode_json_escapes(text: str) -> str:
    return _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)


def _contains_id(text: str, hashed_ids: Collection[str]) -> bool:
    """Hash every run of up to `MAX_ID_TOKENS` consecutive tokens."""
    tokens = [token[0].encode(errors="replace") for token in _TOKEN.finditer(text)]
    for start in range(len(tokens)):
        running_hash = hashlib.sha256()
        for token in tokens[start : start + MAX_ID_TOKENS]:
            running_hash.update(token)
            if running_hash.hexdigest() in hashed_ids:
                return True
    return False
