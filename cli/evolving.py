"""Commands that evolve: fit, run, resume, fork and stop."""

import shlex
import sys
from typing import Any

import click

lazy import evodb
lazy from evodb import launch
lazy from evodb.launch import Request, RunOutcome

from . import options
from .endings import conclude, database_option, summary
from .output import document, reader_may_leave, say, table


def _start(request: Request, db: str, as_json: bool, file: str | None, repeat: int | None) -> None:
    summaries, code = [], 0
    for outcome in launch.start(request, db, repeat):
        code = conclude(outcome, file, quiet=as_json or bool(repeat)) or code
        if as_json or repeat:
            summaries.append(summary(outcome))
    if as_json:
        document(summaries if repeat else summaries[0])
    elif repeat:
        with reader_may_leave():
            _list_repeats(summaries, outcome.run.db)
    sys.exit(code)


def _list_repeats(summaries: list[dict[str, Any]], db: str) -> None:
    names = ("run", "seed", "status", "reason", "generations")
    rows = ([*map(each.get, names), each["best"] and each["best"]["fitness"]] for each in summaries)
    table((*names, "best"), rows)
    say("", f"Next: {shlex.join(['evodb', 'compare', *database_option(db)])}")


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",")]


def _units(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs = [each.rpartition("=") for each in _names(context, option, given)]
    if not all(name for name, _, _ in pairs):
        raise click.BadParameter("each is a column, =, and a unit, as in speed=m/s")
    return {name.strip(): unit.strip() for name, _, unit in pairs}


repeat_option = click.option(
    "--repeat", type=click.IntRange(1, 100_000), help="Run this many seeds, one after another."
)


@click.command()
@click.argument("data")
@click.option(
    "--target", required=True, metavar="COLUMN", help="A name, a position from 1, or `last`."
)
@click.option("--classify", is_flag=True, help="The target is a class.")
@click.option(
    "--features", multiple=True, callback=_names, metavar="A,B", help="Use only these columns."
)
@click.option(
    "--ignore", multiple=True, callback=_names, metavar="A,B", help="Leave these columns out."
)
@click.option(
    "--noise",
    type=click.Choice(["additive", "multiplicative"]),
    help="Whether errors are alike in size, or in percent.  [default: judged from the table]",
)
@click.option("--sample-weight", metavar="COLUMN", help="How much each row counts.")
@click.option("--max-nodes", type=click.IntRange(0), help="Its size; 0 is any.  [default: 64]")
@click.option(
    "--units", multiple=True, callback=_units, metavar="A=kg,B=m/s", help="Keep dimensions right."
)
@click.option(
    "--test",
    metavar="FILE|SHARE",
    help="Rows to score on at the end, which never steer the search.",
)
@repeat_option
@options.settings(new_run=True)
def fit(
    data: str,
    test: str | None,
    repeat: int | None,
    db: str,
    as_json: bool,
    overrides: dict[str, Any],
    **columns: Any,
) -> None:
    """Evolve a formula for a table."""
    held_out = float(test) if test and test.replace(".", "", 1).isdecimal() else test
    problem = {"data": data, "test": held_out, **columns}
    given = {
        f"problem.{key}": value for key, value in problem.items() if value or type(value) is int
    }
    _start(Request(overrides=given | overrides, tuned=True), db, as_json, None, repeat)


@click.command()
@click.argument("file", metavar="EXPERIMENT.toml")
@repeat_option
@options.settings(new_run=True)
def run(file: str, repeat: int | None, db: str, as_json: bool, overrides: dict[str, Any]) -> None:
    """Run the experiment in a file."""
    _start(Request.read(file, overrides), db, as_json, file, repeat)


def _end(outcome: RunOutcome, file: str | None, as_json: bool) -> None:
    code = conclude(outcome, file, quiet=as_json)
    if as_json:
        document(summary(outcome))
    sys.exit(code)


@click.command()
@options.experiment_file
@options.which_run
@click.option(
    "--accept-changes", is_flag=True, help="State that edits to the fitness were harmless."
)
@options.settings(new_run=False)
def resume(
    file: str | None,
    run_name: str | None,
    accept_changes: bool,
    db: str,
    as_json: bool,
    overrides: dict[str, Any],
) -> None:
    """Continue a run, or extend it under a new stop rule.

    --generations is the new total; --max-seconds counts from now. A run that has code of yours
    needs its experiment file.
    """
    request = launch.Request.read(file, overrides)
    _end(launch.resume(request, db, run_name, accept_changes), file, as_json)


@click.command()
@options.experiment_file
@click.option(
    "--at",
    type=click.IntRange(0),
    required=True,
    metavar="GEN",
    help="The last generation to keep.",
)
@options.which_run
@options.settings(new_run=True)
def fork(
    file: str | None,
    at: int,
    run_name: str | None,
    db: str,
    as_json: bool,
    overrides: dict[str, Any],
) -> None:
    """Start a new run from a generation of another, with changed settings or fitness."""
    request = launch.Request.read(file, overrides)
    _end(launch.fork(request, db, run_name, at), file, as_json)


@click.command()
@click.option("--now", is_flag=True, help="Give up the evaluations in progress, as Ctrl-C does.")
@click.option("--run", "run_name", metavar="NAME|ID", help="[default: the only live one]")
@options.database
@options.json_flag
def stop(now: bool, run_name: str | None, db: str, as_json: bool) -> None:
    """Ask a live run to commit and stop, once its evaluations in progress have ended."""
    name = evodb.stop(db=db, run=run_name, now=now)
    if as_json:
        document({"run": name, "asked_to_stop": True})
    else:
        say(f"Asked run {name} to stop. `evodb runs` shows when it has.")


commands = [fit, run, resume, fork, stop]
