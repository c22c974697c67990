"""Commands that explain a result."""

import math
import shutil
import sys
from textwrap import wrap
from typing import Any

import click

from evodb.text import counted
lazy from evodb.audit.changes import MOST_LISTED
lazy from evodb.audit.credit import RULE, Credit
lazy from evodb.audit.lineage import Descent
lazy from evodb.audit.origin import Act, Milestone, Origin
lazy from evodb.run import Run

from . import options
from .output import document, infeasibility, say, scored, shown, spans, table

_MOST_CHANGES = 12  # that a step lists


def _width() -> int:
    """For a formula: what a terminal has room for, or in a pipe a long line."""
    return shutil.get_terminal_size().columns - 8 if sys.stdout.isatty() else 240


@click.command()
@options.individual_id
@click.option("--all", "everyone", is_flag=True, help="Every ancestor, through every parent.")
@options.limit(30)
@options.json_flag
@options.reads_run
def lineage(run: Run, individual: Any, everyone: bool, limit: int, as_json: bool) -> None:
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


def _milestones(steps: list[Descent], sign: float, count: int) -> list[int]:
    """The places of up to `count` steps, evenly spread, that were fitter than all before them."""
    places, best = [], (math.inf, math.inf)
    for place, step in enumerate(steps):
        level = step.first_objective
        if level is not None and (step.violation, sign * level) < best:
            places.append(place)
            best = step.violation, sign * level
    return [places[(k + 1) * len(places) // count - 1] for k in range(count) if places]


def _main_line(id: int, steps: list[Descent], sign: float, limit: int) -> None:
    changes, first = counted(len(steps) - 1, "change"), steps[0]
    say(f"Individual {id} descends from founder {first.id} by {changes} of phenotype.")
    if first.restart:
        say(f"That founder was drawn when the search restarted, in generation {first.generation}.")
    say("")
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


def _moved(step: Descent | Act) -> str:
    if step.edges:
        return str(step.edges)
    more = ", …" if len(step.changes) > _MOST_CHANGES else ""
    return ", ".join(map(str, step.changes[:_MOST_CHANGES])) + more


def _step(step: Descent) -> None:
    how = " + ".join(step.operators) or f"founder ({'restart' if step.restart else step.origin})"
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
    change += infeasibility(step.violation)
    say(f"gen {step.generation:<5} id {step.id:<8} fitness {fitness}{change}  {how}")
    if step.formula:
        say(f"    {shown(step.formula, _width())}")
    if moved := _moved(step):
        say(f"    {shown(moved, _width())}")
    if step.copies:
        say(f"    then {len(step.copies)} with the same phenotype, to id {step.copies[-1]}")
    for move in step.migrations:
        whose = "its other parent: " if move.id in step.other_parents else ""
        say(f"    {whose}{move.describe()}")


@click.command()
@options.individual_id
@click.option(
    "--ablate", is_flag=True, help="Rescore the genome after each operation, for its share."
)
@click.option("--history", is_flag=True, help="Do this for every new best of the run.")
@options.experiment_option
@options.json_flag
@options.reads_run
def origin(
    run: Run, individual: Any, ablate: bool, history: bool, file: str | None, as_json: bool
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
        _origin(found[0], ablate)
        if found[0].birth.origin == "drawn" and run.is_recorded(found[0].birth.generation):
            say("The recorded optimiser chose this point, and named no parents for it.")


def _causes(found: Origin) -> str:
    acts = (act for act in found.acts if act.mattered)
    names = (act.operator + ("" if act.share is None else f" ({act.share:.0%})") for act in acts)
    return " + ".join(names) or f"founder ({found.birth.origin})"


def _origin(found: Origin, ablated: bool) -> None:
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
        say("", f"{title}: individual {each.id}, fitness {scored(each)}{size}")
        if each.formula:
            say(f"  {shown(each.formula, width)}")
    for act in found.acts:
        _act(act, f"; fitness then {shown(act.fitness) or 'none'}" if ablated else "", width)
    earlier = {"Its structure": found.structure, "The largest gain on its line": found.largest_gain}
    if lines := [_milestone(title, each) for title, each in earlier.items() if each]:
        say("", "That step brought little.", *lines)


def _act(act: Act, score: str, width: int) -> None:
    if not act.expressed:
        say("", f"{act.operator} changed nothing that is expressed")
    elif not act.mattered:
        say("", f"{act.operator} left no trace in the result{score}")
    elif act.subtrees:
        say("", f"{act.operator} changed the part in ⟦brackets⟧{score}")
        for each in act.subtrees:
            say(f"  gene {each.gene} from {shown(each.before, width)}")
            say(f"  {'to':>{len(str(each.gene)) + 8}}   {shown(each.after, width)}")
    elif act.changes:
        say("", f"{act.operator} changed{score}", *(f"  {each}" for each in act.changes))
        if len(act.changes) == MOST_LISTED:
            say("  and maybe more; `evodb diff` lists all")
    else:
        loci = f"changed {'loci' if len(act.loci) > 1 else 'locus'} {shown(spans(act.loci), 50)}"
        say("", f"{act.operator} {shown(_moved(act), width) or loci}{score}")


def _milestone(title: str, birth: Milestone) -> str:
    where = f"individual {birth.id}, generation {birth.generation}"
    if not birth.operators:
        return f"{title} is a founder's: {where}."
    fitness = f"fitness {shown(birth.before) or 'none'} → {shown(birth.after) or 'none'}"
    return f"{title} came by {' + '.join(birth.operators)}: {where}, {fitness}."


@click.command()
@options.json_flag
@options.reads_run
def operators(run: Run, as_json: bool) -> None:
    """Count what each operator did for the run."""
    if as_json:
        document({"run": run.name, "operators": run.operators(), "rule": RULE})
    else:
        rows = (vars(each) | {"credit": round(each.credit)} for each in run.operators())
        table(list(Credit.__annotations__), (list(row.values()) for row in rows))
        say("", *wrap(RULE, 90))


commands = [lineage, origin, operators]
