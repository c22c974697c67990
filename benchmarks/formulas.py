"""Accuracy and size of formulas: `evodb.fit` at its defaults, beside Operon with local search."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evodb

from . import datasets
from .datasets import Split
from .harness import on_own_cores, scratch, table
from .operon import fit_operon

SEEDS = range(1, 6)
_LARGEST = 130  # nodes


def _unexplained(split: Split, predictions: Any) -> float:
    """1 - R² on the test rows; infinite if any prediction is not finite."""
    with np.errstate(all="ignore"):
        share = np.mean((predictions - split.test_target) ** 2) / split.test_target.var()
    return float(share) if np.isfinite(share) else np.inf


def ours(split: Split, seconds: int, seed: int) -> tuple[float, ...]:
    """The error and size of the best formula, and the errors of the front by size."""
    with scratch() as db:
        run = evodb.fit(split.inputs, split.target, db=db, max_seconds=seconds, seed=seed)
        errors = np.full(_LARGEST, np.inf)
        for each in run.front:
            error = _unexplained(split, run.predict(split.test_inputs, each.id))
            errors[each.formula.size :] = error  # the longest that is within each size
        return _unexplained(split, run.predict(split.test_inputs)), run.best.formula.size, *errors


def operon(split: Split, seconds: int, seed: int) -> tuple[float, int]:
    fitted = fit_operon(
        split.inputs,
        split.target,
        split.test_inputs,
        allowed_symbols="add,sub,mul,div,sin,cos,exp,log,sqrt,variable,constant",
        population_size=500,
        max_length=40,
        optimizer_iterations=5,
        generations=10**9,
        max_time=seconds,
        random_state=seed,
    )
    return _unexplained(split, fitted["predictions"]), fitted["nodes"]


def _results(side: Any, splits: dict[str, Split], seconds: int, seeds: Any) -> Any:
    """By problem and seed."""
    jobs = [(split, seconds, seed) for split in splits.values() for seed in seeds]
    return np.reshape(on_own_cores(side, jobs), (len(splits), len(seeds), -1))


def tables(data: Path) -> None:
    splits = datasets.tables(data)
    sides = (np.median(_results(side, splits, 10, SEEDS), axis=1) for side in (ours, operon))
    rows = (
        (
            name,
            *(f"{1 - error:.4f}" for error in (mine[0], theirs[0])),
            *(int(size) for size in (mine[1], theirs[1])),
            f"{1 - mine[2 + int(theirs[1]) // 2]:.4f}",
        )
        for name, mine, theirs in zip(splits, *sides, strict=True)
    )
    names = ("table", "test R²", "Operon", "nodes", "Operon's nodes", "R² within half of those")
    table("Real tables", names, rows)


def _wildness(split: Split, seconds: int, seed: int) -> tuple[float, float]:
    """The test error, and how far a prediction lies outside the training targets' range."""
    with scratch() as db:
        run = evodb.fit(split.inputs, split.target, db=db, max_seconds=seconds, seed=seed)
        found = run.predict(split.test_inputs)
    outside = np.maximum(found - split.target.max(), split.target.min() - found).max()
    return _unexplained(split, found), max(0, outside) / np.ptp(split.target)


def wildness(data: Path) -> None:
    splits = datasets.tables(data)
    worst = _results(_wildness, splits, 3, range(1, 21)).max(axis=1)
    rows = (
        (name, f"{1 - it[0]:.4f}", f"{it[1]:.0%}") for name, it in zip(splits, worst, strict=True)
    )
    table("The worst of 20 seeds", ("table", "test R²", "furthest outside the targets"), rows)


def feynman(data: Path) -> None:
    splits = datasets.feynman(data)

    def row(name: str, side: Any) -> tuple[Any, ...]:
        errors, sizes = _results(side, splits, 5, [1])[:, 0, :2].T
        return name, int((errors < 1e-3).sum()), int((errors < 1e-10).sum()), np.median(sizes)

    rows = (row(*each) for each in (("evodb", ours), ("Operon", operon)))
    table("Feynman equations, of 100", ("", "R² > 0.999", "1 − R² < 1e-10", "median nodes"), rows)


def _classified(split: Split, seconds: int, seed: int) -> tuple[float, int]:
    with scratch() as db:
        options = {"max_seconds": seconds, "seed": seed, "classify": True}
        run = evodb.fit(split.inputs, split.target, db=db, **options)
        found = run.predict(split.test_inputs)
        return balanced_accuracy_score(split.test_target, found), run.best.formula.size


def classes(data: Path) -> None:
    splits, rows = datasets.classes(data), []
    medians = np.median(_results(_classified, splits, 10, SEEDS), axis=1)
    for (name, split), (score, size) in zip(splits.items(), medians, strict=True):
        peer = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        found = peer.fit(split.inputs, split.target).predict(split.test_inputs)
        rows.append((name, score, balanced_accuracy_score(split.test_target, found), int(size)))
    table("Balanced accuracy", ("table", "evodb", "logistic regression", "nodes"), rows)
