"""The command that says where each part of a genome came from."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from evodb.text import entry
lazy from evodb.audit.blame import Blame
lazy from evodb.run import Run

from . import options
from .output import document, shown, spans, table


@click.command()
@options.individual_id
@click.option("--positions", "by_position", is_flag=True, help="For a permutation: not edges.")
@options.json_flag
@options.reads_run
def blame(run: Run, individual: Any, by_position: bool, as_json: bool) -> None:
    """Say who wrote each locus, what carried it here, and when a silent mutation woke.

    For a permutation, say who joined each pair of neighbours.
    """
    is_tour = run.encoding.kind == "permutation"
    if is_tour and not (as_json or by_position):
        edges = (
            (f"{it.first}–{it.second}", it.writer, it.written_id, it.written_generation)
            for it in run.edges(individual)
        )
        table(("edge", "joined by", "in id", "gen"), edges)
        return
    loci = run.blame(individual)
    if as_json:
        found = {"loci": loci} | ({"edges": run.edges(individual)} if is_tour else {})
        document({"run": run.name, "id": run.identify(individual), **found})
        return
    if genes := run.encoding.locus_labels:
        _blame_genes(loci, genes)
        return
    names = ["loci", "values", "counts", "written by", "in id", "gen", "woke", "carried by"]
    hidden = () if run.encoding.has_silent_loci else ("counts", "woke")
    kept = [place for place, name in enumerate(names) if name not in hidden]
    table([names[place] for place in kept], ([row[k] for k in kept] for row in _blamed(loci)))


def _blame_genes(loci: list[Blame], names: list[str]) -> None:
    rows = (
        (
            names[each.locus],
            entry(each.value) + ("" if each.coding else " (inactive)"),
            each.writer,
            each.written_id,
            each.written_generation,
            _carriers(each),
        )
        for each in loci
    )
    table(("gene", "value", "written by", "in id", "gen", "carried by"), rows)


def _carriers(locus: Blame) -> str:
    carriers = Counter(carrier.operator for carrier in locus.carriers).most_common()
    return shown([f"{name} ×{count}" if count > 1 else name for name, count in carriers], 60)


def _blamed(loci: list[Blame]) -> Iterator[tuple[Any, ...]]:
    """A row for each short run of neighbours that have the same story."""
    for story, alike in groupby(loci, _story):
        rows: list[dict[int, str]] = [{}]
        for each in alike:
            if rows[-1] and len(" ".join((*rows[-1].values(), shown(each.value)))) > 24:
                rows.append({})
            rows[-1][each.locus] = shown(each.value)
        yield from ((spans(row), " ".join(row.values()), *story) for row in rows)


def _story(locus: Blame) -> tuple[Any, ...]:
    woke = f"gen {locus.woke_generation}, id {locus.woke_id}, by {locus.woke_operator}"
    if not locus.woke_id:
        woke = "not yet"
    elif locus.counted_id != locus.woke_id:
        since = f"gen {locus.counted_generation}, id {locus.counted_id}"
        woke += f"; counted from {since}" if locus.counted_id else "; never counted"
    coding = "no: weight 0" if locus.coding else ""
    return (
        "yes" if locus.effective else coding,
        locus.writer,
        locus.written_id,
        locus.written_generation,
        woke if locus.born_silent else "",
        _carriers(locus),
    )


commands = [blame]
