"""Which panels each page has."""

from collections.abc import Callable
from typing import NamedTuple

from evodb.errors import EvodbError
from evodb.pages import (
    ancestry,
    console,
    fits,
    fronts,
    individual,
    individuals,
    loci,
    operators,
    overview,
    progress,
    runs,
    work,
)
from evodb.pages.blocks import Block, Link, Text
from evodb.pages.place import Address, Place
from evodb.store.runs import RunRecord


class Panel(NamedTuple):
    name: str
    title: str
    make: Callable[[Place], list[Block]]
    needs: str = ""  # traits of the run, all of which it must have
    is_wide: bool = True
    is_quick: bool = False  # so that it is made anew whenever the run has changed
    keys: tuple[str, ...] = ()  # of the query, on which it depends

    def blocks(self, place: Place) -> list[Block]:
        try:
            return self.make(place)
        except EvodbError as error:
            said = str(error)
            return [Text(f"{said[:1].upper()}{said[1:]}.", tone="warning")]


_PICKS = ("loci", "open", "at")
_SIZES = Panel("sizes", "Accuracy against size", fronts.sizes, "best table")
_OBJECTIVES = Panel("front", "", fronts.objectives, "best several", keys=("generation",))
_NO_FRONT = Panel("none", "", fronts.objectives, "single calls")
PAGES = {
    "runs": [Panel("runs", "", runs.listing, is_quick=True, keys=("name", "page"))],
    "compare": [
        Panel("curves", "The best so far", runs.curves, keys=("run",)),
        Panel("differences", "Settings that differ", runs.differences, keys=("run",)),
    ],
    "sql": [
        Panel("editor", "", console.editor, is_quick=True, keys=("query", "draft")),
        Panel("answer", "", console.answer, keys=("query", "again")),
    ],
    "run": [
        Panel("headline", "", overview.headline, is_quick=True),
        Panel("winner", "How it arose", overview.winner, "best"),
        Panel("fitness", "Fitness", progress.fitness, "scored single", False, is_quick=True),
        Panel("hypervolume", "Hypervolume", progress.hypervolume, "scored several", False),
        Panel("fit", "Fit to the data", fits.fit, "best table", False),
        Panel("workers", "Workers", work.workers, "scored calls", False),
        Panel("families", "Families", progress.muller, "bred", False),
        Panel("diversity", "Diversity", progress.diversity, "bred", False),
        Panel("failures", "Failures", work.failures, "failures"),
        Panel("credit", "Operator credit", operators.credit, "bred"),
        Panel("sleep", "Mutations that slept", operators.sleep, "bred gep"),
        Panel("settings", "", overview.settings, is_quick=True),
    ],
    "individuals": [
        Panel("filter", "", individuals.filtering, is_quick=True, keys=("where",)),
        Panel("table", "", individuals.table, keys=("sort", "where", "page")),
        Panel(
            "parameters", "Parameters", individuals.parameters, "best values", keys=("parameter",)
        ),
    ],
    "front": [_SIZES, _OBJECTIVES, _NO_FRONT],
    "individual": [
        Panel("facts", "", individual.facts, is_quick=True),
        Panel("birth", "Its birth", individual.birth),
        Panel("attempts", "Attempts", individual.attempts, is_wide=False, is_quick=True),
        Panel("children", "Children", individual.children, is_wide=False),
    ],
    "ancestry": [
        Panel("graph", "", ancestry.graph, keys=_PICKS),
        Panel("ancestor", "", ancestry.ancestor, is_quick=True, keys=("at",)),
        Panel("genome", "Where each part came from", loci.genome, keys=_PICKS),
        Panel("path", "The picked part", loci.path, keys=_PICKS),
    ],
}


def _traits(record: RunRecord) -> set[str]:
    problem, is_gep = record.settings["problem"], record.settings["genome"]["kind"] == "gep"
    several = isinstance(problem["direction"], list) and len(problem["direction"]) > 1
    traits = {
        "best": record.best_id,
        "scored": record.generation >= 0,
        "bred": record.generation >= 1,
        "failures": record.failures,
        "several" if several else "single": True,
        "table" if problem.get("data") else "calls": True,
        "gep" if is_gep else "values": True,
    }
    return {name for name, holds in traits.items() if holds}


def panels(address: Address, record: RunRecord | None) -> list[Panel]:
    """Those that suit the run as it stands."""
    traits = _traits(record) if record else set()
    if address.individual == "best" and "best" not in traits:  # one says so for them all
        return PAGES[address.page][:1]
    return [each for each in PAGES[address.page] if traits.issuperset(each.needs.split())]


def title(address: Address) -> str:
    whose = "the best" if address.individual == "best" else f"individual {address.individual}"
    titles = {"run": "Overview", "sql": "SQL", "ancestry": f"Ancestry of {whose}"}
    return titles.get(
        address.page, (whose if address.page == "individual" else address.page).capitalize()
    )


def tabs(record: RunRecord) -> list[Link]:
    home, has_front = f"/runs/{record.id}", bool(_traits(record) & {"several", "table"})
    found = {"Overview": home, "Individuals": f"{home}/individuals"}
    found |= {"Front": f"{home}/front"} if has_front else {}
    found |= {"The best": f"{home}/individuals/best", "Ancestry": f"{home}/ancestry/best"}
    return [Link(*each) for each in found.items()]
