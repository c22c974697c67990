"""Everything about one individual."""

from collections.abc import Mapping
from typing import Any

from evodb.audit.changes import MOST_LISTED
from evodb.audit.individuals import load
from evodb.audit.origin import Act, acts
from evodb.events import Status
from evodb.pages import words
from evodb.pages.blocks import Block, Code, Details, Facts, Link, Table, Text, action
from evodb.pages.place import Place
from evodb.pages.trees import formula_tree
from evodb.store import lookups, summaries
from evodb.store.files import RunFiles
from evodb.text import brief

_VALUES, _CHILDREN, _ATTEMPTS, _FILES = 200, 100, 100, 200


def _links(place: Place, ids: list[int]) -> list[Link | str | None]:
    return [part for id in ids for part in (", ", place.link(id))][1:]


def facts(place: Place) -> list[Block]:
    reader, each = place.reader, place.individual
    scores: dict[str, str | None] = {}
    if isinstance(each.fitness, list):
        # With its direction, no objective can have the name of another fact.
        titles = zip(
            words.objective_titles(reader), reader.settings.problem.directions, strict=True
        )
        for (name, direction), value in zip(titles, each.fitness, strict=False):
            scores[words.with_direction(name, direction)] = repr(value)
    else:
        scores[words.fitness_name(reader)] = None if each.fitness is None else repr(each.fitness)
    further = {"violation": repr(each.violation) if each.violation else None, "status": each.status}
    born = {"born in generation": each.generation, "island": each.island}
    family = ["Its parents: ", *_links(place, each.parents), ". "]
    blocks: list[Block] = [
        Facts({"individual": str(each.id)} | scores | further | born),
        Code(words.solution(reader, each)),
        Text(
            *(family if each.parents else [f"A founder ({each.origin}). "]),
            action("Follow its ancestry.", place.within("ancestry", each.id)),
        ),
    ]
    groups: dict[str, Mapping[str, Any]] = {
        "parameter": dict(list(each.parameters.items())[:_VALUES]),
        "measurement": each.measurements,
        "constraint": each.constraints,
        "equality": each.equalities,
        "annotation": each.annotations,
    }
    rows = [(kind, *pair) for kind, values in groups.items() for pair in values.items()]
    if rows:
        blocks.append(Table(("", "name", "value"), rows, exact=True))
    if len(each.parameters) > _VALUES:
        blocks.append(Text(f"The table has the first {_VALUES} parameters, and the box has all."))
    if not each.formula:
        return blocks
    counted = enumerate(zip(each.genes, each.genes_that_count, strict=True))
    genes = [(number, "yes" if counts else "no", text) for number, (text, counts) in counted]
    said = Text("Each gene's symbols, breadth first. Those in [brackets] are unused.")
    inside = [Table(("gene", "counts", "symbols"), genes), said]
    return [*blocks, *formula_tree(each.formula), Details("Its genes", inside)]


def _act(place: Place, act: Act) -> list[Block]:
    partner = [", with ", place.link(act.partner_id)] if act.partner_id else []
    blocks: list[Block] = [Text(act.operator, *partner, tone="heading")]
    for each in act.subtrees:
        lines = f"before  {each.before}\nafter   {each.after}"
        blocks.append(Code(lines, f"gene {each.gene}", marked=True))
    if act.edges:
        blocks.append(Text(str(act.edges)))
    elif act.changes:
        rows = [(each.name, each.before, each.after) for each in act.changes]
        blocks.append(Table(("parameter", "before", "after"), rows, exact=True))
    elif not act.subtrees:
        blocks.append(
            Text(
                f"It changed the loci {brief(act.loci, width=300)}."
                if act.loci
                else "It changed nothing."
            )
        )
    if len(act.changes) == MOST_LISTED:
        blocks.append(
            Text(f"These are the first {len(act.changes)}; {len(act.loci):,} loci changed.")
        )
    return blocks


def birth(place: Place) -> list[Block]:
    """The operations that left a trace come first, so that silent ones do not drown them."""
    reader, child = place.reader, place.individual
    if not child.parents:
        return [Text("A founder is made by no operation.")]
    parent, done = acts(reader, child)
    born = child
    if reader.scored_from():  # a later fitness says nothing of this birth
        (parent,), (born,) = (load(reader, [it.id], child.generation) for it in (parent, child))
    scores = (
        brief(each.status if each.fitness is None else each.fitness) for each in (parent, born)
    )
    change = " to ".join(scores)
    blocks: list[Block] = [
        Text("It began as a copy of ", place.link(parent.id), f". Its fitness went from {change}.")
    ]
    if parent.formula and child.formula and not child.repeats(parent):
        blocks.append(Code(f"before  {parent.formula.text(6)}\nafter   {child.formula.text(6)}"))
    blocks += [block for act in done if act.mattered for block in _act(place, act)]
    if idle := [act for act in done if not act.mattered]:
        inside = [block for act in idle for block in _act(place, act)]
        names = ", ".join(act.operator for act in idle)
        blocks.append(Details(f"Left no trace in the result: {names}", inside))
    return blocks


def attempts(place: Place) -> list[Block]:
    reader, id = place.reader, place.individual.id
    everything = list(lookups.attempt_rows(reader, [id]))
    found = everything[-_ATTEMPTS:]
    rows = [
        (
            it.generation,
            it.attempt,
            Status(it.status).name.lower(),
            it.fitness,
            it.microseconds / 1e6,
        )
        for it in found
    ]
    blocks: list[Block] = [
        Table(("generation", "attempt", "status", "fitness", "seconds"), rows, exact=True)
    ]
    if len(found) < len(everything):
        blocks.append(Text(f"These are the last {len(found)} of {len(everything):,}."))
    blocks += [Code(it.message, f"attempt {it.attempt}") for it in found if it.message]
    if files := RunFiles(reader.database, reader.record).of(id):
        title = "its files" if len(files) <= _FILES else f"{_FILES} of its {len(files):,} files"
        blocks.append(Code("\n".join(map(str, files[:_FILES])), title))
    return blocks if rows else [Text("It has not been scored yet.")]


def children(place: Place) -> list[Block]:
    ids = summaries.first_children(place.reader, place.individual.id, _CHILDREN + 1)
    if not ids:
        return [Text("It has no children.")]
    more = f", and more than these first {_CHILDREN}" if len(ids) > _CHILDREN else ""
    return [Text(*_links(place, ids[:_CHILDREN]), f"{more}.")]
