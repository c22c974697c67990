"""`ask` and `tell`, for scores that come from a lab or a queue."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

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
    from evodb.config.request import Request
    from evodb.engine import external
    from evodb.store.database import connect
    from evodb.tables import sheets

    stdout = reserve_stdout()
    with connect(db, "write") as database:
        driver = external.resume_waiting(database, run_name, Request.read(file, {}))
        task = external.ask(driver)
    record, genome = driver.record, driver.experiment.genome
    waiting = sheets.candidates(genome, task)
    notice(
        f"Run {record.name}: "
        + (f"{len(task)} to score in generation {task.generation}" if task else record.status)
    )
    if as_json or form == "json":
        document(
            {
                "run": record.name,
                "status": record.status,
                "generation": task and task.generation,
                "individuals": waiting,
            }
        )
    else:
        sheets.write_sheet(stdout, record.name, waiting, len(driver.experiment.ranking.signs))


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
    from evodb.config.request import Request
    from evodb.engine import external
    from evodb.store.database import connect
    from evodb.tables import sheets

    with connect(db, "write") as database, TemporaryDirectory() as folder:
        path = Path(scores)
        if scores == "-" or path.is_fifo():  # it is read twice
            path = Path(folder) / "input"
            path.write_bytes(
                sys.stdin.buffer.read() if scores == "-" else Path(scores).read_bytes()
            )
        driver = external.resume_waiting(database, run_name, Request.read(file, {}))
        experiment = driver.experiment
        new = external.tell(
            driver,
            sheets.read_scores(
                path, driver.record.name, experiment.genome, len(experiment.ranking.signs)
            ),
        )
    record, waiting = driver.record, int(driver.open.unscored.sum()) if driver.open else 0
    if as_json:
        document(
            {
                "run": record.name,
                "status": record.status,
                "recorded": new,
                "generations": record.generation,
                "waiting": waiting,
            }
        )
    else:
        rest = (
            f"{waiting} of generation {record.generation + 1} wait"
            if waiting
            else f"it has {record.status}"
        )
        say(f"Run {record.name}: {new} new scores recorded; {rest}.")


commands = [ask, tell]
