"""The report: the explorer's pages of one run, frozen in a file that needs nothing else."""

import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from evodb.arrays import spread
from evodb.errors import require
from evodb.marks import MARK
from evodb.pages import catalogue
from evodb.pages.blocks import Block, Link
from evodb.pages.catalogue import Panel
from evodb.pages.place import Address, Place
from evodb.pages.rendering import rendered, templates
from evodb.report.files import writable
from evodb.settings import File
from evodb.store.reader import Reader

_MOST_PAGES, _MOST_LOCI = 100, 100_000  # of individuals and picks, that one page leads to

Page = list[tuple[Panel, list[Block]]]


def _addresses(value: Any) -> Iterator[str]:
    """All to which some blocks lead."""
    if isinstance(value, Link):
        yield value.address
    elif isinstance(value, Block):
        yield from _addresses(vars(value))
    elif isinstance(value, dict):
        yield from (address for address, _ in value.get("customdata", ()))
        yield from filter(None, [value.get("address")])
        for key in ("figure", "data", "rows", "parts", "blocks", "facts", "nodes"):
            yield from _addresses(value.get(key))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _addresses(each)


def _pages(reader: Reader) -> dict[str, Page]:
    """The run's own pages, and then those of the individuals and picks that they lead to."""
    record, memory = reader.record, dict[Hashable, Any]()

    def made(text: str, only: Sequence[str] = ()) -> Page:
        place = Place(reader.database, Address.parse(text), memory, opened=reader)
        panels = catalogue.panels(place.address, record)
        return [(it, it.blocks(place)) for it in panels if not only or it.name in only]

    tabs = [tab.address for tab in catalogue.tabs(record)]
    pages = {address: made(address) for address in tabs if record.best_id or "best" not in address}
    most = max(5, min(_MOST_PAGES, _MOST_LOCI // reader.genome.length))
    for page in list(pages.values()):
        found = [it for it in dict.fromkeys(_addresses([it for _, it in page])) if it not in pages]
        for pattern, only in ((r"/individuals/\d+$", ()), (r"\?loci=", ("path",))):
            wanted = [each for each in found if re.search(pattern, each)]
            for place in spread(len(wanted), most).tolist():
                pages[wanted[place]] = made(wanted[place], only)
    return pages


def write_report(reader: Reader, destination: File) -> Path:
    path, record = writable(destination), reader.record
    is_html = path.suffix.lower() in (".html", ".htm")
    require(is_html, f"a report is a web page, so its name ends in .html, unlike {path.name}")
    pages, home = _pages(reader), f"/runs/{record.id}"
    aliases = {f"{home}/ancestry/{record.best_id}": f"{home}/ancestry/best"}

    def href(address: str) -> str | None:
        address = aliases.get(address, address)
        return f"#{address}" if address in pages else None

    shown = [
        {
            "address": address,
            "number": number,
            "title": catalogue.title(Address.parse(address)),
            "panels": [(panel, rendered(blocks, href, is_live=False)) for panel, blocks in page],
        }
        for number, (address, page) in enumerate(pages.items())
    ]
    facts = {"mark": MARK, "heading": record.name, "tabs": catalogue.tabs(record), "trouble": ""}
    template = templates().get_template("page.html")
    html = template.render(facts, is_live=False, href=href, pages=shown, plotly=get_plotlyjs())
    path.write_bytes(html.encode(errors="replace"))
    return path
