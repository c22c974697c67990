"""Genes that exist only while other genes have certain values."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from evodb.arrays import Array, Flags, Floats
from evodb.errors import EvodbError, require, unknown
from evodb.genomes.genes import Gene
from evodb.genomes.options import Option


class Condition(NamedTuple):
    """The gene at `loci` is active only if the one at `switch` is, and holds one of `numbers`."""

    loci: slice
    switch: int
    numbers: Floats


def conditions(genes: Mapping[str, Gene], loci: Mapping[str, slice]) -> list[Condition]:
    """Every `when` of the genes, each after those of the gene that it names."""
    graph = {name: gene.when or {} for name, gene in genes.items()}
    for name, when in graph.items():
        for switch in when:
            if switch not in genes:
                others = [other for other in genes if other != name]
                raise EvodbError(f"{name} depends on the {unknown('gene', str(switch), others)}")
    try:
        names = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        _, circle = error.args
        raise EvodbError(f"conditions go in a circle: {' needs '.join(circle[::-1])}") from None
    return [
        Condition(loci[name], loci[switch].start, _numbers(name, switch, genes[switch], values))
        for name in names
        for switch, values in graph[name].items()
    ]


def _numbers(name: str, switch: str, gene: Gene, values: list[Option]) -> Floats:
    require(
        not gene.is_continuous,
        f"{name} cannot depend on {switch}, which is no choice, integer or gene with steps",
    )
    numbers: list[float] = []
    for value in values:
        try:
            numbers += gene.numbers_of(value)
        except EvodbError as error:
            # Pinning a choice for one run should not mean rewriting the genes under it.
            if not gene.is_pinned:
                raise EvodbError(f"{name} depends on {switch}, which is {error}") from None
    return np.array(numbers, float)


def active(conditions: list[Condition], genomes: Array) -> Flags:
    """Whether each locus of each genome belongs to a gene whose conditions all hold."""
    flags = np.ones(genomes.shape, bool)
    for loci, switch, numbers in conditions:
        holds = flags[:, switch] & (genomes[:, switch, None] == numbers).any(axis=1)
        flags[:, loci] &= holds[:, None]
    return flags
