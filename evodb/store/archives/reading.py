"""An archive as the source of a run. All of it is checked before any of it is used."""

import json
import os
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import msgspec
from sqlalchemy import Table
lazy import pyarrow
lazy from pyarrow import parquet

from evodb.errors import EvodbError, require
from evodb.store import schema
from evodb.store.archives import contents
from evodb.store.columns import ColumnValues
from evodb.store.files import FILES, is_attempt
from evodb.store.runs import RunRecord, RunStatus, parsed_record
from evodb.store.seal import Seal
from evodb.store.sources import COPIED_TABLES
from evodb.text import clean

_ZIP_START = b"PK\x03\x04"
# What the readers of ZIP, JSON and Parquet raise for bytes that make no sense.
_NONSENSE = (
    BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextmanager
def open_archive(path: Path) -> Iterator[ArchivedRun]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise EvodbError(f"cannot read {path}: {error.strerror}") from None
    with file:
        with _blaming(path):
            require(file.read(len(_ZIP_START)) == _ZIP_START, f"{path} is not an evodb archive")
            run = ArchivedRun(path, ZipFile(file))
        yield run


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except EvodbError:
        raise
    except (*_NONSENSE, pyarrow.ArrowException) as error:
        reason = clean(str(error).partition("\n")[0][:200])
        raise EvodbError(f"{path} is damaged or cut short ({reason})") from None


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class ArchivedRun:
    def __init__(self, path: Path, archive: ZipFile) -> None:
        self.path, self._archive = path, archive
        manifest = self._manifest()
        # Parquet is read out of order, and ZIP checks only an entry that is read straight through.
        damaged = archive.testzip()
        _expect(damaged is None, f"{damaged} fails its checksum")
        self.row, self.record = manifest.record, _checked_record(manifest)
        self.seal = Seal(manifest.first_sealed_generation, manifest.digests)
        self._tables = [
            table for table in COPIED_TABLES if table.info.get("since", "") <= manifest.revision
        ]
        self._check_tables(manifest.rows)
        names = (each for each in archive.infolist() if each.filename.startswith(contents.ATTEMPTS))
        self._files = {
            _place(entry): entry for entry in names if entry.filename != contents.ATTEMPTS
        }
        _expect(len(self._files) == manifest.files, "some of its files are missing")
        # Whatever folder an old note names, the restored run must get one of its own.
        self.has_files = any(FILES in chunk["kind"] for chunk in self.chunks(schema.notes))

    def _manifest(self) -> contents.Manifest:
        foreign = f"{self.path} is not an evodb archive"
        require(contents.MANIFEST in self._archive.namelist(), foreign)
        tree = json.loads(self._archive.read(contents.MANIFEST))
        require(isinstance(tree, dict) and "evodb_archive" in tree, foreign)
        header = msgspec.convert(tree, contents.Header)
        require(
            header.evodb_archive <= contents.FORMAT and header.revision in schema.REVISIONS,
            f"{self.path} was written by a newer evodb; upgrade evodb to restore it",
        )
        return msgspec.convert(tree, contents.Manifest)

    def _check_tables(self, counts: dict[str, int]) -> None:
        _expect(counts.keys() == {each.name for each in self._tables}, "it has other tables")
        for table in self._tables:
            with self._archive.open(contents.entry_of(table)) as entry:
                stored = parquet.ParquetFile(entry)
                is_alike = stored.schema_arrow == contents.arrow_schema(table)
                _expect(is_alike, f"{table.name} has other columns")
                _expect(stored.metadata.num_rows == counts[table.name], f"{table.name} lacks rows")

    def chunks(self, table: Table) -> Iterator[ColumnValues]:
        if table not in self._tables:  # a later revision added it
            return
        with _blaming(self.path), self._archive.open(contents.entry_of(table)) as entry:
            stored = parquet.ParquetFile(entry, pre_buffer=False)
            for group in range(stored.num_row_groups):
                rows = stored.read_row_group(group, use_threads=False)
                yield contents.in_key_order(rows, table).to_pydict()

    def copy_files(self, folder: Path) -> None:
        try:
            for place in self._files:
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
            # Every folder is now a real one, so nothing can be written through a link. What is in
            # a folder comes before it, since that changes its time.
            for place in sorted(self._files, reverse=True):
                self._extract(self._files[place], folder / place)
        except (OSError, ValueError, OverflowError) as error:
            raise EvodbError(f"cannot restore the files of {self.path}: {error}") from None

    def _extract(self, entry: ZipInfo, path: Path) -> None:
        mode = entry.external_attr >> 16
        if entry.is_dir():
            path.mkdir(exist_ok=True)
            path.chmod(mode & 0o777 | stat.S_IRWXU)  # so that it can be deleted
        elif stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(self._archive.read(entry)))
        else:
            with self._archive.open(entry) as source, path.open("xb") as target:
                shutil.copyfileobj(source, target)
            path.chmod(mode & 0o777)
        if entry.comment.isdigit():
            os.utime(path, ns=(int(entry.comment),) * 2, follow_symlinks=False)


def _checked_record(manifest: contents.Manifest) -> RunRecord:
    row = manifest.record
    _expect(row.keys() == set(schema.run_records.c.keys()), "its record has other columns")
    for column in schema.run_records.c:
        value = row[column.name]
        fits = column.nullable if value is None else isinstance(value, column.type.python_type)
        _expect(fits, f"its record has a wrong {column.name}")
    _expect(row["status"] != RunStatus.HIDDEN, "its record has a wrong status")
    return parsed_record(row)


def _place(entry: ZipInfo) -> Path:
    """Where a file belongs within the run's folder, which no name may lead out of."""
    place = Path(contents.unescaped(entry.filename.removeprefix(contents.ATTEMPTS)))
    is_inside = place.parts and is_attempt(place.parts[0]) and ".." not in place.parts
    _expect(is_inside, f"{entry.filename} is not in an attempt's folder")
    return place
