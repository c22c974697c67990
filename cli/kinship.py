"""Commands about how individuals are related."""

from typing import TYPE_CHECKING, Any

import click

from . import options
from .output import document, records, say, shown

if TYPE_CHECKING:
    from evodb.run import Run

which_generation = click.option(
    "--generation", type=int, help="The generation.  [default: the last]"
)


@click.command()
@click.argument("individual", metavar="ID")
@options.limit(30)
@options.json_flag
@options.reads_run
def descendants(run: "Run", individual: str, limit: int, as_json: bool) -> None:
    """List an individual's descendants."""
    from evodb.audit import lineage, pedigree

    id = run.identify(individual)
    ids = pedigree.descendants(run.reader, id).tolist()
    found = lineage.loaded(run.reader, ids)
    if as_json:
        document({"run": run.name, "id": id, "descendants": found})
    else:
        living = len(set(run.reader.members(run.generations).tolist()).intersection(ids))
        say(f"Individual {id} has {len(ids):,} descendants; {living:,} are alive.")
        records(found, ("id", "generation", "fitness", "parents"), limit)


@click.command()
@click.argument("individuals", nargs=-1, metavar="[ID]...")
@which_generation
@options.json_flag
@options.reads_run
def ancestor(
    run: "Run", individuals: tuple[Any, ...], generation: int | None, as_json: bool
) -> None:
    """Find the most recent common ancestor of some individuals, or of a generation."""
    found = run.common_ancestor(*individuals, generation=generation)
    if as_json:
        document({"run": run.name, "ancestor": found})
    elif found:
        say(f"Individual {found.id}, generation {found.generation}, fitness {shown(found.fitness)}")
    else:
        say("They have no common ancestor.")


@click.command()
@which_generation
@options.limit(30)
@options.json_flag
@options.reads_run
def founders(run: "Run", generation: int | None, limit: int, as_json: bool) -> None:
    """Give each founder's share of a generation.

    `share` splits each individual evenly among its parents; `main_line` follows first parents.
    """
    if as_json:
        document({"run": run.name, "founders": run.founders(generation)})
    else:
        records(run.founders(generation), ("id", "share", "main_line"), limit)


@click.command()
@click.argument("first", metavar="ID")
@click.argument("second", metavar="ID")
@options.json_flag
@options.reads_run
def diff(run: "Run", first: Any, second: Any, as_json: bool) -> None:
    """Show where two individuals differ."""
    pair, loci = (run.individual(first), run.individual(second)), run.diff(first, second)
    if as_json:
        document({"run": run.name, "first": pair[0], "second": pair[1], "loci": loci})
        return
    say(
        *(
            f"{each.id}: fitness {shown(each.fitness)}  {shown(each.formula)}".rstrip()
            for each in pair
        ),
        "",
    )
    records(
        loci,
        ("locus", "first", "second", *("first_coding", "second_coding") * bool(pair[0].formula)),
    )


commands = [descendants, ancestor, founders, diff]
