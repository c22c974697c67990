"""Says how a run ended."""

import json
import math
import shlex
from typing import Any

from evodb.text import brief
lazy from evodb import Individual, Run
lazy from evodb.audit.models import rule_lines
lazy from evodb.launch import RunOutcome

from .output import notice, say, shown

_OUTLYING = 0.75  # of the error


def conclude(outcome: RunOutcome, file: str | None, quiet: bool) -> int:
    """Returns the exit code."""
    run, ending = outcome.run, outcome.ending
    if run.failures:
        notice(f"{run.failures:,} attempts failed; the `evaluations` view has their messages.")
    if outcome.stopped_early:
        notice(f"{ending.detail}\nRun {run.name} {run.status}: {run.reason}.".strip())
        notice(f"Go on with: {_resume_command(outcome, file)}")
        return 128 + ending.signal if ending.signal else int(not outcome.was_asked_to_stop)
    if quiet:
        return 0
    if outcome.waiting:
        say(f"Run {run.name} is waiting for scores.", f"Next: {_command('ask', run)}")
        return 0
    work = f"{run.generations:,} generations, {run.individuals:,} individuals, {run.seconds:.1f} s"
    work += f", {outcome.bytes_written / 1e6:,.1f} MB written, seed {run.seed}"
    say(f"Run {run.name} finished ({run.reason}): {work}")
    if run.best_id:
        _best(run)
        run.release()
    return 0


def summary(outcome: RunOutcome) -> dict[str, Any]:
    found = outcome.run.summary(with_best=outcome.reachable)
    outcome.run.release()
    return found


def _best(run: Run) -> None:
    best, columns = run.best, run.columns()
    say("", f"Best: individual {best.id}, born in generation {best.generation}")
    if columns and best.formula:
        say(*(f"  {line}" for line in (*_rule(run), *_figures(run))))
        if best.pole:
            say("  It could not be shown to be bounded and smooth between the training rows.")
    else:
        say(f"  {shown(best.formula or described(best), 400)}", f"  fitness: {shown(best.fitness)}")
    if best.violation:
        say(f"  No feasible individual was found; this one's violation is {shown(best.violation)}.")
    say("", run.convergence)
    several = len(run.directions) > 1
    say("", f"Next: {_command('front' if several else 'lineage best', run)}")


def _rule(run: Run) -> list[str]:
    model = run.model()
    return rule_lines(model.formula, model.columns, model.problem.threshold, 6, ">=")


def _figures(run: Run) -> list[str]:
    model, scores, lines = run.model(), run.scores(), []
    if not model.columns.labels:
        if constants := run.constants():
            lines.append(f"constants: {', '.join(map(_with_error, constants))}")
        lines.append(f"noise: {_noise(model, scores['train'])}")
    lines += [f"{part}: {shown(each)}" for part, each in scores.items()]
    for name, each in run.estimates().items():
        is_known = not all(map(math.isnan, each.values()))
        subject = "" if name == "formula" else f", {name}"
        said = brief(each, 4) if is_known else "too few rows to tell"
        lines.append(f"expected on new rows{subject}: {said}")
    if not model.columns.labels and run.reason != "perfect":
        target, share, rows = run.worst_row()
        if share > _OUTLYING and rows >= 20:
            lines.append(
                f"One row, where {model.columns.target} is {target:g}, has {share:.0%} of the "
                "error. If it is a mistake, leave it out."
            )
    return lines


def _with_error(constant: Any) -> str:
    error = "?" if constant.standard_error is None else f"{constant.standard_error:.2g}"
    return f"{abs(constant.value):.6g} ± {error}"


def _noise(model: Any, scores: dict[str, float]) -> str:
    kind = "multiplicative" if model.is_relative else "additive"
    if "log_mse" in scores:
        percent = float(f"{100 * scores['log_mse'] ** 0.5:.2g}")
        return f"taken as {kind}; a typical row is off by {percent:g}%"
    if "mse" in scores:
        return f"taken as {kind}; a typical row is off by {scores['mse'] ** 0.5:.3g}"
    return f"taken as {kind}"


def _command(name: str, run: Run, *arguments: str) -> str:
    """A command about this run, ready to paste."""
    words = [*arguments, *(["--db", run.db] if run.db != "evodb.sqlite" else [])]
    return f"evodb {name} {shlex.join([*words, '--run', run.name])}"


def _resume_command(outcome: RunOutcome, file: str | None) -> str:
    words = [file] if file else []
    for key, value in outcome.request.unstored_overrides().items():
        words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return _command("resume", outcome.run, *words)


def described(individual: Individual) -> Any:
    phenotype = individual.phenotype
    return phenotype.tolist() if hasattr(phenotype, "tolist") else phenotype
