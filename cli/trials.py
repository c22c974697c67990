"""Commands about all that was tried, in the user's own names."""

from itertools import chain
from typing import Any

import click

lazy from evodb.run import Run

from . import options
from .output import document, limited, say, scored, shown

_MOST_COLUMNS = 30


@click.command()
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the N best, in order.")
@options.limit(30)
@options.json_flag
@options.reads_run
def trials(run: Run, top: int | None, limit: int, as_json: bool) -> None:
    """List each individual with its score, parameters, constraints and measurements.

    The best are the feasible ones first, and then by the first objective.
    """
    rows = run.stream_trials(top)
    if as_json:
        document({"run": run.name, "trials": rows})
        return
    if (first := next(rows, None)) is None:
        say("There are none.")
        return
    names = list(first)[:_MOST_COLUMNS]
    cells = ([_cell(row[name]) for name in names] for row in chain([first], rows))
    limited(names, cells, 0 if top else limit)
    if len(first) > len(names):
        say(f"… and {len(first) - len(names):,} more columns; --json prints all")
    if top and run.columns() and first["fitness"] != run.best_fitness:
        say(
            "",
            f"These go by fitness alone. `best` is {run.best_id}, since size and poles count too.",
        )


def _cell(value: Any) -> Any:
    return value if isinstance(value, int | float) else shown(value, 100)


@click.command()
@click.argument("individual", required=False, metavar="[ID]")
@click.option("--objective", default="0", metavar="NAME|NUMBER", help="[default: 0, the first]")
@click.option("--ablate", is_flag=True, help="With ID: score the changes apart, for exact shares.")
@options.experiment_option
@options.limit(30)
@options.json_flag
@options.reads_run
def importance(
    run: Run,
    individual: Any,
    objective: str,
    ablate: bool,
    file: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Say which parameters mattered over the run, or to the gain of one individual."""
    which = int(objective) if objective.isdecimal() else objective
    shares = run.importance(individual, which, ablate, experiment=file)
    if as_json:
        document({"run": run.name, "importance": shares})
        return
    if individual is None:
        say("Each parameter's share of how the scores varied, where the search looked:", "")
        limited(
            ("parameter", " share"), ((name, f"{it:6.1%}") for name, it in shares.items()), limit
        )
        return
    found = run.origin(individual)
    assert found.parent
    old, new = found.parent.parameters, found.birth.parameters
    fitness = f"{scored(found.parent)} to {scored(found.birth)}"
    say(
        f"From individual {found.parent.id} to {found.birth.id}, the fitness went from {fitness}.",
        "",
    )
    rows = ((name, old.get(name), new.get(name), f"{it:7.1%}") for name, it in shares.items())
    limited(("parameter", "from", "to", "  share"), rows, limit)
    if len(shares) > 1 and not ablate:
        say("", "These are estimates from the record; --ablate scores the changes apart.")


commands = [trials, importance]
