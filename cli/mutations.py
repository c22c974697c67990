"""Commands about mutations that were born in a non-coding place."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import click

from evodb.text import counted
lazy from evodb.audit.mutations import Mutation, Waker
lazy from evodb.audit.story import FirstCounting, Story
lazy from evodb.run import Run

from . import options
from .output import document, limited, say, shown, table


@click.command()
@click.option("--in", "individual", metavar="ID", help="Only those that count in this individual.")
@click.option(
    "--fate", type=click.Choice(["expressed", "dormant", "lost"]), help="Only those with this fate."
)
@options.limit(20)
@options.json_flag
@options.reads_run
def mutations(run: Run, individual: Any, fate: str | None, limit: int, as_json: bool) -> None:
    """Say what became of non-coding mutations, and when they were expressed.

    With no option, this sums up what woke them, and lists those that woke in the fittest children.
    --in, --fate and --json list mutations in the order of their births.
    """
    counts = run.mutation_fates()
    if as_json:
        found = run.stream_mutations(individual, fate)
        document({"run": run.name, "counts": counts, "mutations": found})
        return
    total = counted(sum(counts.values()), "non-coding mutation")
    fates = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    if individual or fate or not counts["expressed"]:
        say(f"The run has {total}: {fates}.", "")
    if individual or fate:
        found = run.stream_mutations(individual, fate)
        none = (
            f"None of them counts in individual {run.identify(individual)}."
            if individual and not fate
            else ""
        )
        if _mutations(found, limit, none) and individual:
            say("", "Each woke first as shown; `evodb blame` says when it did on this line.")
    elif counts["expressed"]:
        wakers, fittest = run.wakings(limit)
        effective = sum(each.effective for each in wakers)
        say(f"Of {total}, {effective:,} woke in a gene that counted in the formula.")
        dead = counts["expressed"] - effective
        rest = f"{counts['dormant']:,} are dormant, and {counts['lost']:,} were lost."
        say(f"{dead:,} woke in a gene that did not, {rest}" if dead else rest, "")
        names = ("woken by", "counted", "in a better child", "expressed", "mean sleep", "longest")
        table(names, map(_waker, wakers))
        say("", "Those that counted in the fittest of the children that beat their parents:", "")
        _mutations(iter(fittest), limit)
        say("", "`evodb mutation ID LOCUS` tells the story of one. See also --in best, and --fate.")


def _waker(each: Waker) -> tuple[Any, ...]:
    counts = (each.effective, each.improved, each.woken)
    return each.operator, *counts, round(each.mean_sleep, 1), each.longest_sleep


def _mutations(found: Iterator[Mutation], limit: int, none: str = "") -> bool:
    """A table of mutations that were all expressed, or of which none was. False if it is empty."""
    if (first := next(found, None)) is None:
        say(none or "There are none.")
        return False
    born = ("id", "gen", "locus", "change", "fate")
    woken = ("woke in", "counted", "slept", "woken by", "fitness before", "after")
    rows = (
        (
            each.individual_id,
            each.generation,
            each.locus,
            _change(each),
            each.fate,
            each.expressed_id,
            "yes" if each.effective else "no",
            each.dormant_generations,
            each.operator,
            each.fitness_before,
            each.fitness_after,
        )
        for each in chain([first], found)
    )
    names = born + woken if first.fate == "expressed" else born
    limited(names, (row[: len(names)] for row in rows), limit)
    return True


def _change(mutation: Mutation) -> str:
    return f"{shown(mutation.old_value)} → {shown(mutation.new_value)}"


@click.command()
@click.argument("individual", metavar="ID")
@click.argument("locus", type=click.IntRange(0))
@options.json_flag
@options.reads_run
def mutation(run: Run, individual: Any, locus: int, as_json: bool) -> None:
    """Tell the story of one non-coding mutation, by the id and locus that `mutations` lists."""
    story = run.mutation(individual, locus)
    if as_json:
        document({"run": run.name, **vars(story)})
        return
    it = story.mutation
    where = f"individual {it.individual_id}, generation {it.generation}"
    say(
        f"Written by {story.writer} in {where}: {_change(it)} at locus {locus}, which did not code."
    )
    until = " until it counted" if story.counted else ""
    say(f"Carried by {counted(story.carriers, 'individual')}{until}, on the line {_line(story)}.")
    if it.fate != "expressed":
        say("It never coded, and " + ("no copy is left." if it.fate == "lost" else "is dormant."))
        return
    where = f"individual {it.expressed_id}, generation {it.expressed_generation}"
    slept = counted(it.dormant_generations or 0, "generation")
    say(f"Woken by {it.operator} in {where}, at locus {it.expressed_locus}, after {slept}.")
    if not it.effective:
        say("That gene did not count in the formula.")
    if story.counted:
        _first_counting(story.counted, is_later=not it.effective)
    else:
        say("No copy of it ever counted.")
    if story.loci_in_best:
        counts = "counts" if story.counts_in_best else "does not count"
        say("", f"The best has it at locus {shown(story.loci_in_best)}, where it {counts}.")
    else:
        say("", "The best does not have it.")


def _line(story: Story) -> str:
    ids = list(map(str, story.line))
    return " → ".join(ids if len(ids) <= 12 else [*ids[:5], f"({len(ids) - 10:,} more)", *ids[-5:]])


def _first_counting(birth: FirstCounting, is_later: bool) -> None:
    if is_later:
        cause = f"through {birth.operator}" if birth.operator else "when its gene got a weight"
        say(f"It first counted in individual {birth.id}, generation {birth.generation}, {cause}.")
    say("", "That birth, with all its other changes:")
    for title, fitness, formula in (
        ("before", birth.fitness_before, birth.formula_before),
        ("after ", birth.fitness_after, birth.formula_after),
    ):
        say(f"  {title}  fitness {shown(fitness) or 'none'}: {shown(formula, 240)}")


commands = [mutations, mutation]
