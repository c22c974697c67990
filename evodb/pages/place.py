"""An address, and what it stands for."""

import re
from collections.abc import Callable, Hashable, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from evodb.audit.individuals import Individual, load
from evodb.errors import EvodbError, require
from evodb.pages.blocks import Link
from evodb.store.database import Database
from evodb.store.reader import OnProgress, Reader, unwatched

_PATH = re.compile(
    r"/(?P<top>compare|sql|)"
    r"|/runs/(?P<run>[0-9]{1,9})(?:/(?P<part>individuals|front)"
    r"|/(?P<about>individuals|ancestry)/(?P<individual>best|[0-9]{1,18}))?"
)


class NoSuchPage(EvodbError):
    pass


@dataclass(frozen=True)
class Address:
    path: str
    page: str
    run: int | None
    individual: str | None
    query: dict[str, list[str]]

    @classmethod
    def parse(cls, text: str) -> Address:
        parts = urlsplit(text)
        if not (found := _PATH.fullmatch(parts.path)):
            raise NoSuchPage("there is no such page")
        about = "individual" if found["about"] == "individuals" else found["about"]
        page = found["top"] or found["part"] or about or ("run" if found["run"] else "runs")
        run = int(found["run"]) if found["run"] else None
        return cls(parts.path, page, run, found["individual"], parse_qs(parts.query))

    def changed(self, **query: Any) -> str:
        """The same page with other values in its query. None takes one out."""
        kept = {key: value for key, value in (self.query | query).items() if value is not None}
        return f"{self.path}?{urlencode(kept, doseq=True, safe=',')}".removesuffix("?")

    def text(self, key: str, default: str = "") -> str:
        return self.query.get(key, [default])[-1]

    def numbers(self, key: str) -> list[int]:
        words = [word for each in self.query.get(key, ()) for word in each.split(",") if word]
        require(all(re.fullmatch("[0-9]{1,18}", it) for it in words), f"{key} takes whole numbers")
        return list(dict.fromkeys(map(int, words)))

    def number(self, key: str) -> int | None:
        return next(reversed(self.numbers(key)), None)


@dataclass
class Place:
    """What a panel is given. `memory` outlives it, and holds answers that never change."""

    database: Database
    address: Address
    memory: MutableMapping[Hashable, Any] = field(default_factory=dict)
    progress: OnProgress = unwatched
    opened: Reader | None = None  # a report shows one state of its run on all pages

    @cached_property
    def reader(self) -> Reader:
        if self.opened:
            return self.opened
        assert self.address.run is not None
        reader = Reader.by_id(self.database, self.address.run)
        reader.progress = self.progress
        return reader

    @cached_property
    def individual(self) -> Individual:
        """That of the address, or else the best."""
        record, named = self.reader.record, self.address.individual or "best"
        id = record.best_id if named == "best" else int(named)
        if id is None:
            raise EvodbError("this run has no best individual yet, since none has a score")
        if not 0 < id <= self.reader.last_born:
            raise NoSuchPage(f"run {record.name!r} has no individual {id}")
        return load(self.reader, [id])[0]

    def remembered[Answer](self, question: Callable[[Reader, int], Answer]) -> Answer:
        """The answer to a slow question about the individual's past."""
        record, each = self.reader.record, self.individual
        key = question, record.id, record.created, each.id, each.scored_in
        if (answer := self.memory.get(key)) is None:
            answer = self.memory[key] = question(self.reader, each.id)
        return answer

    def within(self, *parts: Any) -> str:
        """An address under the run's."""
        return "/".join(map(str, ("/runs", self.address.run, *parts)))

    def link(self, individual: int | None) -> Link | None:
        return Link(str(individual), self.within("individuals", individual)) if individual else None

    def target(self, individual: int | None) -> str:
        return self.within("individuals", individual) if individual else ""
