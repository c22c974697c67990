"""Commands that sum up: runs in a browser, a run as a page, and runs side by side."""

import os

import click

import evodb
lazy from evodb.audit.compare import Comparison, Group
lazy from evodb.run import Run

from . import options
from .output import document, notice, say, shown, table

_TITLES = (
    "group",
    "runs",
    "success",
    "mean best",
    "median",
    "to target",
    "per success",
    "diversity",
)


@click.command()
@click.option(
    "--output",
    "-o",
    default="report.html",
    show_default=True,
    metavar="FILE",
    help="Where to write. Only an earlier report is ever replaced.",
)
@options.json_flag
@options.reads_run
def report(run: Run, output: str, as_json: bool) -> None:
    """Write a run up as one HTML page, which works offline."""
    path = run.report(output)
    if as_json:
        document({"run": run.name, "output": path})
    else:
        say(f"Wrote {path}")


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN|GROUP]...")
@click.option(
    "--target",
    type=float,
    help="The fitness that is a success.  [default: the run's target_fitness, or a perfect score]",
)
@click.option("--plot", metavar="FILE", help="Draw the convergence curves, as .png or .svg.")
@options.json_flag
@options.database
def compare(
    names: tuple[str, ...], target: float | None, plot: str | None, as_json: bool, db: str
) -> None:
    """Compare runs, or groups of repeats.

    The group x is the runs x.1, x.2 and so on, which `--repeat N --name x` makes. With no
    arguments, all runs are compared, grouped by their settings.
    """
    with evodb.open(db) as store:
        comparison = store.compare(*names, target=target, plot=plot)
    for warning in comparison.warnings:
        notice(f"Warning: {warning}")
    if as_json:
        document(vars(comparison))
    else:
        _comparison(comparison)
    if plot:
        notice(f"Wrote {plot}")


def _figures(group: Group) -> dict[str, object]:
    figures: dict[str, object] = {"group": group.name, "runs": group.runs}
    if group.success_rate is not None:
        interval = f"[{group.success_low:.0%}, {group.success_high:.0%}]"
        figures["success"] = f"{group.success_rate:4.0%} {interval}"
    if group.best_mean is not None:
        ranged = group.best_low is not None
        interval = f" [{group.best_low:.5g}, {group.best_high:.5g}]" if ranged else ""
        figures |= {"mean best": f"{group.best_mean:.5g}{interval}", "median": group.best_median}
    if group.evaluations_to_target and group.expected_evaluations:
        figures["to target"] = round(group.evaluations_to_target)
        figures["per success"] = round(group.expected_evaluations)
    return figures | {"diversity": group.diversity and round(group.diversity, 3)}


def _comparison(comparison: Comparison) -> None:
    groups = comparison.groups
    rows = list(map(_figures, groups))
    titles = [title for title in _TITLES if any(title in row for row in rows)]
    table(titles, ([row.get(title) for title in titles] for row in rows))
    say("", "Brackets hold 95% intervals.")
    if "success" not in titles:
        say("For success rates, give --target.")
    else:
        goal = "the run's own target" if comparison.target is None else shown(comparison.target)
        say(
            f"Success is reaching {goal}. In evaluations, `to target` is the median of the runs",
            "that did, and `per success` also pays for those that did not.",
        )
    if keys := list(groups[0].settings):
        say("")
        table(
            ["setting", *(group.name for group in groups)],
            ([key, *(shown(group.settings[key], 60) or "-" for group in groups)] for key in keys),
        )


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="0 picks a free one.  [default: 8737]")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback gets a token."
)
@options.database
def explore(port: int | None, host: str, db: str) -> None:
    """Watch runs and walk their ancestry in a browser. It only reads."""
    os.nice(10)  # a live run comes first
    with evodb.explore(db, port=port, host=host) as explorer:
        print(explorer.url, flush=True)
        notice("Open that address in a browser. Ctrl-C stops the explorer.")
        explorer.wait()


commands = [explore, report, compare]
