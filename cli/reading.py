"""Commands that show what is stored."""

import sys
from typing import TYPE_CHECKING, Any

import click

from . import options
from .output import document, say, shown, table
from .progress import described
from .streams import reserve_stdout

if TYPE_CHECKING:
    from evodb.audit.individuals import Individual
    from evodb.gep.chromosome import GEP
    from evodb.run import Run


def individuals(members: "list[Individual]") -> None:
    rows = (
        (each.id, each.generation, each.fitness, shown(each.formula or described(each), 100))
        for each in members
    )
    table(("id", "born", "fitness", "phenotype"), rows)


@click.command()
@options.database
@options.json_flag
def runs(db: str, as_json: bool) -> None:
    """List the runs in a database."""
    from evodb.store.database import connect
    from evodb.store.runs import list_runs

    names = (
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
    with connect(db) as database:
        rows = [
            {
                name: getattr(record, name)
                for name in (*names, "best_id", "failures", "forked_from", "created")
            }
            for record in list_runs(database)
        ]
    if as_json:
        document([row | {"generations": row["generation"]} for row in rows])
    else:
        table(
            names,
            (
                [shown(row[name], 40) if name == "reason" else row[name] for name in names]
                for row in rows
            ),
        )


@click.command()
@click.argument("individual", default="best", metavar="[ID]")
@options.json_flag
@options.reads_run
def show(run: "Run", individual: Any, as_json: bool) -> None:
    """Show one individual: its genome, its parents and its score."""
    from evodb.gep.chromosome import GEP

    each, genome = run.individual(individual), run.reader.genome
    if as_json:
        document({"run": run.name, **each.as_json()})
        return
    facts: dict[str, Any] = {"generation": each.generation, "parents": each.parents or each.origin}
    facts["operations"] = [
        f"{op.operator} {op.site}".strip() + " (silent)" * (not op.expressed)
        for op in each.operations
    ]
    facts |= {
        "fitness": each.status if each.fitness is None else each.fitness,
        "violation": each.violation or None,
    }
    facts |= {"measurements": each.measurements, "formula": each.formula}
    if isinstance(genome, GEP):
        width, listed = genome.layout.gene_length, each.listed
        for gene, tree in enumerate(genome.trees(each._row)):
            facts[f"gene {gene}"] = _gene(genome, listed[gene * width : (gene + 1) * width], tree)
    else:
        facts |= {
            "genome": each.listed,
            "phenotype": described(each) if described(each) != each.listed else None,
        }
    say(
        f"Individual {each.id}",
        *(f"  {name:<13}{shown(value)}" for name, value in facts.items() if shown(value)),
    )
    if each.message:
        say(*each.message.splitlines())


def _gene(gep: "GEP", gene: list[Any], tree: Any) -> str:
    """The ORF, the symbols past it in brackets, and the constants that its `?`s read."""
    from evodb.gep.expression import nodes

    length, (_, dc, array, *_) = sum(1 for _ in nodes(tree)), gep.layout
    constants = [gene[array + index] for index in gene[dc : dc + gene[:length].count("?")]]
    silent = f" [{' '.join(gene[length:dc])}]" * (length < dc)
    return " ".join(gene[:length]) + silent + f"  ? = {shown(constants)}" * bool(constants)


@click.command()
@click.option("--generation", type=int, help="With several objectives: this one, not the last.")
@click.option("--reference", metavar="A,B", help="Also give the hypervolume up to this point.")
@options.json_flag
@options.reads_run
def front(run: "Run", generation: int | None, reference: str | None, as_json: bool) -> None:
    """List the non-dominated individuals, or the best formula of each size."""
    members = run.front if generation is None else run.front_at(generation)
    try:
        point = [float(value) for value in reference.split(",")] if reference else None
    except ValueError:
        raise click.BadParameter(
            "it is numbers with commas between", param_hint="--reference"
        ) from None
    volume = run.hypervolume(point, generation) if point else None
    if as_json:
        document({"run": run.name, "front": members, "hypervolume": volume})
    elif run.reader.rules(generation).recipe:
        rows = (
            (
                "*" * (each.id == run.best.id),
                each.id,
                each.formula and each.formula.size,
                each.fitness,
                shown(each.formula, 100),
            )
            for each in members
        )
        table(("", "id", "nodes", "fitness", "formula"), rows)
    else:
        individuals(members)
        if point:
            say(f"Hypervolume: {shown(volume)}")


@click.command()
@click.argument("individual", default="best", metavar="[ID]")
@click.option(
    "--format", "form", type=click.Choice(["text", "sympy", "latex", "python"]), default="text"
)
@options.reads_run
def formula(run: "Run", individual: Any, form: str) -> None:
    """Print a formula at full precision, or as a stand-alone Python module."""
    found = run.individual(individual).formula
    if found is None:
        raise click.ClickException(f"run {run.name!r} has no formulas; its genome is not GEP")
    if form == "python":
        print((run.model(individual) if run.reader.rules().recipe else found).python(), end="")
    elif form == "sympy":
        from sympy import srepr

        say(srepr(found.sympy()))
    else:
        say(found.latex() if form == "latex" else found.text())


@click.command()
@click.argument("data")
@click.option("--id", "individual", default="best", help="The formula.  [default: best]")
@options.experiment_option
@options.json_flag
@options.reads_run
def predict(run: "Run", data: str, individual: Any, file: str | None, as_json: bool) -> None:
    """Apply a stored formula to a table, and print CSV."""
    from evodb.tables.spreadsheets import write_csv

    stdout = reserve_stdout()
    if file:
        from evodb.config.request import Request

        request = Request.read(file, {})
        run.reader.primitives = (
            request.code("problem.primitives") if request.given("problem.primitives") else ()
        )
    predictions = run.predict(data, individual).tolist()
    if as_json:
        document({"run": run.name, "id": run.identify(individual), "prediction": predictions})
    else:
        write_csv(stdout, ["prediction"], zip(predictions))


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.")
@options.json_flag
@options.database
def sql(query: str, form: str, as_csv: bool, as_json: bool, db: str) -> None:
    """Run a query, which cannot write."""
    from evodb.store.database import connect
    from evodb.tables.spreadsheets import write_csv

    with connect(db) as database:
        names, rows = database.query(query)
        if as_json or form == "json":
            keys = [
                name if names.index(name) == k else f"{name}:{k}" for k, name in enumerate(names)
            ]
            document(dict(zip(keys, row, strict=True)) for row in rows)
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
def replay(run: "Run", file: str | None, to: int | None, recompute: bool, as_json: bool) -> None:
    """Rebuild a run from its events, and check every stored row against it."""
    from evodb.config.request import Request
    from evodb.store.reader import DamageError

    try:
        done = run.replay(to, recompute and Request.read(file, {}))
    except DamageError as error:
        if as_json:
            where = {"generation": error.generation, "individual_id": error.individual}
            document({"run": run.name, "ok": False, **where, "problem": str(error)})
        raise click.ClickException(f"the record disagrees at {error}") from None
    counts = {"generations": done.state.generation, "individuals": done.state.next_id - 1}
    counts |= {"operations": done.operations, "rescored": done.rescored}
    members = None if to is None else run.population(to)
    if as_json:
        document({"run": run.name, "ok": True, **counts, "population": members})
        return
    if members:
        individuals(members)
    say(
        "The record agrees: "
        + ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    )


commands = [runs, show, front, formula, predict, sql, replay]
