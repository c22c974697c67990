"""`evodb db`: upgrade a database, and copy, archive, restore or delete a run."""

import sys
from pathlib import Path

import click

import evodb
from evodb.bar import Bar
from evodb.text import amount_of_bytes

from . import options
from .output import document, say


@click.group("db")
def group() -> None:
    """Upgrade a database, and copy, archive, restore or delete a run."""


def _done(as_json: bool, text: str, **facts: object) -> None:
    if as_json:
        document(facts)
    else:
        say(text)


@group.command()
@options.database
@options.json_flag
def upgrade(db: str, as_json: bool) -> None:
    """Bring a database from an older evodb up to date."""
    revision = evodb.upgrade(db)
    _done(as_json, f"The database is up to date (revision {revision}).", revision=revision)


@group.command()
@click.argument("destination", required=False, metavar="[PATH|URL]")
@click.option("--to", metavar="PATH|URL", help="The destination, if it is not the argument.")
@click.option("--name", help="The copy's name.  [default: the same]")
@options.which_run
@options.database
@options.json_flag
def copy(
    destination: str | None,
    to: str | None,
    name: str | None,
    run_name: str | None,
    db: str,
    as_json: bool,
) -> None:
    """Copy a run to another database, which is made if need be. A live run may be copied."""
    if not (place := destination or to):
        raise click.UsageError("Say where to copy the run to.")
    with Bar("copying") as progress:
        made = evodb.copy(place, db=db, run=run_name, name=name, progress=progress)
    _done(as_json, f"Copied the run to {made.db} as {made.name}.", run=made.name, id=made.id)


@group.command()
@click.argument("file")
@options.which_run
@options.database
@options.json_flag
def archive(file: str, run_name: str | None, db: str, as_json: bool) -> None:
    """Write a run to a new compressed FILE, a ZIP of Parquet tables. The run stays."""
    with Bar("archiving") as progress:
        name = evodb.archive(file, db=db, run=run_name, progress=progress)
    size = Path(file).expanduser().stat().st_size
    text = f"Archived run {name} in {file} ({amount_of_bytes(size)}). It is still in the database."
    _done(as_json, text, run=name, file=file, bytes=size)


@group.command()
@click.argument("file")
@click.option("--name", help="The run's name.  [default: the one it had]")
@options.database
@options.json_flag
def restore(file: str, name: str | None, db: str, as_json: bool) -> None:
    """Put the run of an archive FILE into a database, which is made if need be."""
    with Bar("restoring") as progress:
        made = evodb.restore(file, db=db, name=name, progress=progress)
    _done(as_json, f"Restored run {made.name} to {made.db}.", run=made.name, id=made.id)


@group.command()
@click.option(
    "--run", "run_name", required=True, metavar="NAME|ID", help="The run; there is no default."
)
@click.option("--yes", is_flag=True, help="Do not ask first, as it does on a terminal.")
@options.database
@options.json_flag
def delete(run_name: str, yes: bool, db: str, as_json: bool) -> None:
    """Delete a run for good, and give its space back. Its forks keep what they inherited."""
    if sys.stdin.isatty() and not yes:
        click.confirm(f"Delete run {run_name} for good?", abort=True, err=True)
    with Bar("deleting") as progress:
        name = evodb.delete(run_name, db=db, progress=progress)
    _done(as_json, f"Deleted run {name}.", run=name, deleted=True)


commands = [group]
