"""Writes a run to an archive, a chunk at a time."""

import json
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from msgspec.structs import asdict
from sqlalchemy import Table
lazy import pyarrow
lazy from pyarrow import parquet

from evodb.errors import EvodbError
from evodb.store import schema
from evodb.store.archives import contents
from evodb.store.archives.new_file import new_file
from evodb.store.chunks import CHUNK_BYTES
from evodb.store.reader import OnProgress
from evodb.store.sources import COPIED_TABLES, StoredRun

_RISING = ("id", "individual_id", "child_id", "expressed_id", "generation")
_PARENTS = ("parent_id", "second_parent_id", "partner_id")
_ZSTD_LEVEL = 9  # higher ones save little, and take much longer


def write_archive(run: StoredRun, path: Path, progress: OnProgress) -> None:
    try:
        with new_file(path) as file, ZipFile(file, "w") as archive:
            rows = {}
            for done, table in enumerate(COPIED_TABLES, 1):
                rows[table.name] = _write_table(archive, run, table)
                progress(done / len(COPIED_TABLES))
            files = sum(_write_attempt(archive, folder) for folder in run.files.folders())
            _write_manifest(archive, run, rows, files)
    except FileExistsError:
        raise EvodbError(
            f"{path} exists, and an archive replaces nothing; choose a new name"
        ) from None
    except OSError as error:
        where = f" ({error.filename})" if run.files.holds(error.filename) else ""
        raise EvodbError(f"cannot write {path}: {error.strerror or error}{where}") from None


def _entry(name: str, mode: int = stat.S_IFREG | 0o644, modified: float | None = None) -> ZipInfo:
    # These are the dates that a ZIP file can hold.
    date = min(max(time.localtime(modified)[:6], (1980, 1, 1, 0, 0, 0)), (2107, 1, 1, 0, 0, 0))
    entry = ZipInfo(name, date)
    entry.external_attr = mode << 16
    return entry


def _write_table(archive: ZipFile, run: StoredRun, table: Table) -> int:
    """Returns the number of rows."""
    columns, count = contents.arrow_schema(table), 0
    # Ids rise by small steps, so their differences take next to no room. Those of parents do not.
    # The other whole numbers, such as loci and codes, have few values.
    whole = [each.name for each in columns if each.type == "int64"]
    rising = [name for name in whole if name in _RISING]
    with (
        archive.open(_entry(contents.entry_of(table)), "w", force_zip64=True) as entry,
        parquet.ParquetWriter(
            entry,
            columns,
            compression="zstd",
            compression_level=_ZSTD_LEVEL,
            column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
            use_dictionary=[name for name in whole if name not in _RISING + _PARENTS],
            data_page_size=CHUNK_BYTES,  # a genome is much like its parent's, some way back
            max_rows_per_page=CHUNK_BYTES,
        ) as writer,
    ):
        for chunk in run.chunks(table):
            try:
                # A cast refuses to cut 1.5 to 1, as building it with the types would.
                rows = pyarrow.table({name: chunk[name] for name in columns.names}).cast(columns)
            except (
                pyarrow.ArrowException,
                OverflowError,
                ValueError,
            ) as error:  # SQLite stores anything
                raise EvodbError(f"the table {table.name} is damaged: {error}") from None
            writer.write_table(contents.clustered(rows))
            count += len(rows)
    return count


def _write_attempt(archive: ZipFile, folder: Path) -> int:
    """Returns the number of entries."""
    before = len(archive.filelist)
    for path in (folder, *sorted(folder.rglob("*"))):
        with suppress(FileNotFoundError):  # a live run's files come and go
            _write_file(archive, path, str(path.relative_to(folder.parent)))
    return len(archive.filelist) - before


def _write_file(archive: ZipFile, path: Path, name: str) -> None:
    """Pipes and sockets hold nothing, and are left out."""
    status = path.lstat()
    name = contents.ATTEMPTS + contents.escaped(name) + "/" * stat.S_ISDIR(status.st_mode)
    entry = _entry(name, status.st_mode, status.st_mtime)
    entry.comment = str(status.st_mtime_ns).encode()  # ZIP's own times have no zone
    if stat.S_ISDIR(status.st_mode):
        archive.writestr(entry, b"")
    elif stat.S_ISLNK(status.st_mode):
        archive.writestr(entry, bytes(path.readlink()))
    elif stat.S_ISREG(status.st_mode):
        entry.compress_type = ZIP_DEFLATED
        with path.open("rb") as source, archive.open(entry, "w", force_zip64=True) as target:
            shutil.copyfileobj(source, target)


def _write_manifest(archive: ZipFile, run: StoredRun, rows: dict[str, int], files: int) -> None:
    manifest = contents.Manifest(
        evodb_archive=contents.FORMAT,
        revision=schema.REVISIONS[-1],
        record=run.row,
        first_sealed_generation=run.seal.first_generation,
        digests=run.seal.digests,
        rows=rows,
        files=files,
    )
    # Unlike msgspec, `json` keeps an infinite fitness.
    archive.writestr(_entry(contents.MANIFEST), json.dumps(asdict(manifest), indent=1))
