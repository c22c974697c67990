"""Options that several commands share."""

import functools
import tomllib
from collections.abc import Callable
from typing import Any

import click

import evodb
from evodb.bar import Bar

from .output import notice
from .streams import reserve_stdout

Command = Callable[..., None]


def _for_programs(context: click.Context, option: click.Parameter, as_json: bool) -> bool:
    if as_json:
        reserve_stdout()
    return as_json


database = click.option(
    "--db",
    envvar="EVODB_DB",
    default="evodb.sqlite",
    metavar="PATH|URL",
    help="SQLite file or postgresql:// URL.  [default: $EVODB_DB, or evodb.sqlite]",
)
which_run = click.option(
    "--run", "run_name", metavar="NAME|ID", help="The run.  [default: the latest]"
)
json_flag = click.option(
    "--json", "as_json", is_flag=True, callback=_for_programs, help="Print one JSON document."
)
individual_id = click.argument("individual", default="best", metavar="[ID]")
experiment_file = click.argument("file", required=False, metavar="[EXPERIMENT.toml]")
experiment_option = click.option(
    "--experiment",
    "file",
    metavar="FILE",
    help="The experiment file, if the run has code of yours.",
)


def limit(default: int) -> Callable[[Command], Command]:
    text = "Most rows to print as text; 0 prints all."
    return click.option(
        "--limit", type=click.IntRange(0), default=default, show_default=True, help=text
    )


def reads_run(command: Command) -> Command:
    """Give a command --db and --run, and hand it the open run as its first argument."""

    @database
    @which_run
    @functools.wraps(command)
    def opened(db: str, run_name: str | None, **options: Any) -> None:
        with evodb.open(db) as store, Bar("reading") as progress:
            run = store.run(run_name)
            run.watch(progress)
            if run_name is None:
                notice(f"Run {run.name}")
            command(run, **options)

    return opened


def _assignments(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any]:
    settings = {}
    for assignment in given:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise click.BadParameter(f"{assignment!r} should look like section.key=VALUE")
        try:
            settings[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError, RecursionError:
            settings[key.strip()] = text  # the shell has eaten the quotes of a string
    return settings


_LIMITS = {
    "--generations": (
        "stop.generations",
        click.IntRange(0),
        "Stop at this generation; founders are 0.",
    ),
    "--evaluations": ("stop.evaluations", click.IntRange(1), "Make at most this many in all."),
    "--max-seconds": (
        "stop.max_seconds",
        click.FloatRange(0, min_open=True),
        "Stop after this long.",
    ),
    "--workers": ("evaluation.workers", click.IntRange(1), "Processes, or for a table threads."),
    "--dask": ("evaluation.dask", str, "Score on the Dask cluster at this address."),
}
_IDENTITY = {
    "--name": ("name", str, "The run's name."),
    "--seed": ("seed", click.IntRange(0), "The seed.  [default: a new one]"),
    "--population": ("evolution.population", click.IntRange(2), "Individuals in a generation."),
}


def settings(new_run: bool) -> Callable[[Command], Command]:
    """Give a command --set and its short forms, and hand it them all as `overrides`."""
    flags = (_IDENTITY if new_run else {}) | _LIMITS

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(overrides: dict[str, Any], **options: Any) -> None:
            short = {
                key: options.pop(flag[2:].replace("-", "_")) for flag, (key, *_) in flags.items()
            }
            command(
                overrides=overrides | {k: v for k, v in short.items() if v is not None}, **options
            )

        text = "Any key of an experiment file, with a TOML value."
        click.option(
            "--set",
            "overrides",
            multiple=True,
            callback=_assignments,
            metavar="KEY=VALUE",
            help=text,
        )(gathered)
        for flag, (_, kind, text) in reversed(flags.items()):
            click.option(flag, type=kind, help=text)(gathered)
        return database(json_flag(gathered))

    return decorate
