"""Which parameters mattered over a run: their shares of what a model of its scores explains."""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.audit.outcomes import objective_names, outcomes
from evodb.audit.trials import parameter_columns
from evodb.errors import require, unknown
from evodb.store import history
from evodb.store.reader import Reader

_MOST_INDIVIDUALS, _MOST_VALUES = 8000, 400_000  # that are looked at
_BINS, _DEPTH, _TREES, _LEARNING_RATE = 16, 3, 60, 0.25
_LEAST_LEAF = 3
_FEWEST = 10  # scores


def importance(reader: Reader, objective: int | str = 0) -> dict[str, float]:
    """Shares that add up to 1, the largest first."""
    require(reader.genome.kind != "gep", "a formula has no parameters; see its genes in `blame`")
    names = objective_names(reader)
    count = len(reader.rules().ranking.signs)
    if objective not in (*names, *range(count)):
        require(isinstance(objective, str), f"the objectives are numbered from 0 to {count - 1}")
        raise unknown("objective", str(objective), names)
    genomes, scores = _sample(
        reader, names.index(objective) if isinstance(objective, str) else objective
    )
    require(len(scores) >= _FEWEST, f"run {reader.record.name!r} has too few scores to tell")
    columns = parameter_columns(reader.genome, genomes)
    targets = _tamed(scores)
    numbers = np.column_stack([_numbers(column, targets) for column in columns.values()])
    # Trees need many rows to see a smooth effect, so they get only what curves leave.
    curves = _curves(numbers, targets)
    bins = np.column_stack([_binned(column) for column in numbers.T])
    gains = (curves**2).sum(axis=0) + explained(bins, targets - curves.sum(axis=1))
    if not gains.any():  # nothing made a difference, so all that varied mattered alike
        gains = np.where(np.ptp(bins, axis=0) > 0, 1.0, 1e-300)
    ranked = sorted(
        zip(columns, (gains / gains.sum()).tolist(), strict=True), key=lambda it: -it[1]
    )
    return dict(ranked)


def _sample(reader: Reader, objective: int) -> tuple[Array, Floats]:
    """Scored individuals: the earliest, which are spread most widely, and stretches of the rest."""
    last, most = reader.last_born, min(_MOST_INDIVIDUALS, _MOST_VALUES // reader.genome.length + 50)
    first_round = reader.rounds(reader.scored_from(), reader.scored_from())
    start = max(1, first_round[0].first_id - most // 8) if first_round else 1
    spans = [(start, last)]
    if last - start > most:
        size = most // 40
        firsts = (start + np.geomspace(most // 2, last - start - size, 20)).astype(int).tolist()
        spans = [(start, start + most // 2), *((first, first + size - 1) for first in firsts)]
    by_id: dict[int, tuple[Array, float]] = {}
    for low, high in spans if last else ():
        found = outcomes(reader, low, high, [])
        genomes = np.concatenate([rows for _, rows in history.genomes_between(reader, low, high)])
        values = found.objectives[:, objective]
        for row in np.flatnonzero(~np.isnan(values) & (found.scored_in >= reader.scored_from())):
            by_id[low + int(row)] = genomes[row], values[row]
    pairs = list(by_id.values())
    return np.array([genome for genome, _ in pairs]), np.array([value for _, value in pairs])


def _tamed(scores: Floats) -> Floats:
    """On a scale of about 1, and with the wildest hundredth cut off, so that it decides nothing."""
    cut = int(len(scores) > 20) * max(1, len(scores) // 100)
    ordered = np.sort(scores) / 2
    low, high = ordered[cut], ordered[len(scores) - 1 - cut]
    if low == high:
        low, high = ordered[0], ordered[-1]
    return np.asarray(((scores / 2).clip(low, high) - low) / ((high - low) or 1))


def _numbers(column: Array, targets: Floats) -> Floats:
    """A number as it is, or its logarithm if most are tiny; anything else by how well it scored."""
    if column.dtype == object:
        cells = column.tolist()
        if not all(type(cell) in (int, float) or cell is None for cell in cells):
            _, codes = np.unique(list(map(repr, cells)), return_inverse=True)
            # Rare options count as middling, or each would explain its own score.
            means = (np.bincount(codes, targets) + 2 * targets.mean()) / (np.bincount(codes) + 2)
            column = means[codes]
    numbers = np.array(column, float)
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return np.zeros(len(numbers))
    # An inactive gene is put with the usual value, so that its switch gets the credit for that.
    numbers = np.where(np.isnan(numbers), np.median(known), numbers) / (np.abs(known).max() or 1)
    return np.log(numbers) if numbers.min() > 0 and np.median(numbers) < 0.03 else numbers


def _curves(numbers: Floats, targets: Floats) -> Floats:
    """Each column's part in a sum of parabolas, with the ridge that best predicts left-out rows."""

    def standard(values: Floats) -> Floats:
        spreads = values.std(axis=0)
        return np.asarray(
            (values - values.mean(axis=0)) / np.where(spreads > 1e-9, spreads, np.inf)
        )

    straight = standard(numbers)
    terms = np.stack((straight, standard(straight**2 - straight * (straight**3).mean(axis=0))), 2)
    left, values, right = np.linalg.svd(terms.reshape(len(terms), -1), full_matrices=False)
    centred = targets - targets.mean()
    along = left.T @ centred

    def left_out_error(ridge: float) -> float:
        kept = values**2 / (values**2 + ridge)
        leverage = left**2 @ kept + 1 / len(targets)
        return float(
            (((centred - left @ (kept * along)) / np.maximum(1 - leverage, 1e-9)) ** 2).sum()
        )

    # Some ridge always stays, so that parameters that move together cannot cancel each other.
    ridge = min(len(targets) * np.logspace(-2.5, 2, 10), key=left_out_error)
    weights = right.T @ (along * values / (values**2 + ridge))
    return np.asarray((terms * weights.reshape(-1, 2)).sum(axis=2))


def _binned(numbers: Floats) -> Ints:
    distinct = np.unique(numbers)
    # Half of the edges are even, since a search that has converged crowds all quantiles together.
    shares = np.linspace(0, 1, _BINS // 2 + 1)[1:-1]
    even = distinct[0] * (1 - shares) + distinct[-1] * shares
    edges = (
        distinct[1:]
        if len(distinct) < _BINS
        else np.unique([*even, *np.quantile(distinct, shares)])
    )
    return np.asarray(edges.searchsorted(numbers, "right"))


def explained(bins: Ints, targets: Floats) -> Floats:
    """For each column, the squared error that splits on it removed, beyond what chance would."""
    count, columns = bins.shape
    cells = bins + _BINS * np.arange(columns)
    residuals, gains = targets - targets.mean(), np.zeros(columns)
    for _ in range(_TREES):
        leaves, chance = np.zeros(count, np.int64), 2 * np.log(columns * _BINS) * residuals.var()
        for depth in range(_DEPTH):
            column, edge, gain = _best_splits(cells, leaves, 2**depth, residuals)
            worthwhile = gain > (chance if depth or gains.any() else 0)
            np.add.at(gains, column[worthwhile], gain[worthwhile])
            is_right = bins[np.arange(count), column[leaves]] > edge[leaves]
            leaves = 2 * leaves + (is_right & worthwhile[leaves])
        if not leaves.any():
            break
        means = np.bincount(leaves, residuals) / np.bincount(leaves).clip(1)
        residuals -= _LEARNING_RATE * means[leaves]
    return gains


def _best_splits(
    cells: Ints, leaves: Ints, count: int, residuals: Floats
) -> tuple[Ints, Ints, Floats]:
    """For each of `count` leaves: the column, the last bin on the left, and the gain."""
    columns = cells.shape[1]
    places = (cells + (leaves * columns * _BINS)[:, None]).ravel()
    sizes, sums = (
        np.bincount(places, weights, count * columns * _BINS)
        .reshape(count, -1, _BINS)
        .cumsum(axis=2)
        for weights in (None, residuals.repeat(columns))
    )
    all_sizes, all_sums = sizes[..., -1:], sums[..., -1:]
    least = min(_LEAST_LEAF, len(cells) // 4 + 1)
    gains = sums**2 / sizes.clip(1) + (all_sums - sums) ** 2 / (all_sizes - sizes).clip(1)
    gains -= all_sums**2 / all_sizes.clip(1)
    gains[(sizes < least) | (all_sizes - sizes < least)] = 0
    best = gains.reshape(count, -1).argmax(axis=1)
    return best // _BINS, best % _BINS, gains.reshape(count, -1).max(axis=1)
