"""SQL that only reads, with the cookbook's queries at hand."""

import re
from importlib.resources import files
from typing import Any

from evodb.errors import EvodbError
from evodb.pages.blocks import Block, Field, Form, Link, Table, Text
from evodb.pages.place import Place
from evodb.store.streaming import limited_query
from evodb.text import brief

SECONDS, ROWS = 10.0, 1000
_CELL = 2000  # characters


def cookbook() -> dict[str, str]:
    """Each query, by its title."""
    text = files("evodb.pages").joinpath("assets/cookbook.sql").read_text("utf-8")
    _, *parts = re.split(r"^-- (.+)\n", text, flags=re.MULTILINE)
    return {title: query.strip() for title, query in zip(parts[::2], parts[1::2], strict=True)}


def editor(place: Place) -> list[Block]:
    address = place.address
    query = Field("query", "A query", address.text("query") or address.text("draft"), "lines")
    links = [Link(title, address.changed(query=it, draft=None)) for title, it in cookbook().items()]
    limits = f"It only reads, stops after {SECONDS:g} seconds, and shows {ROWS:,} rows at most."
    listed = [part for link in links for part in (" · ", link)][1:]
    return [Form(address.path, [query], "Run"), Text(limits), Text("The cookbook: ", *listed)]


def answer(place: Place) -> list[Block]:
    if not (query := place.address.text("query")).strip():
        return []
    try:
        names, rows = limited_query(place.database, query, SECONDS, ROWS + 1)
    except EvodbError as error:
        return [Text(str(error), tone="warning")]
    named = set(re.findall(r"\brun_id\s*=\s*([0-9]+)", query, re.IGNORECASE))
    only_run = named.pop() if len(named) == 1 else None
    lists_runs = re.search(r"\bfrom\s+runs\b", query, re.IGNORECASE) and "run_id" not in names

    def cells(row: dict[str, Any], values: tuple[Any, ...]) -> list[Any]:
        run, found = row.get("id") if lists_runs else row.get("run_id", only_run), []
        for name, value in zip(names, values, strict=True):
            is_id = type(value) is int and value > 0 and (name == "id" or name.endswith("_id"))
            if is_id and (name == "run_id" or (name == "id" and lists_runs)):
                value = Link(str(value), f"/runs/{value}")
            elif is_id and str(run).isdecimal():
                value = Link(str(value), f"/runs/{run}/individuals/{value}")
            elif isinstance(value, bytes | str):
                value = brief(
                    value[:_CELL].hex() if isinstance(value, bytes) else value, width=_CELL
                )
            found.append(value)
        return found

    shown = [cells(dict(zip(names, row, strict=True)), row) for row in rows[:ROWS]]
    count = f"The first {ROWS:,} rows." if len(rows) > ROWS else f"Rows: {len(rows):,}."
    return [Text(count), Table(names, shown, exact=True)]
