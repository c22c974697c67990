"""Whether a table's noise is added to its target, or multiplies it.

Under each assumption, flexible regressions are fitted to the target and to its logarithm. The
likelihoods of the best are compared, as in Box and Cox (1964).
"""

import numpy as np

from evodb.arrays import Floats, standardised
from evodb.tables.dataset import Dataset

_ROWS, _INPUTS = 600, 10  # that are looked at
_DEGREE = 4
_RIDGES = np.geomspace(1e-10, 1e2, 13)
_EXACT = 1e-8  # a smaller share of the target's square tells nothing of the noise
_CLEAR, _SIGNIFICANT = 0.5, 4.0  # nats for each row that always suffice, and the fewest in all


def is_multiplicative(table: Dataset) -> bool:
    """The worse the regressions fit, the more of their error may be their own, and not noise. So
    the more it then takes to leave the usual assumption."""
    if not table.target.all():
        return False
    gain, error = evidence(table)
    is_exact, rows = error**2 < 2 * _EXACT, min(len(table.target), _ROWS)
    return gain > (_CLEAR if is_exact else max(_SIGNIFICANT / rows, min(3 * error, _CLEAR)))


def outlier_ratio(table: Dataset, is_relative: bool) -> float:
    """By what factor the very worst rows raise a flexible regression's error."""
    sample = _sample(table)
    if len(sample.target) < 20 or not np.ptp(sample.target):
        return 1.0
    target = sample.target / np.abs(sample.target).max()
    target = np.log(np.abs(target)) if is_relative else target
    design, ones = _designs(sample.inputs, target)[0], np.ones(len(target))
    errors = _left_out_errors(design, target, ones)
    kept = errors.argsort()[: -min(3, len(target) // 20)]
    rest = _left_out_errors(design[kept], target[kept], ones[kept])
    return float(errors.mean() / (rest.mean() + _EXACT * target.var()))


def _sample(table: Dataset) -> Dataset:
    return table.only(slice(None, None, (len(table.target) - 1) // _ROWS + 1))


def _designs(inputs: Floats, target: Floats) -> tuple[Floats, Floats, Floats]:
    """The inputs and their logarithms, with the products of each two; the logarithms alone; and
    curves in the inputs alone, which do not depend on where a column's zero lies."""
    powers = standardised(np.log(np.abs(inputs[:, inputs.all(axis=0)])))
    powers, plain = (_most_telling(it, target) for it in (powers, standardised(inputs)))
    whole = np.column_stack((powers, plain, _products(powers), _products(plain)))
    return whole, powers, np.column_stack([plain**degree for degree in range(1, _DEGREE + 1)])


def evidence(table: Dataset) -> tuple[float, float]:
    """How much likelier a row is under multiplicative noise, in nats; and that noise's size."""
    sample = _sample(table)
    sizes, inputs = np.abs(sample.target), sample.inputs
    logarithms = np.log(sizes / sizes.max())
    if len(sizes) < 4 or not np.ptp(logarithms):
        return 0.0, 0.0
    design, *simpler = _designs(inputs, logarithms)
    # A polynomial in the inputs as they are is the simplest model where the target nears 0.
    raw = inputs[:, inputs.any(axis=0)]
    raw = _most_telling(raw / np.abs(raw).max(axis=0), sample.target)
    polynomial = np.column_stack((raw, _products(raw)))
    target, sizes = sample.target / sizes.max(), np.exp(logarithms)
    share = np.mean(target < 0)
    signs = -sum(it * np.log(it) for it in (share, 1 - share) if it)  # a logarithm leaves them out

    def surprise(scales: Floats) -> float:
        """Of a row, in nats, if the noise is alike in all rows once multiplied by the scales."""
        floor = _EXACT * np.mean((scales * sizes) ** 2)
        errors = [_left_out_errors(each, target, scales).mean() for each in (design, polynomial)]
        # Predicting 0 has a relative error of only 1, which is no sign of a fit.
        costs = [np.log(it + floor) / 2 for it in errors if it < 0.25 or not np.ptp(scales)]
        for each in (design, *simpler):
            error = _left_out_errors(each, logarithms, scales * sizes).mean()
            costs.append(np.log(error + floor) / 2 + signs)
        return float(min(costs) - np.log(scales).mean())

    additive, multiplicative = surprise(np.ones(len(sizes))), surprise(1 / sizes.clip(1e-100))
    return additive - multiplicative, float(np.exp(multiplicative - logarithms.mean()))


def _most_telling(columns: Floats, target: Floats) -> Floats:
    return columns[:, np.argsort(-abs(target @ columns))[:_INPUTS]]


def _products(columns: Floats) -> Floats:
    left, right = np.triu_indices(columns.shape[1])
    return columns[:, left] * columns[:, right]


def _left_out_errors(design: Floats, target: Floats, scales: Floats) -> Floats:
    """Each row's squared scaled error, under the best ridge regression on the other rows."""
    shares = scales**2 / (scales**2).sum()
    design, target = ((each - shares @ each).T * np.sqrt(shares) for each in (design, target))
    design = design[design.any(axis=1)]
    design /= np.linalg.norm(design, axis=1, keepdims=True)
    directions, sizes, _ = np.linalg.svd(design.T, full_matrices=False)
    kept = sizes[:, None] ** 2 / (sizes[:, None] ** 2 + _RIDGES)
    residuals = target[:, None] - directions @ (kept * (target @ directions)[:, None])
    leverages = directions**2 @ kept + shares[:, None]
    errors = (residuals / np.maximum(1 - leverages, 1e-12)) ** 2
    return np.asarray(errors[:, errors.sum(axis=0).argmin()] * np.sum(scales**2))
