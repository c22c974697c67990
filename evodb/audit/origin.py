"""Which operation produced an individual's phenotype."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats
from evodb.audit.answers import Rows, as_json
from evodb.audit.birth import Births, regrow
from evodb.audit.individuals import Individual, load
from evodb.config.request import Request
from evodb.errors import EvodbError, listing
from evodb.events import FITNESS, Task
from evodb.store.reader import Reader

Rescorer = Callable[[Individual, Array], Floats]  # the fitness of genomes, in this one's place


@dataclass
class Act:
    """One operation of a birth. `before` and `after` are GEP formulas without fitted weights, or
    the values at `loci`. With ablation, `fitness` is that of the genome after the operation, and
    `share` is its part in the whole change from the parent."""

    operator: str
    expressed: bool
    partner_id: int | None
    loci: list[int]
    before: Any
    after: Any
    fitness: float | None = None
    share: float | None = None


@dataclass
class Origin:
    """`birth` is where the phenotype of `individual` first arose on its line, `copies` births ago;
    `operators` are those that changed what is expressed there, and none for a founder."""

    individual: Individual
    birth: Individual
    parent: Individual | None
    copies: int
    operators: list[str]
    acts: Rows[Act]

    def to_pandas(self) -> Any:
        return self.acts.to_pandas()


def origin(reader: Reader, individual: int, rescore: Rescorer | None = None) -> Origin:
    elite = birth = load(reader, [individual])[0]
    copies = 0
    while True:
        # Recombination may hand over a whole phenotype, so any parent that has it is followed.
        parents = load(reader, birth.parents)
        alike = next((parent for parent in parents if birth.repeats(parent)), None)
        if alike is None:
            break
        birth, copies = alike, copies + 1
    acts = _acts(reader, birth, rescore) if parents else Rows[Act]((), Act)
    operators = [act.operator for act in acts if act.expressed]
    return Origin(elite, birth, parents[0] if parents else None, copies, operators, acts)


def _acts(reader: Reader, child: Individual, rescore: Rescorer | None) -> Rows[Act]:
    birth = regrow(Births(reader, look_ahead=0), child.id)
    genome, acts = reader.genome, Rows[Act]((), Act)

    def shown(row: Array, loci: list[int]) -> Any:
        if formula := genome.formula(row):
            return formula
        values = genome.locus_values(row)
        return [values[locus] for locus in loci]

    for each, (old, new) in zip(birth.operations, pairwise(birth.genomes), strict=True):
        changed = genome.differing(old, new)
        if genome.gene_names:  # a gene that stays inactive has no value to show
            changed &= genome.coding(np.array((old, new))).any(axis=0)
        loci = np.flatnonzero(changed).tolist()
        before, after = shown(old, loci), shown(new, loci)
        acts.append(Act(each.operator, each.expressed, each.partner_id, loci, before, after))
    if rescore:
        fitness = rescore(child, np.array(birth.genomes))
        # An unviable stage has no score; the operation that ends it gets the change across it.
        known = fitness[
            np.maximum.accumulate(np.where(np.isnan(fitness), 0, np.arange(len(fitness))))
        ]
        with np.errstate(all="ignore"):
            shares = np.diff(known) / (known[-1] - known[0]) + 0.0
        for act, value, share in zip(acts, as_json(fitness[1:]), as_json(shares), strict=True):
            act.fitness, act.share = value, share
    return acts


def origins(reader: Reader, ids: Sequence[int], ablate: Request | None = None) -> Rows[Origin]:
    """The origin of each of `ids`. Ablation needs the request that has the run's own code."""
    found = Rows[Origin]()
    with _rescorer(reader, ablate) if ablate else nullcontext() as rescore:
        for individual in ids:
            reader.progress(len(found) / len(ids))
            found.append(origin(reader, individual, rescore))
    return found


@contextmanager
def _rescorer(reader: Reader, request: Request) -> Iterator[Rescorer]:
    # Without ablation, the engine need not load.
    from evodb.config.changes import continued
    from evodb.engine.registration import changed_code

    experiment = continued(reader, request)
    if edited := changed_code(reader.record, experiment):
        raise EvodbError(f"ablation needs the run's own fitness, but {listing(edited)} changed")
    with experiment.problem.scorer() as score:

        def rescore(child: Individual, genomes: Array) -> Floats:
            # Each stage stands in the child's place, so a noisy fitness draws the same noise.
            tasks = (Task(child.generation, np.array([child.id]), row[None]) for row in genomes)
            return np.array([score(task)[0, FITNESS] for task in tasks])

        yield rescore
