"""What is in an archive. It is a ZIP file, so that other programs can read it:

run.json          the manifest
TABLE.parquet     the run's rows of each table, with a row group for each chunk
attempts/...      the files that its attempts left
"""

import re
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct
from sqlalchemy import Table
lazy import pyarrow

FORMAT = 1
MANIFEST = "run.json"
ATTEMPTS = "attempts/"


class Header(Struct):
    """The part of the manifest that every later format keeps."""

    evodb_archive: int  # the format
    revision: str  # of the schema


class Manifest(Header):
    record: dict[str, Any]  # the row of `run_records`
    first_sealed_generation: int | None
    digests: dict[str, int]  # of the seal
    rows: dict[str, int]  # how many, by table
    files: int  # how many entries there are under `attempts/`


def entry_of(table: Table) -> str:
    return f"{table.name}.parquet"


def arrow_schema(table: Table) -> pyarrow.Schema:
    """Every column but the run's id."""
    types = {int: "int64", float: "float64", str: "string", bytes: "binary"}
    return pyarrow.schema(
        pyarrow.field(column.name, types[column.type.python_type], column.nullable)
        for column in table.c
        if column.name != "run_id"
    )


def clustered(rows: pyarrow.Table) -> pyarrow.Table:
    """The rows of one step are alike, so they compress better side by side."""
    return rows.sort_by("step") if "step" in rows.column_names else rows


def in_key_order(rows: pyarrow.Table, table: Table) -> pyarrow.Table:
    """Undo `clustered`, so that every insert is an append."""
    keys = [(column.name, "ascending") for column in table.primary_key if column.name != "run_id"]
    return rows.sort_by(keys) if "step" in rows.column_names else rows


def escaped(path: str) -> str:
    """A name in a ZIP file is Unicode, but one on disk may be any bytes."""
    return re.sub(r"[%\udc80-\udcff]", lambda odd: quote(odd[0], errors="surrogateescape"), path)


def unescaped(name: str) -> str:
    return unquote(name, errors="surrogateescape")
