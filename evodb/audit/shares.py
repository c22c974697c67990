"""Each changed parameter's share of what an individual gained over its parent."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from evodb.arrays import Array, Flags, Floats
from evodb.audit.individuals import Individual
from evodb.audit.origin import origin, rescorer
from evodb.audit.outcomes import outcomes
from evodb.config.request import Request
from evodb.errors import EvodbError, require
from evodb.genomes.base import Genome
from evodb.store import history
from evodb.store.reader import Reader
lazy from evodb.strategies.cube import UnitCube

Scorer = Callable[[Array], Floats]  # the fitness of genomes

_DOUBT = 0.25  # the largest standard error of a share that is worth giving
_EXACT = 5  # changed parameters, up to which every subset of them is scored
_WINDOW, _NEIGHBOURS = 1000, 10  # individuals that are read, and that are used for each unknown


def shares(reader: Reader, individual: int, ablate: Request | None) -> dict[str, float]:
    """Of the gain where its phenotype arose. Ablation needs the request with the run's own code."""
    found = origin(reader, individual, milestones=False)
    if found.parent is None:
        raise EvodbError(f"individual {found.birth.id} is a founder, so nothing was changed")
    if not ablate:
        return _shares(reader, found.birth, found.parent, None)
    with rescorer(reader, ablate) as rescore:
        return _shares(reader, found.birth, found.parent, partial(rescore, found.birth))


def _shares(
    reader: Reader, child: Individual, parent: Individual, score: Scorer | None
) -> dict[str, float]:
    """With `score`, from the scores of genomes that have only some of the changes. Without it, they
    are estimated from the stored individuals nearby. They add up to 1, and may be negative."""
    genome = reader.genome
    require(
        genome.kind not in ("gep", "permutation"),
        f"the changes of a genome of kind {genome.kind} cannot be made one by one",
    )
    old, new = parent.parameters, child.parameters
    changed = {
        name: loci for name, loci in genome.parameter_loci.items() if old.get(name) != new.get(name)
    }
    if len(changed) <= 1:
        return dict.fromkeys(changed, 1.0)
    before, after = parent.first_objective, child.first_objective
    require(
        before is not None and after is not None and before != after,
        f"individual {child.id} scored as its parent did, or one of them has no score",
    )
    if score:
        gains = _ablated(list(changed.values()), parent, child, score)
    else:
        gains = _estimated(reader, list(changed.values()), parent, child)
    total = gains.sum()
    require(
        np.isfinite(total) and total, "the record cannot tell these changes apart; try `ablate`"
    )
    return dict(
        sorted(zip(changed, (gains / total + 0.0).tolist(), strict=True), key=lambda it: -it[1])
    )


def _mixed(loci: list[slice], taken: Flags, parent: Individual, child: Individual) -> Array:
    """The child, with the parent's values wherever a change is not `taken`."""
    row = child._row.copy()
    for span in (span for span, is_taken in zip(loci, taken, strict=True) if not is_taken):
        row[span] = parent._row[span]
    return row


def _ablated(loci: list[slice], parent: Individual, child: Individual, score: Scorer) -> Floats:
    """Shapley values or, for many changes, the mean of making each first and making it last."""
    count = len(loci)
    sizes = range(count + 1) if count <= _EXACT else (0, 1, count - 1, count)
    subsets = [frozenset(each) for size in sizes for each in combinations(range(count), size)]
    rows = [_mixed(loci, np.isin(range(count), list(each)), parent, child) for each in subsets]
    values = dict(zip(subsets, score(np.array(rows)).tolist(), strict=True))
    gains = np.zeros(count)
    for place in range(count):
        steps = [
            (values[each | {place}] - values[each], 1 / math.comb(count - 1, len(each)))
            for each in subsets
            if place not in each and each | {place} in values
        ]
        known = np.array([step for step in steps if not math.isnan(step[0])] or [(0, 1)])
        gains[place] = np.average(known[:, 0], weights=known[:, 1])
    return gains


def _estimated(reader: Reader, loci: list[slice], parent: Individual, child: Individual) -> Floats:
    """By a sum of one term for each locus, fitted to the nearest individuals."""
    low, high = max(1, child.id - _WINDOW), min(child.id + _WINDOW // 4, reader.last_born)
    found = outcomes(reader, low, high, [])
    genomes = np.concatenate([rows for _, rows in history.genomes_between(reader, low, high)])
    usable = ~np.isnan(found.objectives[:, 0]) & (
        found.scored_in >= reader.scored_from(child.scored_in)
    )
    genomes = np.concatenate(([parent._row, child._row], genomes[usable]))
    fitness = np.append(
        [parent.first_objective, child.first_objective], found.objectives[usable, 0]
    )
    points = UnitCube(reader.genome).points(genomes)
    distances = np.linalg.norm(points - points[:2].mean(axis=0), axis=1)
    distances[:2] = 0
    nearest = distances.argsort(kind="stable")[: _NEIGHBOURS * genomes.shape[1]]
    terms = _terms(reader.genome, genomes[nearest], points[nearest])
    design = np.column_stack((np.ones(len(nearest)), terms.reshape(len(nearest), -1)))
    # The two themselves weigh most, and the far ones least.
    weights = np.append(
        [30, 30], 1 / (1 + (distances[nearest[2:]] / (np.median(distances[nearest]) or 1)) ** 4)
    )
    targets = (fitness[nearest] - fitness[0]) * weights
    solver = np.linalg.pinv(design * weights[:, None], rcond=1e-7)
    # A row for each parameter: how much each score counts in its effect.
    by_locus = ((terms[1] - terms[0])[:, :, None] * solver[1:].reshape(-1, 2, len(nearest))).sum(1)
    pulls = np.array([by_locus[span].sum(axis=0) for span in loci])
    effects, misfit = pulls @ targets, targets - design @ (solver @ targets) * weights
    spare = len(nearest) - np.linalg.matrix_rank(design)
    doubts = np.linalg.norm(pulls, axis=1) * np.sqrt(misfit @ misfit / spare) if spare else np.inf
    return np.where(doubts <= _DOUBT * abs(fitness[1] - fitness[0]), effects, np.nan)


def _terms(genome: Genome, genomes: Array, points: Floats) -> Floats:
    """Two a locus: a number and its square, or whether a choice is the parent's or child's."""
    offsets = points - points[:2].mean(axis=0)
    offsets /= np.where(offsets.any(axis=0), np.sqrt((offsets**2).mean(axis=0)), 1)
    is_number = np.isin(np.arange(genome.length), genome.ordered)
    terms = np.where(
        is_number, (offsets, offsets**2), (genomes == genomes[0], genomes == genomes[1])
    )
    return np.asarray(np.moveaxis(terms * genome.coding(genomes), 0, 2))
