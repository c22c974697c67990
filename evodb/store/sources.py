"""A run as a copy or an archive takes it: its record, its seal, its rows and its files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Table

from evodb.store import schema
from evodb.store.chunks import read_chunks
from evodb.store.columns import ColumnValues, row_count
from evodb.store.database import Database
from evodb.store.files import RunFiles
from evodb.store.layouts import layout_rows
from evodb.store.reader import Reader
from evodb.store.runs import RunRecord, stored_row
from evodb.store.seal import Seal

# The seal goes along by itself, and a request to stop was meant for a process.
COPIED_TABLES = [
    table for table in schema.RUN_TABLES if table not in (schema.seals, schema.stop_requests)
]


class Source(Protocol):
    record: RunRecord
    row: dict[str, Any]  # the record as it was stored, which is what the seal counts
    seal: Seal
    has_files: bool

    def chunks(self, table: Table) -> Iterator[ColumnValues]:
        """The run's rows, without its id, a bounded part at a time."""

    def copy_files(self, folder: Path) -> None:
        """Put the attempts' folders into this empty one."""


class StoredRun:
    """A run in a database of any revision, as the open snapshot has it."""

    def __init__(self, database: Database, record: RunRecord) -> None:
        self.database, self.record = database, record
        self.row = stored_row(database, record.id)
        self.seal = Seal.load(database, record.id) or Seal()  # a lost seal stays noticeable
        self.files = RunFiles(database, record)
        self.has_files = self.files.folder is not None
        is_laid_out = database.has(schema.locus_layouts)
        self._added_by_upgrade = {} if is_laid_out else layout_rows(Reader(database, record).genome)

    def chunks(self, table: Table) -> Iterator[ColumnValues]:
        if self.database.has(table):
            yield from read_chunks(self.database, self.record.id, table)
        elif (columns := self._added_by_upgrade.get(table.name)) and row_count(columns):
            yield columns

    def copy_files(self, folder: Path) -> None:
        self.files.copy_into(folder)
