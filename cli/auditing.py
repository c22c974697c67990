"""Commands that explain a result."""

import math
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import click

from . import options
from .output import counted, document, entry, limited, say, shown, spans, table

if TYPE_CHECKING:
    from evodb.audit.blame import Blame
    from evodb.audit.lineage import Descent
    from evodb.audit.mutations import Mutation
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
    shows its ends, its migrations, and steps that were fitter than all before them.
    """
    id = run.identify(individual)
    if everyone and as_json:
        document({"run": run.name, "id": id, "ancestors": run.stream_ancestors(id)})
    elif everyone:
        rows = (
            (each.id, each.generation, each.fitness, each.parents or each.origin, each.operators())
            for each in run.stream_ancestors(id)
        )
        table(("id", "generation", "fitness", "parents", "changed by"), rows)
    elif as_json:
        document({"run": run.name, "id": id, "steps": run.lineage(id)})
    else:
        _main_line(id, run.lineage(id), 1 if run.directions[0] == "minimize" else -1, limit)


def _milestones(steps: "list[Descent]", sign: float, count: int) -> list[int]:
    """The places of up to `count` steps, evenly spread, that were fitter than all before them."""
    places, best = [], math.inf
    for place, step in enumerate(steps):
        level = step.fitness[0] if isinstance(step.fitness, list) else step.fitness
        if level is not None and sign * level < best:
            places.append(place)
            best = sign * level
    return [places[(k + 1) * len(places) // count - 1] for k in range(count) if places]


def _main_line(id: int, steps: "list[Descent]", sign: float, limit: int) -> None:
    changes = counted(len(steps) - 1, "change")
    say(f"Individual {id} descends from founder {steps[0].id} by {changes} of phenotype.", "")
    places, last = list(range(len(steps))), -1
    if 0 < limit < len(steps):
        migrated = (place for place, step in enumerate(steps) if step.migrations)
        places = sorted({0, *_milestones(steps, sign, limit - 2), *migrated, len(steps) - 1})
    for place in places:
        if place > last + 1:
            say(f"    … {counted(place - last - 1, 'other change')}")
        _step(steps[place])
        last = place
    if len(places) < len(steps):
        say("", "--limit 0 shows every change.")


def _step(step: "Descent") -> None:
    how = " + ".join(step.operators) or f"founder ({step.origin})"
    if step.other_parents:
        how += f", with {shown(step.other_parents[:3])}"
        if (more := len(step.other_parents) - 3) > 0:
            how += f" and {more} more"
    if step.silent:
        how += f" (silent: {shown(step.silent)})"
    if step.island is not None:
        how += f", on island {step.island}"
    fitness = "none" if step.fitness is None else shown(step.fitness)
    change = "" if step.change is None else f" ({step.change:+.4g})"
    say(f"gen {step.generation:<5} id {step.id:<8} fitness {fitness}{change}  {how}")
    if step.formula:
        say(f"    {shown(step.formula, _width())}")
    if step.copies:
        say(f"    then {len(step.copies)} with the same phenotype, to id {step.copies[-1]}")
    for move in step.migrations:
        whose = "its other parent: " if move.id in step.other_parents else ""
        say(f"    {whose}{move.describe()}")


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
    found = run.origins(None if history else [individual], ablate, experiment=file)
    if as_json:
        document({"run": run.name, **({"history": found} if history else vars(found[0]))})
    elif history:
        rows = (
            (
                each.individual.id,
                each.individual.generation,
                each.individual.fitness,
                each.birth.id,
                _causes(each),
            )
            for each in found
        )
        table(("best", "generation", "fitness", "arose in", "produced by"), rows)
    else:
        _origin(found[0], ablate, run.encoding.locus_names)


def _causes(found: "Origin") -> str:
    acts = (act for act in found.acts if act.expressed)
    names = (act.operator + ("" if act.share is None else f" ({act.share:.0%})") for act in acts)
    return " + ".join(names) or f"founder ({found.birth.origin})"


def _origin(found: "Origin", ablated: bool, names: list[str] | None) -> None:
    birth, parent, width = found.birth, found.parent, _width() - 6
    births = counted(found.copies, "neutral birth")
    since = f", {births} before individual {found.individual.id}" if found.copies else ""
    say(
        f"Produced by: {_causes(found)}",
        f"The phenotype arose in individual {birth.id}, generation {birth.generation}{since}.",
    )
    if parent is None:
        return
    if len(birth.parents) > 1:
        say(f"Its first parent is {parent.id}; it also descends from {shown(birth.parents[1:])}.")
    if len(found.operators) > 1:
        say(
            f"{len(found.operators)} operations acted together"
            + ("." if ablated else "; --ablate gives each its share.")
        )
    for title, each in (("Before", parent), ("After", birth)):
        size = f", {counted(each.formula.size, 'node')}" if each.formula else ""
        say("", f"{title}: individual {each.id}, fitness {shown(each.fitness) or 'none'}{size}")
        if each.formula:
            say(f"  {shown(each.formula, width)}")
    for act in found.acts:
        score = f"; fitness then {shown(act.fitness) or 'none'}" if ablated else ""
        if act.expressed and names:
            say("", f"{act.operator} made {counted(len(act.loci), 'change')}{score}")
            for locus, before, after in zip(act.loci, act.before, act.after, strict=True):
                say(f"  {names[locus]} from {entry(before)} to {entry(after)}")
        elif act.expressed:
            loci = f"{'loci' if len(act.loci) > 1 else 'locus'} {shown(spans(act.loci), 50)}"
            say("", f"{act.operator} changed {loci}{score}")
            say(f"  from {shown(act.before, width)}", f"  to   {shown(act.after, width)}")
        else:
            say("", f"{act.operator} changed nothing that is expressed")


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
    if genes := run.encoding.locus_names:
        _blame_genes(loci, genes)
        return
    names = ["loci", "values", "coding", "written by", "in id", "gen", "woke", "carried by"]
    hidden = () if run.encoding.has_silent_loci else ("coding", "woke")
    kept = [place for place, name in enumerate(names) if name not in hidden]
    table([names[place] for place in kept], ([row[k] for k in kept] for row in _blamed(loci)))


def _blame_genes(loci: "list[Blame]", names: list[str]) -> None:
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


def _carriers(locus: "Blame") -> str:
    carriers = Counter(carrier.operator for carrier in locus.carriers).most_common()
    return shown([f"{name} ×{count}" if count > 1 else name for name, count in carriers], 60)


def _blamed(loci: "list[Blame]") -> Iterator[tuple[Any, ...]]:
    """A row for each short run of neighbours that have the same story."""
    for story, alike in groupby(loci, _story):
        rows: list[dict[int, str]] = [{}]
        for each in alike:
            if rows[-1] and len(" ".join((*rows[-1].values(), shown(each.value)))) > 24:
                rows.append({})
            rows[-1][each.locus] = shown(each.value)
        yield from ((spans(row), " ".join(row.values()), *story) for row in rows)


def _story(locus: "Blame") -> tuple[Any, ...]:
    woke = f"gen {locus.woke_generation}, id {locus.woke_id}, by {locus.woke_operator}"
    if not locus.woke_id:
        woke = "not yet"
    return (
        "yes" if locus.coding else "",
        locus.writer,
        locus.written_id,
        locus.written_generation,
        woke if locus.born_silent else "",
        _carriers(locus),
    )


@click.command()
@click.option(
    "--in", "individual", metavar="ID", help="Only those that are expressed in this individual."
)
@click.option(
    "--fate", type=click.Choice(["expressed", "dormant", "lost"]), help="Only those with this fate."
)
@options.limit(20)
@options.json_flag
@options.reads_run
def mutations(run: "Run", individual: Any, fate: str | None, limit: int, as_json: bool) -> None:
    """Say what became of non-coding mutations, and when they were expressed.

    With no option, this sums up what woke them, and lists those that woke in the fittest children.
    --in, --fate and --json list mutations in the order of their births.
    """
    counts = run.mutation_fates()
    if as_json:
        found = run.stream_mutations(individual, fate)
        document({"run": run.name, "counts": counts, "mutations": found})
        return
    fates = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    say(f"The run has {counted(sum(counts.values()), 'non-coding mutation')}: {fates}.", "")
    if individual or fate:
        _mutations(run.stream_mutations(individual, fate), limit)
        if individual:
            say("", "Each woke first as shown; `evodb blame` says when it did on this line.")
    elif counts["expressed"]:
        wakers, fittest = run.wakings(limit)
        rows = (
            (
                each.operator,
                each.woken,
                each.improved,
                round(each.mean_sleep, 1),
                each.longest_sleep,
            )
            for each in wakers
        )
        table(("woken by", "mutations", "in a better child", "mean sleep", "longest"), rows)
        say("", "Those that woke in the fittest of the children that beat their parents:", "")
        _mutations(iter(fittest), limit)
        say("", "See also --in best, and --fate expressed, dormant or lost.")


def _mutations(found: "Iterator[Mutation]", limit: int) -> None:
    """A table of mutations that were all expressed, or of which none was."""
    if (first := next(found, None)) is None:
        say("There are none.")
        return
    born = ("id", "gen", "locus", "change", "fate")
    woken = ("woke in", "slept", "woken by", "fitness before", "after")
    rows = (
        (
            each.individual_id,
            each.generation,
            each.locus,
            f"{shown(each.old_value)} → {shown(each.new_value)}",
            each.fate,
            each.expressed_id,
            each.dormant_generations,
            each.operator,
            each.fitness_before,
            each.fitness_after,
        )
        for each in chain([first], found)
    )
    names = born + woken if first.fate == "expressed" else born
    limited(names, (row[: len(names)] for row in rows), limit)


@click.command()
@options.json_flag
@options.reads_run
def operators(run: "Run", as_json: bool) -> None:
    """Count what each operator did for the run."""
    from evodb.audit.credit import RULE, Credit

    if as_json:
        document({"run": run.name, "operators": run.operators(), "rule": RULE})
    else:
        rows = (vars(each) | {"credit": round(each.credit)} for each in run.operators())
        table(list(Credit.__annotations__), (list(row.values()) for row in rows))
        say("", *wrap(RULE, 90))


commands = [lineage, origin, blame, mutations, operators]
