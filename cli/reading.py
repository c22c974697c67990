"""Commands that show what is stored."""

import sys
from typing import Any

import click
lazy from sympy import srepr

import evodb
lazy from evodb.audit.individuals import Individual, Operation
lazy from evodb.run import Run
lazy from evodb.runs import keyed_rows
lazy from evodb.tables.spreadsheets import write_csv

from . import options
from .endings import described
from .output import document, say, shown, table
from .streams import reserve_stdout

_LISTED = (
    "id",
    "name",
    "status",
    "reason",
    "seed",
    "generation",
    "individuals",
    "best_fitness",
    "seconds",
)
_ONLY_IN_JSON = ("generations", "best_id", "failures", "forked_from", "created")


def individuals(members: list[Individual]) -> None:
    rows = (
        (
            each.id,
            each.generation,
            each.objectives or each.fitness,
            shown(each.formula or described(each), 100),
        )
        for each in members
    )
    table(("id", "born", "fitness", "phenotype"), rows)


def _listed(run: Run) -> dict[str, Any]:
    attributes = (name for name in (*_LISTED, *_ONLY_IN_JSON) if name != "generation")
    return {name: getattr(run, name) for name in attributes} | {"generation": run.generations}


@click.command()
@options.database
@options.json_flag
def runs(db: str, as_json: bool) -> None:
    """List the runs in a database."""
    with evodb.open(db) as store:
        rows = list(map(_listed, store.runs()))
    if as_json:
        document(rows)
    else:
        cut = (row | {"reason": shown(row["reason"], 40)} for row in rows)
        table(_LISTED, ([row[name] for name in _LISTED] for row in cut))


@click.command()
@options.individual_id
@options.json_flag
@options.reads_run
def show(run: Run, individual: Any, as_json: bool) -> None:
    """Show one individual: its genome, its parents and its score."""
    each = run.individual(individual)
    moves = [move for move in run.migrations(each.id) if move.main_line]
    files = list(map(str, run.files(each.id)))
    if as_json:
        further = {"migrations": moves, "files": files}
        document({"run": run.name, **each.as_json(), **{k: v for k, v in further.items() if v}})
        return
    facts: dict[str, Any] = {
        "generation": each.generation,
        "island": each.island,
        "parents": each.parents or f"none ({each.origin})",
        "operations": list(map(_operation, each.operations)),
        "annotations": each.annotations if each.island is None else None,
        "fitness": each.status if each.fitness is None else each.objectives or each.fitness,
        "violation": each.violation or None,
        "constraints": each.constraints,
        "equalities": each.equalities,
        "measurements": each.measurements,
        "formula": each.formula,
    }
    if genes := each.genes:
        for number, (text, counts) in enumerate(zip(genes, each.genes_that_count, strict=True)):
            facts[f"gene {number}"] = text if counts else f"(does not count) {text}"
    elif run.encoding.gene_names:
        facts["genome"] = each.genome
    else:
        facts["genome"] = each.listed
        facts["phenotype"] = described(each) if described(each) != each.listed else None
    say(
        f"Individual {each.id}",
        *(f"  {name:<13}{shown(value)}" for name, value in facts.items() if shown(value)),
    )
    if files:
        more = [f"  and {len(files) - 20:,} more; --json lists all"] if len(files) > 20 else []
        say("Files:", *(f"  {path}" for path in files[:20]), *more)
    if moves:
        say("On its main line of descent:", *(f"  {move.describe()}" for move in moves))
    if each.message:
        say(*each.message.splitlines())


def _operation(operation: Operation) -> str:
    text = f"{operation.operator} {operation.site}".strip()
    return text if operation.expressed else f"{text} (silent)"


@click.command()
@click.option("--generation", type=int, help="With several objectives: only among its members.")
@click.option("--reference", metavar="A,B", help="Also give the hypervolume up to this point.")
@options.json_flag
@options.reads_run
def front(run: Run, generation: int | None, reference: str | None, as_json: bool) -> None:
    """List the whole run's non-dominated solutions, or formulas by size and error."""
    try:
        point = [float(value) for value in reference.split(",")] if reference else None
    except ValueError:
        raise click.BadParameter(
            "it is numbers with commas between", param_hint="--reference"
        ) from None
    members = run.front if generation is None else run.front_at(generation)
    volume = run.hypervolume(point, generation) if point else None
    rows = run.front_rows() if run.columns(generation) else []
    if as_json:
        errors = {"errors": rows} if rows else {}
        document({"run": run.name, "front": members, "hypervolume": volume, **errors})
    elif rows:
        held_out = "expected" if rows[0].is_estimate else "test"
        cells = (
            (
                "*" if it.id == run.best_id else "",
                it.id,
                it.nodes,
                it.fitness,
                it.held_out,
                shown(it.formula, 100),
            )
            for it in rows
        )
        table(("", "id", "nodes", "fitness", held_out, "formula"), cells)
    else:
        individuals(members)
        if point:
            say(f"Hypervolume: {shown(volume)}")


@click.command()
@options.individual_id
@click.option(
    "--format", "form", type=click.Choice(["text", "sympy", "latex", "python"]), default="text"
)
@options.reads_run
def formula(run: Run, individual: Any, form: str) -> None:
    """Print a formula at full precision, or as a stand-alone Python module."""
    found = run.individual(individual).formula
    if found is None:
        raise click.ClickException(f"run {run.name!r} has no formulas; its genome is not GEP")
    if form == "python":
        print((run.model(individual) if run.columns() else found).python(), end="")
    elif form == "sympy":
        say(srepr(found.sympy()))
    else:
        say(found.latex() if form == "latex" else found.text())


@click.command()
@click.argument("data")
@click.option("--id", "individual", default="best", help="The formula.  [default: best]")
@click.option(
    "--probabilities", is_flag=True, help="Add a column for each class, and predict the likeliest."
)
@options.experiment_option
@options.json_flag
@options.reads_run
def predict(
    run: Run, data: str, individual: Any, probabilities: bool, file: str | None, as_json: bool
) -> None:
    """Apply a stored formula to a table, and print CSV."""
    stdout, model = reserve_stdout(), run.model(individual, file)
    if probabilities:
        by_row = model.probabilities(data)
        columns = {"prediction": model.likeliest(by_row).tolist()}
        for label, column in zip(model.columns.labels or (), by_row.T, strict=True):
            columns[f"p({label})"] = column.tolist()
    else:
        columns = {"prediction": model.predict(data).tolist()}
    if as_json:
        document({"run": run.name, "id": run.identify(individual), **columns})
    else:
        write_csv(stdout, list(columns), zip(*columns.values(), strict=True))


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.")
@options.json_flag
@options.database
def sql(query: str, form: str, as_csv: bool, as_json: bool, db: str) -> None:
    """Run a query, which cannot write."""
    with evodb.open(db) as store:
        names, rows = store.stream_sql(query)
        if as_json or form == "json":
            document(keyed_rows(names, rows))
        elif as_csv or form == "csv":
            write_csv(sys.stdout, names, rows)
        else:
            table(names, rows)


@click.command()
@options.experiment_file
@click.option(
    "--to", type=int, metavar="GEN", help="Stop at this generation, and show its population."
)
@click.option("--recompute", is_flag=True, help="Also score everything again.")
@options.json_flag
@options.reads_run
def replay(run: Run, file: str | None, to: int | None, recompute: bool, as_json: bool) -> None:
    """Rebuild a run from its events, and check every stored row against it."""
    try:
        done = run.replay(to, recompute, experiment=file)
    except evodb.DamageError as error:
        if as_json:
            where = {"generation": error.generation, "individual_id": error.individual}
            document({"run": run.name, "ok": False, **where, "problem": str(error)})
        raise click.ClickException(f"the record disagrees at {error}") from None
    counts = {"generations": done.state.generation, "individuals": done.state.next_id - 1}
    counts |= {"operations": done.operations, "rescored": done.rescored}
    members = None if to is None else run.population(to)
    if as_json:
        checked = {"rounded": done.rounded, "sealed_from": done.sealed_from}
        document({"run": run.name, "ok": True, **counts, **checked, "population": members})
        return
    if members:
        individuals(members)
    say(
        "The record agrees: "
        + ", ".join(
            f"{count:,} {name.removesuffix('s') if count == 1 else name}"
            for name, count in counts.items()
            if count > 0
        )
    )
    if done.rounded:
        say(f"{done.rounded:,} scores differ only as another machine or version rounds them.")
    if done.sealed_from != 0:
        part = "" if done.sealed_from is None else f" before generation {done.sealed_from}"
        say(f"evodb 0.1.0 kept no seal, so messages, measurements and times{part} are unchecked.")


commands = [runs, show, front, formula, predict, sql, replay]
