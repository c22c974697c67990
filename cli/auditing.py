"""Commands that explain a result."""

import heapq
import shutil
import sys
from collections import Counter
from itertools import islice
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import click

from . import options
from .output import document, records, say, shown, table

if TYPE_CHECKING:
    from evodb.audit.lineage import Descent
    from evodb.audit.origin import Origin
    from evodb.run import Run

individual_id = click.argument("individual", default="best", metavar="[ID]")


def _width() -> int:
    """For a formula: what a terminal has room for, or in a pipe a long line."""
    return shutil.get_terminal_size().columns - 8 if sys.stdout.isatty() else 240


@click.command()
@individual_id
@click.option("--all", "everyone", is_flag=True, help="Every ancestor, through every parent.")
@options.limit(30)
@options.json_flag
@options.reads_run
def lineage(run: "Run", individual: Any, everyone: bool, limit: int, as_json: bool) -> None:
    """Trace an individual's main line of descent.

    Copies whose phenotype did not change are folded together. A line of more steps than --limit
    shows its ends and its largest changes in fitness.
    """
    from evodb.audit.lineage import ancestors

    id = run.identify(individual)
    if everyone and as_json:
        document({"run": run.name, "id": id, "ancestors": ancestors(run.reader, id)})
    elif everyone:
        rows = (
            (
                a.id,
                a.generation,
                a.fitness,
                a.parents or a.origin,
                [op.operator for op in a.operations],
            )
            for a in ancestors(run.reader, id)
        )
        table(("id", "generation", "fitness", "parents", "operators"), rows)
    elif as_json:
        document({"run": run.name, "id": id, "steps": run.lineage(id)})
    else:
        steps = run.lineage(id)
        say(
            f"Individual {id} descends from founder {steps[0].id} "
            f"by {len(steps) - 1} changes of phenotype.",
            "",
        )
        places = range(1, len(steps) - 1)
        largest = (
            heapq.nlargest(max(limit - 2, 0), places, lambda k: abs(steps[k].change or 0))
            if limit
            else places
        )
        last = -1
        for place in sorted({0, *largest, len(steps) - 1}):
            if place > last + 1:
                say(f"    … {place - last - 1} smaller changes; --limit 0 shows them")
            _step(steps[place])
            last = place


def _step(step: "Descent") -> None:
    how = " + ".join(step.operators) or f"founder ({step.origin})"
    how += f", with {shown(step.other_parents)}" * bool(step.other_parents)
    how += f" (silent: {shown(step.silent)})" * bool(step.silent)
    fitness = "none" if step.fitness is None else shown(step.fitness)
    change = "" if step.change is None else f" ({step.change:+.4g})"
    say(f"gen {step.generation:<5} id {step.id:<8} fitness {fitness}{change}  {how}")
    if step.formula:
        say(f"    {shown(step.formula, _width())}")
    if step.copies:
        say(f"    then {len(step.copies)} with the same phenotype, to id {step.copies[-1]}")


@click.command()
@individual_id
@click.option(
    "--ablate", is_flag=True, help="Rescore the genome after each operation, for its share."
)
@click.option("--history", is_flag=True, help="Do this for every new best of the run.")
@options.experiment_option
@options.json_flag
@options.reads_run
def origin(
    run: "Run", individual: Any, ablate: bool, history: bool, file: str | None, as_json: bool
) -> None:
    """Name the operation that produced the elite, or another individual."""
    from evodb.engine.request import Request

    found = run.origins(
        None if history else [run.identify(individual)], Request.read(file, {}) if ablate else None
    )
    if as_json:
        document({"run": run.name, **({"history": found} if history else vars(found[0]))})
    elif history:
        rows = (
            (each.individual.id, each.birth.generation, each.individual.fitness, _causes(each))
            for each in found
        )
        table(("best", "generation", "fitness", "produced by"), rows)
    else:
        _origin(found[0], ablate)


def _causes(found: "Origin") -> str:
    acts = (act for act in found.acts if act.expressed)
    names = (act.operator + ("" if act.share is None else f" ({act.share:.0%})") for act in acts)
    return " + ".join(names) or f"founder ({found.birth.origin})"


def _origin(found: "Origin", ablated: bool) -> None:
    birth, parent, width = found.birth, found.parent, _width() - 6
    since = f", {found.copies} neutral births before individual {found.individual.id}" * bool(
        found.copies
    )
    say(
        f"Produced by: {_causes(found)}",
        f"The phenotype arose in individual {birth.id}, generation {birth.generation}{since}.",
    )
    if parent is None:
        return
    if len(found.operators) > 1:
        say(
            f"{len(found.operators)} operations acted together"
            + ("." if ablated else "; --ablate gives each its share.")
        )
    for title, each in (("Before", parent), ("After", birth)):
        say("", f"{title}: individual {each.id}, fitness {shown(each.fitness) or 'none'}")
        if each.formula:
            say(f"  {shown(each.formula, width)}")
    for act in found.acts:
        partner = f" with {act.partner_id}" * bool(act.partner_id)
        if act.expressed:
            score = f"; fitness then {shown(act.fitness) or 'none'}" * ablated
            say("", f"{act.operator}{partner} changed loci {shown(act.loci, 50)}{score}")
            say(f"  from {shown(act.before, width)}", f"  to   {shown(act.after, width)}")
        else:
            say("", f"{act.operator}{partner} changed nothing that is expressed")


@click.command()
@individual_id
@options.json_flag
@options.reads_run
def blame(run: "Run", individual: Any, as_json: bool) -> None:
    """Say who wrote each locus, what carried it here, and when a silent mutation woke."""
    loci = run.blame(individual)
    if as_json:
        document({"run": run.name, "id": run.identify(individual), "loci": loci})
        return

    def row(each: Any) -> tuple[Any, ...]:
        woke = (
            f"gen {each.woke_generation}, id {each.woke_id}, by {each.woke_operator}"
            if each.woke_id
            else "not yet"
        )
        carriers = Counter(carrier.operator for carrier in each.carriers).most_common()
        carried = [name + f" ×{count}" * (count > 1) for name, count in carriers]
        where = (each.locus, shown(each.value), "yes" if each.coding else "")
        return (
            *where,
            each.writer,
            each.written_id,
            each.written_generation,
            woke * each.born_silent,
            shown(carried, 60),
        )

    table(
        ("locus", "value", "coding", "written by", "in id", "gen", "woke", "carried by"),
        map(row, loci),
    )


@click.command()
@click.option(
    "--in", "individual", metavar="ID", help="Only those that are expressed in this individual."
)
@click.option(
    "--fate", type=click.Choice(["expressed", "dormant", "lost"]), help="Only those with this fate."
)
@options.limit(30)
@options.json_flag
@options.reads_run
def mutations(run: "Run", individual: Any, fate: str | None, limit: int, as_json: bool) -> None:
    """List non-coding mutations, and when each became expressed."""
    from evodb.audit.mutations import fate_counts

    counts = fate_counts(run.reader)
    found = (each for each in run.stream_mutations(individual) if fate in (None, each.fate))
    if as_json:
        document({"run": run.name, "counts": counts, "mutations": found})
        return
    fates = ", ".join(f"{count:,} are {name}" for name, count in counts.items())
    say(f"Of the run's non-coding mutations, {fates}.", "")
    rows = (
        (
            m.individual_id,
            m.generation,
            m.locus,
            f"{shown(m.old_value, 9)} → {shown(m.new_value, 9)}",
            m.fate,
            m.expressed_id,
            m.expressed_generation,
            m.operator,
            m.dormant_generations,
            m.fitness_before,
            m.fitness_after,
        )
        for m in islice(found, limit or None)
    )
    table(
        (
            "id",
            "gen",
            "locus",
            "change",
            "fate",
            "woke in",
            "gen",
            "by",
            "slept",
            "before",
            "after",
        ),
        rows,
    )
    if next(found, None):
        say("… and more; try --in best, --fate expressed or --limit 0")


@click.command()
@options.json_flag
@options.reads_run
def operators(run: "Run", as_json: bool) -> None:
    """Count what each operator did for the run."""
    from evodb.audit.credit import RULE, Credit

    if as_json:
        document({"run": run.name, "operators": run.operators(), "rule": RULE})
    else:
        records(run.operators(), list(Credit.__annotations__))
        say("", *wrap(RULE, 90))


commands = [lineage, origin, blame, mutations, operators]
