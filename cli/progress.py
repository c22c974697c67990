"""Runs a driver under a progress bar, and says how it ended."""

import json
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .output import Bar, clear_bars, notice, progress_bar, say, shown

if TYPE_CHECKING:
    from evodb.engine.driver import Driver, Observer
    from evodb.engine.progress import Progress
    from evodb.run import Run

_NOT_STORED = (
    "function",
    "command",
    "repair",
    "primitives",
    "use",
    "stop_when",
    "callback",
    "dask",
)


def _observer(bar: Bar) -> "Observer | None":
    start: list[float] = []

    def observe(progress: "Progress") -> None:
        start[:] = start or [progress.seconds]
        if bar.ready:
            hourly = progress.bytes_written / 1e9 * 3600 / max(progress.seconds - start[0], 1)
            best = f"generation {progress.generation:,}  best {shown(progress.best_fitness)}"
            bar.title = progress.run
            bar(progress.done, f"{best}  {hourly:.2g} GB/h")

    return observe if bar.wanted else None


def command(name: str, run: "Run", *arguments: str) -> str:
    """A command about this run, ready to paste."""
    label = run.reader.database.label
    words = [*arguments, *(["--db", label] if label != "evodb.sqlite" else [])]
    return f"evodb {name} {shlex.join([*words, '--run', run.name])}"


def _resume_command(run: "Run", file: str | None, overrides: dict[str, Any]) -> str:
    """Code and clusters are not taken from the database, so options that named them recur."""
    from evodb.problems.table.data import is_own

    words = [file] if file else []
    for key, value in overrides.items():
        if key.rpartition(".")[2] in _NOT_STORED or (key == "problem.fitness" and is_own(value)):
            words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return command("resume", run, *words)


def drive(
    make: "Callable[[Observer | None], Driver]", file: str | None, quiet: bool
) -> "tuple[Run, int]":
    """The run as it ended, and the exit code."""
    from evodb.run import Run

    with progress_bar("", 0.2) as bar:
        driver = make(_observer(bar))
        clear_bars()
        ending = driver.run()
    run = Run(
        driver.reader.database, driver.record, getattr(driver.experiment.genome, "primitives", ())
    )
    driver.reader.database.unlock(run.id)
    if run.failures:
        notice(f"{run.failures:,} attempts failed; the `evaluations` view has their messages.")
    if ending.status not in ("finished", "waiting"):
        notice(f"{ending.detail}\nRun {run.name} {run.status}: {run.reason}.".strip())
        notice(f"Go on with: {_resume_command(run, file, driver.experiment.request.overrides)}")
        return run, 128 + ending.signal if ending.signal else 1
    if not quiet:
        _conclude(run, driver.writer.size - driver.writer.initial_size)
    return run, 0


def _conclude(run: "Run", written: int) -> None:
    if run.status == "waiting":
        say(f"Run {run.name} is waiting for scores.", f"Next: {command('ask', run)}")
        return
    work = f"{run.generations:,} generations, {run.individuals:,} individuals, {run.seconds:.1f} s"
    work += f", {written / 1e6:,.1f} MB written, seed {run.seed}"
    say(f"Run {run.name} finished ({run.reason}): {work}")
    if run.reader.record.best_id is None:
        return
    best, recipe = run.best, run.reader.rules().recipe
    say("", f"Best: individual {best.id}, born in generation {best.generation}")
    if recipe and best.formula:
        rule = f"{recipe.target} = {shown(best.formula)}"
        if recipe.labels:
            condition = f"{shown(best.formula)} >= {run.reader.settings.problem.threshold:g}"
            rule = f"{recipe.target} is {recipe.labels[1]} where {condition}"
        say(f"  {rule}", *(f"  {part}: {shown(scores)}" for part, scores in run.scores().items()))
        sql = "select max(pole) from attempts where run_id = ? and individual_id = ?"
        if run.reader.rows(sql, best.id)[0][0]:
            say("  It could not be shown to be bounded and smooth between the training rows.")
    else:
        say(f"  {shown(best.formula or described(best), 400)}", f"  fitness: {shown(best.fitness)}")
    if best.violation:
        say(f"  No feasible individual was found; this one's violation is {shown(best.violation)}.")
    several = isinstance(best.fitness, list)
    say("", f"Next: {command('front' if several else 'lineage best', run)}")


def described(individual: Any) -> Any:
    phenotype = individual.phenotype
    return phenotype.tolist() if hasattr(phenotype, "tolist") else phenotype
