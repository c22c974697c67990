"""Where the parts of an individual came from: its genes, subtrees, parameters or edges."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from evodb.audit.blame import Blame, blame
from evodb.audit.edges import edges
from evodb.errors import require
from evodb.gep.chromosome import GEP
from evodb.gep.editing import Part, read_gene
from evodb.pages.blocks import Block, Cells, Details, Link, Table, Text, action
from evodb.pages.operators import palette
from evodb.pages.place import Place
from evodb.pages.trees import Node, drawn
from evodb.text import brief

_CELLS, _ROWS = 3000, 300


def picked(place: Place) -> list[Blame]:
    loci = place.address.numbers("loci")
    require(all(each < place.reader.genome.length for each in loci), "there is no such locus")
    return [place.remembered(blame)[locus] for locus in loci]


def _picking(place: Place, loci: Iterable[int]) -> str:
    own = place.within("ancestry", place.individual.id)
    kept = place.address.changed(loci=",".join(map(str, sorted(loci))), at=None)
    return own + kept.removeprefix(place.address.path)


def _subtree(place: Place, gep: GEP, part: Part, chosen: set[int]) -> Node:
    loci = [it for _, each in part.paths() for it in (each.locus, each.value_locus) if it >= 0]
    is_constant = part.code == gep.layout.constant_code
    kind = "call" if part.children else "constant" if is_constant else "input"
    text = brief(part.value, 4) if is_constant else gep.symbols[part.code]
    children = [_subtree(place, gep, each, chosen) for each in part.children]
    return Node(kind, text, children, _picking(place, loci), part.locus in chosen)


def genome(place: Place) -> list[Block]:
    reader, each, encoding = place.reader, place.individual, place.reader.genome
    if encoding.kind == "permutation":
        return _edges(place)
    rows, chosen = place.remembered(blame), set(place.address.numbers("loci"))
    (width, boundaries), names = encoding.gene_layout(), encoding.locus_names
    genes: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for it in rows[:_CELLS]:
        text = brief(it.value, 3, 14)
        flags = {"silent": not it.effective, "woken": it.counted_id, "picked": it.locus in chosen}
        flags["boundary"] = it.locus % width in boundaries
        cell = {"text": f"{names[it.locus]} = {text}" if names else text, "writer": it.writer}
        cell |= {"address": _picking(place, [it.locus]), "title": _story(it)}
        marks = [name for name, is_set in flags.items() if is_set]
        genes[it.locus // width].append(
            cell | {"generation": it.written_generation, "marks": marks}
        )
    writers = sorted({it.writer for it in rows[:_CELLS]})
    cells = Cells(list(genes.values()), {name: palette(reader)[name] for name in writers})
    said = "The colour says what wrote a value, and the small number in which generation. "
    said += "Pale ones do not count. " if not all(it.effective for it in rows) else ""
    said += f"These are the first {_CELLS:,} of {len(rows):,} loci. " if len(rows) > _CELLS else ""
    if not isinstance(encoding, GEP):
        return [Text(said, "Pick one to see its path."), cells]
    counting = [gene for gene, counts in enumerate(each.genes_that_count) if counts]
    trees = [
        _subtree(place, encoding, read_gene(encoding, each._row, gene), chosen) for gene in counting
    ]
    blocks: list[Block] = []
    if trees:
        listed = ", ".join(map(str, counting))
        hint = f"The genes that count ({listed}). Pick a node to follow it and all beneath it."
        blocks += [Text(hint), drawn("Its genes as trees", trees)]
    said += "A dot marks a mutation that slept, and counted later."
    blocks.append(Details(f"All {len(rows):,} loci", [cells, Text(said)]))
    if woken := [it for it in rows if it.effective and it.woke_id]:
        blocks += [
            Text("Mutations in it that slept, and then woke", tone="heading"),
            _table(place, woken),
        ]
    return blocks


def _story(locus: Blame) -> str:
    written = f"written by {locus.writer} in individual {locus.written_id}"
    return f"locus {locus.locus}: {brief(locus.value)}, {written}"


def _table(place: Place, loci: list[Blame]) -> Table:
    names, sleeps = place.reader.genome.locus_names, any(it.woke_id for it in loci)
    rows = []
    for it in loci[:_ROWS]:
        name = Link(names[it.locus] if names else str(it.locus), _picking(place, [it.locus]))
        row = [name, it.value, it.writer, place.link(it.written_id), it.written_generation]
        slept = it.woke_generation and it.woke_generation - it.written_generation
        rows.append([*row, slept, it.woke_operator, place.link(it.woke_id)] if sleeps else row)
    columns = ["locus", "value", "written by", "in", "generation"]
    return Table([*columns, "generations asleep", "woken by", "in"] if sleeps else columns, rows)


def _edges(place: Place) -> list[Block]:
    found = place.remembered(edges)
    rows = [
        (it.first, it.second, it.writer, place.link(it.written_id), it.written_generation)
        for it in found[:_CELLS]
    ]
    said = "Read as a closed tour, each pair of neighbours was joined by one operator. "
    said += f"These are the first {_CELLS:,} of {len(found):,}." if len(found) > _CELLS else ""
    return [Text(said), Table(("from", "to", "joined by", "in", "generation"), rows)]


def events(loci: list[Blame]) -> dict[tuple[int, int, str, str], list[int]]:
    """By generation, individual, what happened and by which operator: the loci that it befell."""
    found: dict[tuple[int, int, str, str], list[int]] = defaultdict(list)
    for it in loci:
        written = "written, asleep" if it.born_silent else "written"
        steps = [(it.written_generation, it.written_id, written, it.writer)]
        steps += [(by.generation, by.individual_id, "carried", by.operator) for by in it.carriers]
        if it.woke_id and it.woke_generation and it.woke_operator:
            steps.append((it.woke_generation, it.woke_id, "woken", it.woke_operator))
        for step in dict.fromkeys(steps):
            found[step].append(it.locus)
    order = ("written", "written, asleep", "carried", "woken")
    return dict(sorted(found.items(), key=lambda it: (it[0][0], order.index(it[0][2]), it[0][1])))


def path(place: Place) -> list[Block]:
    if not (loci := picked(place)):
        return []
    found = events(loci)
    rows = [
        (generation, place.link(id), what, operator, brief(befallen, width=80))
        for (generation, id, what, operator), befallen in found.items()
    ]
    steps = Table(("generation", "individual", "was", "by", "loci"), rows[-_ROWS:])
    cut = f"These are the last {_ROWS} of {len(rows):,} steps. " if len(rows) > _ROWS else ""
    said = Text(
        cut,
        "In between, it passed from parent to child as it was. ",
        action("Clear the pick.", place.address.changed(loci=None)),
    )
    return [_table(place, loci), Text("The way by which it came", tone="heading"), steps, said]
