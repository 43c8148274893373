"""The catalogue: each item's id, attributes and pretrained text embedding."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cobra_model.data.item_ids import ItemIdMap
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray

HTML_TAG = re.compile(r"</?[a-zA-Z!][^<>]*(>|$)")  # Exports often truncate the last tag.


def join_text_fields(fields: Sequence[pa.Array], item_count: int) -> pa.Array:
    """Join each item's non-empty text fields with ". ".

    Args:
        fields: One [N] string array per field, without nulls.
        item_count: N, which is needed when there is no field.

    Returns:
        [N] texts.
    """
    joined = pa.repeat("", item_count)
    for field in fields:
        needs_separator = pc.and_(pc.not_equal(joined, ""), pc.not_equal(field, ""))
        separators = pc.if_else(needs_separator, ". ", "")
        joined = pc.binary_join_element_wise(joined, field, separators)
    return joined


def strip_html(column: pa.ChunkedArray) -> pa.Array:
    """Remove HTML tags and decode HTML entities.

    Args:
        column: Texts.

    Returns:
        Plain texts, with "" in place of null.
    """
    texts = column.combine_chunks().fill_null("")
    has_markup = pc.match_substring_regex(texts, "[<&]")
    plain_texts = []
    for text in texts.filter(has_markup).to_pylist():
        plain_texts.append(html.unescape(HTML_TAG.sub(" ", text)).strip())
    return pc.replace_with_mask(texts, has_markup, pa.array(plain_texts, pa.string()))


@dataclass(frozen=True)
class ItemMetadata:
    """The item attributes that are displayed and filtered on.

    Attributes:
        columns: One row per item, with string columns only.
        text_columns: The names of the columns that the model reads.
        available: [N] mask of the items that may be recommended.
    """

    columns: pa.Table
    text_columns: tuple[str, ...]
    available: BoolArray

    def get_titles(self, item_indices: IntArray) -> list[str]:
        """Return the display text of items.

        Args:
            item_indices: The items.

        Returns:
            Each item's text columns, joined.
        """
        fields = [self.columns[name].take(item_indices).fill_null("") for name in self.text_columns]
        return join_text_fields(fields, len(item_indices)).to_pylist()

    def get_text_fields(self) -> list[pa.Array]:
        """Return the text columns without HTML markup."""
        return [strip_html(self.columns[name]) for name in self.text_columns]


@dataclass(frozen=True)
class Catalogue:
    """The items. Their order must be random, because it is the last tie-breaker of a ranking.

    Attributes:
        id_map: The item ids.
        text_fields: The attributes that the model reads, as one [N] array of plain text each.
        embeddings: The distinct pretrained embeddings.
        embedding_indices: [N] each item's row of `embeddings`.
        metadata: The attributes for display and filtering.
    """

    id_map: ItemIdMap
    text_fields: list[pa.Array]
    embeddings: FloatArray
    embedding_indices: IntArray
    metadata: ItemMetadata

    @classmethod
    def from_texts(
        cls, ids: pa.Array, metadata: ItemMetadata, embed: Callable[[pa.Array], FloatArray]
    ) -> Self:
        """Create a catalogue by embedding each distinct item text.

        Args:
            ids: [N] item ids.
            metadata: The items' attributes.
            embed: Returns one embedding for each of the texts that it is given.

        Returns:
            The catalogue.
        """
        text_fields = metadata.get_text_fields()
        texts = join_text_fields(text_fields, len(ids))
        distinct_texts = texts.unique().sort()
        embedding_indices = pc.index_in(texts, distinct_texts).to_numpy().astype(np.int64)
        return cls(ItemIdMap(ids), text_fields, embed(distinct_texts), embedding_indices, metadata)

    @classmethod
    def from_embeddings(cls, ids: pa.Array, metadata: ItemMetadata, embeddings: FloatArray) -> Self:
        """Create a catalogue from precomputed embeddings.

        Args:
            ids: [N] item ids.
            metadata: The items' attributes.
            embeddings: One row per item.

        Returns:
            The catalogue.
        """
        rows_as_bytes = np.ascontiguousarray(embeddings).view(f"V{embeddings[0].nbytes}")[:, 0]
        _, first_indices, embedding_indices = np.unique(
            rows_as_bytes, return_index=True, return_inverse=True
        )
        return cls(
            id_map=ItemIdMap(ids),
            text_fields=metadata.get_text_fields(),
            embeddings=embeddings[first_indices],
            embedding_indices=embedding_indices,
            metadata=metadata,
        )
