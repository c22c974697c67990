"""Commands about how individuals are related."""

from typing import Any

import click

from evodb.text import counted, entry
lazy from evodb.audit.changes import rewiring
lazy from evodb.audit.migrations import Migrant
lazy from evodb.run import Run

from . import options
from .output import document, limited, records, say, scored, shown, table

which_generation = click.option(
    "--generation", type=int, help="The generation.  [default: the last]"
)


@click.command()
@click.argument("individual", metavar="ID")
@options.limit(30)
@options.json_flag
@options.reads_run
def descendants(run: Run, individual: str, limit: int, as_json: bool) -> None:
    """List an individual's descendants."""
    id = run.identify(individual)
    ids = run.descendant_ids(id)
    found = run.stream(ids)
    if as_json:
        document({"run": run.name, "id": id, "descendants": found})
    else:
        living = len(set(run.member_ids()).intersection(ids))
        say(f"Individual {id} has {counted(len(ids), 'descendant')}, {living:,} of them alive.")
        if ids:
            records(found, ("id", "generation", "fitness", "parents"), limit)


@click.command()
@click.argument("individuals", nargs=-1, metavar="[ID]...")
@which_generation
@options.json_flag
@options.reads_run
def ancestor(run: Run, individuals: tuple[Any, ...], generation: int | None, as_json: bool) -> None:
    """Find the most recent common ancestor of some individuals, or of a generation."""
    if individuals and generation is not None:
        raise click.UsageError("give some ids or --generation, not both")
    found = run.common_ancestor(*individuals, generation=generation)
    if as_json:
        document({"run": run.name, "ancestor": found})
        return
    whose = (
        shown(individuals) or f"generation {run.generations if generation is None else generation}"
    )
    if found:
        say(
            f"The most recent common ancestor of {whose} is individual {found.id} "
            f"(generation {found.generation}, fitness {shown(found.fitness) or 'none'})."
        )
    else:
        say(f"There is no common ancestor of {whose}.")


@click.command()
@which_generation
@options.limit(30)
@options.json_flag
@options.reads_run
def founders(run: Run, generation: int | None, limit: int, as_json: bool) -> None:
    """Give each founder's share of a generation.

    `share` splits each individual evenly among its parents; `main_line` follows first parents.
    """
    if as_json:
        found = {"founders": run.founders(generation), "restarts": run.restarts()}
        document({"run": run.name, **found})
    else:
        rows = (
            (each.id, each.generation, f"{each.share:7.2%}", f"{each.main_line:9.2%}")
            for each in run.founders(generation)
        )
        limited(("founder", "born", "  share", "main_line"), rows, limit)
        _restarts(run, run.generations if generation is None else generation)


def _restarts(run: Run, generation: int) -> None:
    if not (restarts := [each for each in run.restarts() if each <= generation]):
        return
    times = counted(len(restarts), "time")
    say("", f"The search restarted from new founders {times}, last in generation {restarts[-1]}.")
    if run.best_id and run.best.generation < restarts[-1]:
        say(f"The best, individual {run.best_id}, is from before that, and has other founders.")


@click.command()
@options.individual_id
@options.limit(30)
@options.json_flag
@options.reads_run
def migrations(run: Run, individual: Any, limit: int, as_json: bool) -> None:
    """List the moves between islands, and say which led to the best, or to another individual.

    A move mattered if the individual is the migrant, or descends from a child that it had
    afterwards. Those that mattered come first, and the latest first among them.
    """
    id = run.identify(individual)
    moves = run.migrations(id)
    if as_json:
        document({"run": run.name, "id": id, "migrations": moves})
        return
    if not moves:
        say(f"Run {run.name!r} has no migrations.")
        return
    mattered = [move for move in moves if move.mattered]
    on_line = [move for move in mattered if move.main_line]
    say(
        f"Of {counted(len(moves), 'migration')}, {len(mattered):,} mattered to individual {id}, "
        f"{len(on_line):,} of them on its main line.",
        "",
    )
    moves.sort(key=lambda move: (move.mattered, move.generation), reverse=True)
    names = ("generation", "id", "from", "to", "fitness", "children", "ancestor", "mattered")
    limited(names, map(_migration, moves), limit)


def _migration(move: Migrant) -> tuple[Any, ...]:
    mattered = "main line" if move.main_line else "yes"
    return (
        move.generation,
        move.id,
        move.from_island,
        move.to_island,
        move.fitness,
        move.children,
        "yes" if move.ancestor else "",
        mattered if move.mattered else "",
    )


@click.command()
@click.argument("first", metavar="ID")
@click.argument("second", metavar="ID")
@click.option("--all", "everything", is_flag=True, help="Also list loci that code in neither.")
@options.json_flag
@options.reads_run
def diff(run: Run, first: Any, second: Any, everything: bool, as_json: bool) -> None:
    """Show where two individuals differ."""
    pair, loci = (run.individual(first), run.individual(second)), run.diff(first, second)
    if as_json:
        document({"run": run.name, "first": pair[0], "second": pair[1], "loci": loci})
        return
    for each in pair:
        say(f"{each.id}: fitness {scored(each)}  {shown(each.formula)}".rstrip())
    listed = [each for each in loci if everything or each.first_coding or each.second_coding]
    say("", f"They differ at {len(loci)} of {run.encoding.length} loci.")
    if len(listed) < len(loci):
        say(f"Of those, {len(loci) - len(listed)} code in neither; --all lists them too.")
    if edges := rewiring(run.encoding, pair[0]._row, pair[1]._row):
        say(f"As a tour: {edges}.")
    names = run.encoding.locus_labels
    rows = [
        (
            names[each.locus] if names else each.locus,
            _value(each.first, each.first_coding, each.first_effective),
            _value(each.second, each.second_coding, each.second_effective),
        )
        for each in listed
    ]
    if rows:
        table(("gene" if names else "locus", *(f"in {each.id}" for each in pair)), rows)


def _value(value: Any, coding: bool, effective: bool) -> str:
    if effective:
        return entry(value)
    return f"{entry(value)} ({'weight 0' if coding else 'silent'})"


commands = [descendants, ancestor, founders, migrations, diff]
