"""The draws that operators share. They are compiled, since a small brood would otherwise spend
most of its time in NumPy's calls; each takes its numbers from one seed, by counting."""

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import PARTNER, ROW, SITE_COLUMNS
from evodb.jit import helper, kernel

_NO_PARTNER = -1


def seed(rng: Generator) -> int:
    return int(rng.bit_generator.random_raw()) >> 1


@helper
def uniform(seed: int, counter: int) -> float:
    """The number in [0, 1) at a place in a stream: SplitMix64, by Steele, Lea and Flood."""
    word = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((word ^ (word >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@helper
def _start_site(sites: Ints, k: int, row: int, partner: int) -> None:
    for column in range(SITE_COLUMNS):
        sites[k, column] = 0
    sites[k, ROW], sites[k, PARTNER] = row, partner


@kernel
def chosen(seed: int, count: int, rate: float) -> Ints:
    """Sites for each of `count` rows that is taken, with the chance `rate`."""
    sites, taken = np.empty((count, SITE_COLUMNS), np.int64), 0
    for row in range(count):
        _start_site(sites, taken, row, _NO_PARTNER)
        taken += uniform(seed, row) < rate
    return sites[:taken]


@kernel
def paired(seed: int, count: int, rate: float) -> tuple[Ints, Ints]:
    """Pair rows at random, and take each pair with the chance `rate`: sites for both of its
    sides, and for each site the number of its pair."""
    order, place = np.empty(count, np.int64), np.empty(count, np.int64)
    pairs = 0
    for row in range(count):
        other = int(uniform(seed, row) * (row + 1))
        order[row] = order[other]
        order[other] = row
        if row % 2 == 1 and uniform(seed, count + row) < rate:
            pairs += 1
    for index in range(count):
        place[order[index]] = index
    sites, pair = np.empty((2 * pairs, SITE_COLUMNS), np.int64), np.empty(2 * pairs, np.int64)
    k = 0
    for row in range(count):
        if place[row] < 2 * pairs:
            _start_site(sites, k, row, order[place[row] ^ 1])
            pair[k] = place[row] // 2
            k += 1
    return sites, pair


@kernel
def scattered(seed: int, count: int, allowed: Ints, rate: float) -> tuple[Ints, Ints]:
    """Rows and loci, each `allowed` locus of `count` rows being taken with the chance `rate`.

    It jumps from one to the next, so the cost is that of those taken.
    """
    total, scale = count * len(allowed), 1 / np.log1p(-rate)
    # The arrays have room for ten standard deviations more than the expected number.
    room = min(total, int(total * rate + 10 * (total * rate) ** 0.5) + 20) if rate else 0
    rows, loci = np.empty(room, np.int64), np.empty(room, np.int64)
    cell, taken = -1, 0
    while taken < room:
        cell += 1 + int(min(np.log(1 - uniform(seed, taken)) * scale, total))
        if cell >= total:
            break
        rows[taken], loci[taken] = cell // len(allowed), allowed[cell % len(allowed)]
        taken += 1
    return rows[:taken], loci[:taken]


@kernel
def distinct(seed: int, high: int, count: int) -> tuple[Ints, Ints]:
    """Pairs of different integers in [0, high), the lower first."""
    lower, upper = np.empty(count, np.int64), np.empty(count, np.int64)
    for k in range(count):
        one, other = int(uniform(seed, 2 * k) * high), int(uniform(seed, 2 * k + 1) * (high - 1))
        other += other >= one
        lower[k], upper[k] = min(one, other), max(one, other)
    return lower, upper


@kernel
def changes(rows: Ints, loci: Ints, old: Array, new: Array) -> tuple[Ints, Ints, Ints, Array]:
    """Sites, offsets, loci and values of the entries that differ, which come by row."""
    sites = np.empty((len(rows), SITE_COLUMNS), np.int64)
    offsets = np.empty(len(rows) + 1, np.int64)
    kept, values = np.empty(len(rows), np.int64), np.empty(len(rows), new.dtype)
    count = used = 0
    for entry in range(len(rows)):
        if new[entry] != old[entry]:
            if not count or sites[count - 1, ROW] != rows[entry]:
                _start_site(sites, count, rows[entry], _NO_PARTNER)
                offsets[count] = used
                count += 1
            kept[used], values[used] = loci[entry], new[entry]
            used += 1
    offsets[count] = used
    return sites[:count], offsets[: count + 1], kept[:used], values[:used]


@kernel
def without_empty(sites: Ints, offsets: Ints) -> tuple[Ints, Ints]:
    """Sites and offsets, compacted in place, less the operations that list no entry."""
    count = 0
    for k in range(len(sites)):
        if offsets[k + 1] > offsets[count]:
            for column in range(SITE_COLUMNS):
                sites[count, column] = sites[k, column]
            count += 1
            offsets[count] = offsets[k + 1]
    return sites[:count], offsets[: count + 1]
