"""What a panel is made of. The same blocks are drawn as HTML, and served as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, Literal

from evodb.audit.answers import as_json


@dataclass(frozen=True)
class Link:
    """Where a report lacks its page, it is plain text or, if it `is_action`, left out."""

    text: str
    address: str
    is_action: bool = False


def action(text: str, address: str) -> Link:
    return Link(text, address, is_action=True)


@dataclass(frozen=True)
class Tick:
    """A box to tick, in a table that is inside a `Form`."""

    name: str
    value: int


@dataclass(frozen=True)
class Share:
    """A bar, filled from 0 to 1."""

    share: float


class Block:
    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    def as_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **as_json(vars(self))}


class Text(Block):
    """A sentence, of text and links."""

    def __init__(self, *parts: Any, tone: Literal["note", "warning", "heading"] = "note") -> None:
        self.parts, self.tone = parts, tone


@dataclass
class Facts(Block):
    """Named figures. Those that are None are left out."""

    facts: dict[str, Any]


@dataclass
class Code(Block):
    """Whole and ready to copy. What is in ⟦brackets⟧ is highlighted if it is `marked`."""

    text: str
    title: str = ""
    marked: bool = False


@dataclass
class Table(Block):
    """Numbers show six digits, or all if they are to be `exact`."""

    columns: Sequence[str | Link]
    rows: Sequence[Sequence[Any]]
    exact: bool = False

    @property
    def are_numbers(self) -> list[bool]:
        """For each column, whether it has only numbers, which line up on the right."""
        columns = zip(*self.rows, strict=True) if self.rows else [[""]] * len(self.columns)
        return [all(it is None or isinstance(it, Number) for it in each) for each in columns]


@dataclass
class Chart(Block):
    """A Plotly figure. Each point's `customdata` is its address and its caption."""

    title: str
    figure: dict[str, Any]


@dataclass
class Tree(Block):
    title: str
    nodes: list[dict[str, Any]]
    width: int
    height: int


@dataclass
class Cells(Block):
    """A genome, with a row for each gene, and the colour of each writer."""

    genes: list[list[dict[str, Any]]]
    colours: dict[str, str]


@dataclass
class Details(Block):
    """Blocks that are folded away."""

    summary: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    value: Any
    control: Literal["text", "lines", "choice", "slider"] = "text"
    options: Sequence[Any] = ()  # of a choice; or a slider's ends; or an example of text


@dataclass
class Form(Block):
    """It leads to `address`, with its fields as the query. A report has only its `blocks`."""

    address: str
    fields: Sequence[Field]
    button: str = ""
    blocks: Sequence[Block] = field(default_factory=list)
