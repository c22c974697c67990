"""`ask` and `tell`, for scores that come from a lab or a queue."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

lazy from evodb import launch

from . import options
from .output import document, notice, say
from .streams import reserve_stdout


@click.command()
@options.experiment_file
@click.option(
    "--format", "form", type=click.Choice(["csv", "json"]), default="csv", show_default=True
)
@options.json_flag
@options.which_run
@options.database
def ask(file: str | None, form: str, as_json: bool, run_name: str | None, db: str) -> None:
    """Print the individuals that wait for a score.

    The run is one whose experiment has no data, function or command. Asking again changes nothing.
    """
    stdout = reserve_stdout()
    outcome = launch.ask(launch.Request.read(file, {}), db, run_name)
    run, task = outcome.run, outcome.waiting
    state = f"{len(task)} to score in generation {task.generation}" if task else run.status
    notice(f"Run {run.name}: {state}")
    if as_json or form == "json":
        generation = task.generation if task else None
        facts = {"run": run.name, "status": run.status, "generation": generation}
        document(facts | {"individuals": outcome.candidates()})
    else:
        outcome.write_sheet(stdout)


@click.command()
@click.argument("scores", metavar="SCORES")
@options.experiment_option
@options.json_flag
@options.which_run
@options.database
def tell(scores: str, file: str | None, as_json: bool, run_name: str | None, db: str) -> None:
    """Hand back scores: a table or JSON with `id` and `fitness`; - is standard input.

    They may come in parts and in any order. If one is refused, none is recorded.
    """
    with TemporaryDirectory() as folder:
        path = Path(scores)
        if scores == "-" or path.is_fifo():  # it is read twice
            content = sys.stdin.buffer.read() if scores == "-" else path.read_bytes()
            path = Path(folder) / "input"
            path.write_bytes(content)
        outcome = launch.tell(launch.Request.read(file, {}), db, run_name, path)
    run, waiting = outcome.run, len(outcome.waiting or ())
    if as_json:
        facts = {"run": run.name, "status": run.status, "recorded": outcome.told}
        document(facts | {"generations": run.generations, "waiting": waiting})
    else:
        rest = (
            f"{waiting} of generation {run.generations + 1} wait"
            if waiting
            else f"it has {run.status}"
        )
        say(f"Run {run.name}: {outcome.told} new scores recorded; {rest}.")


commands = [ask, tell]
