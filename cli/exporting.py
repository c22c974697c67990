"""The command that hands a run to other programs."""

import sys
from typing import Any

import click

lazy from evodb.run import Run

from . import options


@click.command()
@click.argument("individual", required=False, metavar="[ID]")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv", "alife", "dot", "tree"]),
    default="jsonl",
    show_default=True,
)
@click.option("--first-parent", is_flag=True, help="Keep only each individual's first parent.")
@options.reads_run
def export(run: Run, individual: Any, form: str, first_parent: bool) -> None:
    """Print a run as JSON Lines, CSV, an ALife phylogeny or a Graphviz drawing.

    jsonl, csv and alife list every individual or, given an ID, that one and its ancestors.
    dot draws the lineage of ID, and tree its expression; for these ID is by default the best.
    """
    if sys.stdout.isatty():  # a bar would be drawn over the rows
        run.watch(lambda done: None)
    run.export(form, sys.stdout, individual, first_parent)


commands = [export]
