"""Runs, or groups of repeats, side by side. Every interval is at 95%."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from evodb.arrays import Floats, Ints
from evodb.audit import groups as grouping
from evodb.audit.answers import Rows, as_json
from evodb.audit.repeats import Trial, trial
from evodb.errors import EvodbError, spelled
from evodb.settings import Tree
from evodb.store.database import Database
from evodb.store.reader import Reader

_Z = 1.959963984540054
_CURVE_POINTS = 200

Estimate = tuple[float | None, float | None, float | None]  # a value, and its interval's ends


@dataclass(frozen=True)
class Curve:
    """By evaluations: the median and quartiles of the runs' best fitness, and the share that had
    reached the target. A run with no feasible score yet counts as the worst, and NaN stands for it.
    """

    evaluations: Ints
    median: Floats
    low: Floats
    high: Floats
    reached: Floats


@dataclass(frozen=True)
class Group:
    """The `best_` figures are over the runs that have a feasible score.

    `evaluations_to_target` is the median of the runs that succeeded; `expected_evaluations` is
    what one success cost, with failures paid for. `diversity` is the mean at the runs' ends.
    """

    name: str
    runs: int
    successes: int | None
    success_rate: float | None
    success_low: float | None
    success_high: float | None
    best_mean: float | None
    best_low: float | None
    best_high: float | None
    best_median: float | None
    evaluations_to_target: float | None
    expected_evaluations: float | None
    diversity: float | None
    settings: Tree  # those in which any of the compared runs differ
    trials: Rows[Trial] = field(repr=False)
    curve: Curve = field(repr=False)


@dataclass(frozen=True)
class Comparison:
    """`target` is what counts as success, if that is the same for every run."""

    target: float | None
    groups: list[Group]
    warnings: list[str]

    def to_pandas(self) -> Any:
        """A row for each group, with a column for each setting that differs."""
        rows = Rows[Tree](as_json(self.groups))
        for row in rows:
            del row["trials"], row["curve"]
            row |= row.pop("settings")
        return rows.to_pandas()


def wilson(successes: int, count: int) -> Estimate:
    """A success rate, with Wilson's score interval."""
    middle, total = successes + _Z**2 / 2, count + _Z**2
    reach = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4)
    return successes / count, max((middle - reach) / total, 0.0), min((middle + reach) / total, 1.0)


def _mean(values: list[float]) -> Estimate:
    """A mean, with Student's interval."""
    if len(values) < 2:
        return next(iter(values), None), None, None
    with np.errstate(all="ignore"):
        mean, error = np.mean(values), np.std(values, ddof=1) / math.sqrt(len(values))
        reach = stdtrit(len(values) - 1, 0.975) * error
        return float(mean), float(mean - reach), float(mean + reach)


def _median(values: Sequence[float]) -> float | None:
    return float(np.median(values)) if values else None


def _curve(trials: list[Trial], sign: float) -> Curve:
    ends = [each.evaluations for each in trials]
    first = min((int(each._spent[0]) for each in trials if each.evaluations), default=0)
    grid = np.unique(np.linspace(first, max(ends), _CURVE_POINTS).round().astype(np.int64))
    losses = np.sort([each.losses_at(grid) for each in trials], axis=0)
    last = len(trials) - 1
    # np.quantile would turn a neighbouring inf into NaN.
    median = losses[last // 2] / 2 + losses[-(-last // 2)] / 2
    quartiles = losses[last // 4], losses[last - last // 4]
    lines = (np.where(np.isinf(line), np.nan, line * sign) for line in (median, *quartiles))
    median, *band = lines
    low, high = band if sign > 0 else band[::-1]
    times = np.array([each.evaluations_to_target or np.inf for each in trials])
    return Curve(grid, median, low, high, (times[:, None] <= grid).mean(axis=0))


def _group(name: str, readers: list[Reader], settings: Tree, target: float | None) -> Group:
    trials = Rows(trial(reader, target) for reader in readers)
    bests = [each.best_fitness for each in trials if each.best_fitness is not None]
    times = [each.evaluations_to_target for each in trials if each.evaluations_to_target]
    spent = sum(each.evaluations_to_target or each.evaluations for each in trials)
    judged = all(each.success is not None for each in trials)
    diversities = [each.diversity for each in trials if each.diversity is not None]
    return Group(
        name,
        len(trials),
        len(times) if judged else None,
        *(wilson(len(times), len(trials)) if judged else (None, None, None)),
        *_mean(bests),
        _median(bests),
        _median(times),
        spent / len(times) if times else None,
        float(np.mean(diversities)) if diversities else None,
        settings,
        trials,
        _curve(trials, float(readers[0].rules().ranking.signs[0])),
    )


def _doubts(group: Group, members: grouping.Groups) -> Iterator[str]:
    among = f"of {group.runs}"
    if scoreless := sum(each.best_fitness is None for each in group.trials):
        yield f"{group.name}: {scoreless} {among} have no feasible score, so no best fitness."
    pairs = zip(group.trials, members[group.name], strict=True)
    if early := sum(not each.success and run.reason == "target_fitness" for each, run in pairs):
        yield f"{group.name}: {early} {among} stopped at their own target, short of this one."


def compare(
    database: Database, names: Sequence[str | int] = (), target: float | None = None
) -> Comparison:
    """Compare runs and groups by name or, with none named, all runs grouped by their settings."""
    if target is not None and not math.isfinite(target):
        raise EvodbError(f"a target is a finite number, not {target}")
    members = grouping.by_name(database, names) if names else grouping.by_settings(database)
    groups: list[Group] = []
    differences = grouping.differing_settings(members)
    for (name, records), settings in zip(members.items(), differences, strict=True):
        groups.append(_group(name, [Reader(database, each) for each in records], settings, target))
    warnings = list(grouping.doubts(members))
    warnings += [doubt for group in groups for doubt in _doubts(group, members)]
    targets = {each.target for group in groups for each in group.trials}
    if len(targets) > 1:
        warnings.append(
            f"The runs have different targets of their own; {spelled('target=')} sets one for all."
        )
    return Comparison(targets.pop() if len(targets) == 1 else None, groups, warnings)
