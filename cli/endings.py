"""Says how a run ended."""

import json
import math
import os
import shlex
from typing import Any

from evodb.text import brief, counted
lazy from evodb import Individual, Run
lazy from evodb.audit.assessment import Assessment
lazy from evodb.audit.models import rule_lines
lazy from evodb.audit.uncertainty import FittedConstant
lazy from evodb.launch import RunOutcome

from .output import notice, reader_may_leave, say, shown

_OUTLYING = 0.75  # of the error
_FEWEST_ROWS = 20  # among fewer, one may have that share by chance


def conclude(outcome: RunOutcome, file: str | None, quiet: bool) -> int:
    """Returns the exit code."""
    run, ending = outcome.run, outcome.ending
    if run.failures:
        notice(f"{counted(run.failures, 'attempt')} failed; the `evaluations` view says why.")
    if outcome.stopped_early:
        notice(f"{ending.detail}\nRun {run.name} {run.status}: {run.reason}.".strip())
        notice(f"Go on with: {_resume_command(outcome, file)}")
        return 128 + ending.signal if ending.signal else int(not outcome.was_asked_to_stop)
    if not quiet:
        with reader_may_leave():
            _describe(outcome)
        run.release()
    return 0


def _describe(outcome: RunOutcome) -> None:
    run = outcome.run
    if outcome.waiting:
        say(f"Run {run.name} is waiting for scores.", f"Next: {_command('ask', run)}")
        return
    work = f"{counted(run.generations, 'generation')}, {counted(run.individuals, 'individual')}"
    work += f", {run.seconds:.1f} s, {outcome.bytes_written / 1e6:,.1f} MB written, seed {run.seed}"
    say(f"Run {run.name} finished ({run.reason}): {work}")
    if run.best_id:
        _best(run)


def summary(outcome: RunOutcome) -> dict[str, Any]:
    found = outcome.run.summary(with_best=outcome.reachable)
    outcome.run.release()
    return found


def _best(run: Run) -> None:
    best, columns = run.best, run.columns()
    say("", f"Best: individual {best.id}, born in generation {best.generation}")
    if columns and best.formula:
        assessment = run.assessment()
        lines = rule_lines(best.formula, columns, assessment.model.problem.threshold, 6, ">=")
        lines += _figures(assessment)
        if not columns.labels and run.reason != "perfect":
            lines += _outlier(assessment)
        say(*(f"  {line}" for line in lines))
        if best.pole:
            say("  It could not be shown to be bounded and smooth between the training rows.")
    else:
        say(f"  {shown(best.formula or described(best), 400)}", f"  fitness: {shown(best.fitness)}")
    if expected := run.expected_fitness:
        say(f"  expected if scored again: {expected}")
    if best.violation:
        say(f"  No feasible individual was found; this one's violation is {shown(best.violation)}.")
    say("", run.convergence)
    several = len(run.directions) > 1
    say("", f"Next: {_command('front' if several else 'lineage best', run)}")


def _figures(assessment: Assessment) -> list[str]:
    scores, lines = assessment.scores(), []
    if not assessment.model.columns.labels:
        if constants := assessment.constants():
            lines.append(f"constants: {', '.join(map(_with_error, constants))}")
        lines.append(f"noise: {_noise(assessment.noise, scores['train'])}")
    lines += [f"{part}: {shown(each)}" for part, each in scores.items()]
    for name, each in assessment.estimates().items():
        is_known = not all(map(math.isnan, each.values()))
        subject = "" if name == "formula" else f", {name}"
        said = brief(each, 4) if is_known else "too few rows to tell"
        lines.append(f"expected on new rows{subject}: {said}")
    return lines


def _outlier(assessment: Assessment) -> list[str]:
    target, share, rows = assessment.worst_row()
    if not (share > _OUTLYING and rows >= _FEWEST_ROWS):
        return []
    return [
        f"One row, where {assessment.model.columns.target} is {target:g}, has {share:.0%} of the "
        "error. If it is a mistake, leave it out."
    ]


def _with_error(constant: FittedConstant) -> str:
    error = "?" if constant.standard_error is None else f"{constant.standard_error:.2g}"
    return f"{abs(constant.value):.6g} ± {error}"


def _noise(kind: str, scores: dict[str, float]) -> str:
    if "log_mse" in scores:
        percent = float(f"{100 * scores['log_mse'] ** 0.5:.2g}")
        return f"taken as {kind}; a typical row is off by {percent:g}%"
    if "mse" in scores:
        return f"taken as {kind}; a typical row is off by {scores['mse'] ** 0.5:.3g}"
    return f"taken as {kind}"


def _command(name: str, run: Run, *arguments: str) -> str:
    """A command about this run, ready to paste."""
    words = [*arguments, *database_option(run.db), "--run", run.name]
    return f"evodb {name} {shlex.join(words)}"


def database_option(db: str) -> list[str]:
    """What a command to paste must say to find this database."""
    is_default = db == "evodb.sqlite" and not os.environ.get("EVODB_DB")
    return [] if is_default else ["--db", db]


def _resume_command(outcome: RunOutcome, file: str | None) -> str:
    words = [file] if file else []
    for key, value in outcome.request.unstored_overrides().items():
        words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return _command("resume", outcome.run, *words)


def described(individual: Individual) -> Any:
    phenotype = individual.phenotype
    return phenotype.tolist() if hasattr(phenotype, "tolist") else phenotype
