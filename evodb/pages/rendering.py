"""From blocks to HTML, in which users' text stays text."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evodb.pages.blocks import Block, Link, Share, Tick
from evodb.text import brief

Href = Callable[[str], str | None]  # from an address to a link's target, if the page can be had


def _shown(value: Any, exact: bool = False) -> str:
    if value is None:
        return ""
    if type(value) is int:
        return str(value) if exact else f"{value:,}"
    if exact and isinstance(value, float):
        return repr(float(value))
    return value.text() if exact and hasattr(value, "expression") else brief(value)


def _kind_of_cell(value: Any) -> str:
    if isinstance(value, Link | Share | Tick):
        return type(value).__name__.lower()
    return "formula" if hasattr(value, "expression") else "text"


@cache
def templates() -> Environment:
    found = Environment(
        loader=PackageLoader("evodb.pages", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    found.filters |= {"shown": _shown, "sort_of": _kind_of_cell}
    return found


def rendered(blocks: Sequence[Block], href: Href, is_live: bool) -> list[str]:
    """The HTML of each block."""
    template = templates().get_template("block.html")
    return [template.render(item=each, href=href, is_live=is_live).strip() for each in blocks]
