"""Accuracy and size of formulas: `evodb.fit` at its defaults, beside Operon with local search."""

from pathlib import Path
from typing import Any

import numpy as np
from pyoperon.sklearn import SymbolicRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evodb

from . import datasets
from .datasets import Split
from .harness import on_own_cores, scratch, table

SEEDS = range(1, 6)


def _unexplained(split: Split, predictions: Any) -> float:
    """1 - R² on the test rows; infinite if any prediction is not finite."""
    with np.errstate(all="ignore"):
        share = np.mean((predictions - split.test_target) ** 2) / split.test_target.var()
    return float(share) if np.isfinite(share) else np.inf


def ours(split: Split, seconds: int, seed: int, classify: bool = False) -> tuple[float, int]:
    with scratch() as db:
        options = {"max_seconds": seconds, "seed": seed, "classify": classify}
        run = evodb.fit(split.inputs, split.target, db=db, **options)
        predictions, formula = run.predict(split.test_inputs), run.best.formula
    if classify:
        return balanced_accuracy_score(split.test_target, predictions), formula.size
    return _unexplained(split, predictions), formula.size


def operon(split: Split, seconds: int, seed: int) -> tuple[float, int]:
    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,sin,cos,exp,log,sqrt,variable,constant",
        population_size=500,
        max_length=40,
        optimizer_iterations=5,
        generations=10**9,
        max_evaluations=10**15,
        max_time=seconds,
        random_state=seed,
    ).fit(split.inputs, split.target)
    # Its "complexity" counts a weighted variable as three nodes, as evodb does.
    return _unexplained(split, model.predict(split.test_inputs)), model.stats_["model_complexity"]


def _call(side: Any, *arguments: Any) -> Any:
    return side(*arguments)


def _both(splits: dict[str, Split], seconds: int, seeds: Any) -> Any:
    """Results by problem, seed, side, then error and size."""
    jobs = [
        (side, s, seconds, seed)
        for s in splits.values()
        for seed in seeds
        for side in (ours, operon)
    ]
    return np.reshape(on_own_cores(_call, jobs), (len(splits), len(seeds), 2, 2))


def tables(data: Path) -> None:
    seen, unseen = datasets.tables(data), datasets.unseen_tables(data)
    splits = seen | {f"{name} (unseen)": split for name, split in unseen.items()}
    medians = np.median(_both(splits, 10, SEEDS), axis=1)
    rows = (
        (name, f"{1 - mine[0]:.4f}", f"{1 - theirs[0]:.4f}", int(mine[1]), int(theirs[1]))
        for name, (mine, theirs) in zip(splits, medians, strict=True)
    )
    table("Real tables", ("table", "test R²", "Operon", "nodes", "Operon's nodes"), rows)


def feynman(data: Path) -> None:
    results = _both(datasets.feynman(data), 5, [1])[:, 0]
    rows = (
        (name, int((errors < 1e-3).sum()), int((errors < 1e-10).sum()), float(np.median(sizes)))
        for name, (errors, sizes) in zip(
            ("evodb", "Operon"), results.transpose(1, 2, 0), strict=True
        )
    )
    table("Feynman equations, of 100", ("", "R² > 0.999", "1 − R² < 1e-10", "median nodes"), rows)


def classes(data: Path) -> None:
    rows = []
    for name, split in datasets.classes(data).items():
        score, size = np.median(
            on_own_cores(ours, [(split, 10, seed, True) for seed in SEEDS]), axis=0
        )
        peer = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        predictions = peer.fit(split.inputs, split.target).predict(split.test_inputs)
        rows.append(
            (name, score, balanced_accuracy_score(split.test_target, predictions), int(size))
        )
    table("Balanced accuracy", ("table", "evodb", "logistic regression", "nodes"), rows)
