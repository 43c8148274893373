"""Reading a caller's in-memory table, and building a catalogue from it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cobra_model.data.catalogue import Catalogue, ItemMetadata
from cobra_model.data.item_ids import format_id, normalize_id_column
from cobra_model.data.ragged import FloatArray
from cobra_model.errors import RequestError
from cobra_model.items.embedding import embed_texts
from cobra_model.settings import EMBEDDING_COLUMN_PREFIX


def read_table(table: Any, id_columns: Sequence[str], parameter: str) -> pa.Table:
    """Convert a caller's table to Arrow, and normalize its ids.

    Args:
        table: A pandas or Arrow table, or a dictionary of columns. It is not modified.
        id_columns: The columns of ids, which may mix numbers and text.
        parameter: The name of the caller's parameter, for the error message.

    Returns:
        The table, with string id columns.

    Raises:
        RequestError: If an id column is missing.
    """
    arrow_table = pa.table(_format_mixed_columns(table, id_columns))
    require_columns(arrow_table, id_columns, parameter)
    for name in id_columns:
        column_index = arrow_table.column_names.index(name)
        ids = normalize_id_column(arrow_table[name])
        arrow_table = arrow_table.set_column(column_index, name, ids)
    return arrow_table


def _format_mixed_columns(table: Any, id_columns: Sequence[str]) -> Any:
    """Convert id columns of Python objects to text, since an Arrow column has one type."""
    if isinstance(table, Mapping):
        table = dict(table)
        for name in table.keys() & id_columns:
            table[name] = pa.array([format_id(value) for value in table[name]], pa.string())
    elif hasattr(table, "iloc"):  # A DataFrame. pandas is not a dependency of this package.
        table = table.copy(deep=False)
        for name in table.columns.intersection(id_columns):
            if table[name].dtype.kind == "O":
                table[name] = table[name].astype(object).map(format_id, na_action="ignore")
    return table


def require_columns(table: pa.Table, required_columns: Sequence[str], parameter: str) -> None:
    """Check that a caller's table has some columns.

    Args:
        table: The table.
        required_columns: The column names.
        parameter: The name of the caller's parameter, for the error message.

    Raises:
        RequestError: If a column is missing.
    """
    column_names = table.column_names
    for name in required_columns:
        if name not in column_names:
            raise RequestError(
                f"`{parameter}` has no column {name!r}. Its columns are {column_names}."
            )


def read_embedding_column(column: pa.ChunkedArray) -> FloatArray:
    """Convert a column of precomputed embeddings to a matrix.

    Args:
        column: One list of numbers per item, or null.

    Returns:
        One row per item, with zeros for null.

    Raises:
        RequestError: If no item has an embedding.
    """
    lists = column.combine_chunks()
    values = lists.flatten().to_numpy(zero_copy_only=False)
    if len(values) == 0:
        raise RequestError(
            f"The model needs precomputed item embeddings, but none of the {len(lists):,} items "
            "has one. Check `items.embedding`."
        )
    is_present = lists.is_valid().to_numpy(zero_copy_only=False)
    present_embeddings = values.reshape(is_present.sum(), -1)
    embeddings = np.zeros((len(lists), present_embeddings.shape[1]), np.float32)
    embeddings[is_present] = present_embeddings
    return embeddings


def build_catalogue(
    items: pa.Table, id_column: str, text_columns: Sequence[str], text_model: str
) -> Catalogue:
    """Build a catalogue in which every item is available.

    Args:
        items: A result of `read_table`. Of rows with the same id, the first is kept. Every
            column that is not nested can be filtered on.
        id_column: The column of item ids.
        text_columns: The columns that the model reads.
        text_model: The setting `text_model`.

    Returns:
        The catalogue.

    Raises:
        RequestError: If a column is missing, or no row has an id.
    """
    require_columns(items, text_columns, "items")
    all_ids = items[id_column].combine_chunks()
    ids = all_ids.drop_null().unique()
    if len(ids) == 0:
        raise RequestError(f"`items` has no row with a value in the column {id_column!r}.")
    items = items.take(pc.index_in(ids, all_ids))

    flat_columns = [field.name for field in items.schema if field.type.num_fields == 0]
    columns = {name: _convert_to_text(items[name]) for name in (*text_columns, *flat_columns)}
    metadata = ItemMetadata(pa.table(columns), tuple(text_columns), np.ones(len(items), bool))
    if text_model.startswith(EMBEDDING_COLUMN_PREFIX):
        embedding_column = text_model.removeprefix(EMBEDDING_COLUMN_PREFIX)
        require_columns(items, [embedding_column], "items")
        embeddings = read_embedding_column(items[embedding_column])
        return Catalogue.from_embeddings(ids, metadata, embeddings)
    return Catalogue.from_texts(
        ids, metadata, embed=lambda texts: embed_texts(texts.to_pylist(), text_model)
    )


def _convert_to_text(column: pa.ChunkedArray) -> pa.Array:
    """Join lists with commas, and format a float column of whole numbers as integers."""
    values = column.combine_chunks()
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return pc.binary_join(values.cast(pa.list_(pa.string())), ", ")
    if pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.floor(values))).as_py():
        values = values.cast(pa.int64(), safe=False)
    return values.cast(pa.string())
