"""The problems that formulas are fitted to. Files come from a folder that is not the project's."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sympy
from sklearn import datasets as bundled

from evodb.arrays import Floats
from evodb.tables.prepare import load


@dataclass
class Split:
    inputs: Floats
    target: Floats
    test_inputs: Floats
    test_target: Floats

    @classmethod
    def of(cls, inputs: Floats, target: Floats) -> Split:
        """Every fourth row is held out."""
        held = np.arange(len(target)) % 4 == 3
        return cls(inputs[~held], target[~held], inputs[held], target[held])


def _read(path: Path, target: str, *ignore: str, classify: bool = False) -> Split:
    dataset = load(path, target, ignore=ignore, classify=classify)
    return Split.of(dataset.inputs, dataset.target)


def tables(data: Path) -> dict[str, Split]:
    folder = data / "regression"
    return {
        "power plant": _read(folder / "UCI_PowerPlant.csv", "PE"),
        "concrete": _read(folder / "concrete-dataset.csv", "CCS"),
        "yacht": _read(folder / "yacht_hydrodynamics.data", "last"),
        "heating load": _read(folder / "ENB2012_data.xlsx", "Y1", "Y2"),
        "auto mpg": _read(folder / "auto-mpg.data", "mpg"),
        "cooling load": _read(folder / "ENB2012_data.xlsx", "Y2", "Y1"),
        "diabetes": Split.of(*bundled.load_diabetes(return_X_y=True, scaled=False)),
        "Friedman 2": Split.of(*bundled.make_friedman2(1000, noise=125, random_state=0)),
        "Friedman 3": Split.of(*bundled.make_friedman3(1000, noise=0.1, random_state=0)),
    }


def classes(data: Path) -> dict[str, Split]:
    folder = data / "classification"
    return {
        "breast cancer": _read(folder / "wisc_bc_data.csv", "diagnosis", classify=True),
        "mammography": _read(folder / "mammography.csv", "last", classify=True),
        "iris": Split.of(*bundled.load_iris(return_X_y=True)),
        "wine": Split.of(*bundled.load_wine(return_X_y=True)),
        "digits 0 to 3": Split.of(*bundled.load_digits(n_class=4, return_X_y=True)),
    }


def feynman(data: Path) -> dict[str, Split]:
    """500 training and 500 test rows of each equation, uniform within its ranges."""
    found = {}
    with (data / "FeynmanEquations.csv").open(encoding="utf-8-sig") as file:
        for number, row in enumerate(row for row in csv.DictReader(file) if row["Filename"]):
            used = [k for k in range(1, 11) if row[f"v{k}_name"]]
            names = {row[f"v{k}_name"]: sympy.Symbol(f"v{k}") for k in used}
            formula = sympy.parse_expr(row["Formula"], names | {"arcsin": sympy.asin})
            low, high = ([float(row[f"v{k}_{end}"]) for k in used] for end in ("low", "high"))
            inputs = np.random.default_rng(number).uniform(low, high, (1000, len(used)))
            target = sympy.lambdify(list(names.values()), formula)(*inputs.T)
            found[row["Filename"]] = Split(inputs[:500], target[:500], inputs[500:], target[500:])
    return found
