"""A Delta table of JSON entries with compare-and-set, as used by the ledger and promotion log."""

import datetime as dt
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from upath import UPath

from feature_store import schemas
from feature_store.errors import DataError
from feature_store.storage.arrow_tables import (
    NO_COMMIT_RETRIES,
    compare_and_set,
    delete_old_files,
    quote_string,
    select_rows,
)

FORMAT_VERSION = 2  # of the journal's rows, and of the tables that they refer to

# A JSON object. Each journal's owner defines and validates its fields.
type JournalEntry = dict[str, Any]


@dataclass(frozen=True)
class Journal:
    """An ordered log of entries with unique keys, which concurrent processes can append to.

    An entry that is read also has its `key`, its `format_version`, and when it was `written`.

    Attributes:
        path: The Delta table's directory. The first append creates it.
    """

    path: UPath

    def read_entries(self, key: str | None = None) -> list[JournalEntry]:
        """Read the journal.

        Args:
            key: If given, only the entry with this key is read.

        Returns:
            The entries, oldest first.

        Raises:
            DataError: A newer release wrote the journal.
        """
        if not DeltaTable.is_deltatable(str(self.path)):
            return []
        return self._select_entries(DeltaTable(str(self.path)), key)

    def append_once(self, key: str, build_entry: Callable[[], JournalEntry]) -> JournalEntry:
        """Append an entry, unless its key already has one.

        Args:
            key: The entry's key.
            build_entry: Returns the entry, and may read the journal to do so. If another process
                commits in the meantime, the entry is discarded and this is called again.

        Returns:
            The first entry that was committed for `key`.
        """

        def append_entry(table: DeltaTable) -> JournalEntry:
            existing_entries = self._select_entries(table, key)
            if existing_entries:
                return existing_entries[0]
            row = {
                "entry": json.dumps(build_entry(), allow_nan=False),
                "format_version": FORMAT_VERSION,
                "number": table.version() + 1,
                "written": dt.datetime.now(dt.UTC),
                "key": key,
            }
            rows = pa.Table.from_pylist([row], schemas.JOURNAL)
            write_deltalake(table, rows, mode="append", commit_properties=NO_COMMIT_RETRIES)
            return _parse_row(row)

        return compare_and_set(self.path, schemas.JOURNAL, append_entry)

    def delete_entries(self, keys: Collection[str]) -> None:
        """Delete entries in one commit.

        Args:
            keys: The keys of the entries. Unknown keys are ignored.
        """
        if not keys:
            return
        quoted_keys = ", ".join(quote_string(key) for key in keys)

        def delete_rows(table: DeltaTable) -> None:
            table.delete(f"key IN ({quoted_keys})", commit_properties=NO_COMMIT_RETRIES)

        compare_and_set(self.path, schemas.JOURNAL, delete_rows)

    def rewrite_entries(self, transform: Callable[[JournalEntry], JournalEntry]) -> None:
        """Change entries in place, and delete every old file. Needs exclusive use of the journal.

        Args:
            transform: Returns an entry's new content, in the same format version.
        """
        if not DeltaTable.is_deltatable(str(self.path)):
            return
        table = DeltaTable(str(self.path))
        rows = select_rows(table).to_pylist()
        new_rows = [
            row | {"entry": json.dumps(transform(json.loads(row["entry"])))} for row in rows
        ]
        if new_rows != rows:
            write_deltalake(
                table, pa.Table.from_pylist(new_rows, schemas.JOURNAL), mode="overwrite"
            )
        delete_old_files(table)

    def _select_entries(self, table: DeltaTable, key: str | None) -> list[JournalEntry]:
        selected = select_rows(table, key=key) if key else select_rows(table)
        rows = selected.sort_by("number").to_pylist()
        newest_version = max((row["format_version"] for row in rows), default=FORMAT_VERSION)
        if newest_version > FORMAT_VERSION:
            raise DataError(
                f"{self.path} was written by a newer release of COBRA: its format version is "
                f"{newest_version}, and this release reads up to {FORMAT_VERSION}. Upgrade COBRA."
            )
        return [_parse_row(row) for row in rows]


def _parse_row(row: dict[str, Any]) -> JournalEntry:
    metadata = {name: row[name] for name in ("key", "format_version", "written")}
    return json.loads(row["entry"]) | metadata
