"""Which operation produced an individual's phenotype."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.audit import changes
from evodb.audit.answers import Rows, as_json
from evodb.audit.birth import Birth, Births, regrow
from evodb.audit.changes import Change, Rewiring, Subtree
from evodb.audit.individuals import Individual, load
from evodb.audit.lineage import main_line
from evodb.audit.traces import traces
from evodb.config.request import Request
from evodb.errors import EvodbError, listing
from evodb.events import FITNESS, Task
from evodb.genomes.base import Genome
from evodb.store import lookups
from evodb.store.reader import Reader
lazy from evodb.config.changes import continued
lazy from evodb.engine.registration import changed_code

Rescorer = Callable[[Individual, Array], Floats]  # the fitness of genomes, in this one's place

_POLISH = 0.01  # of the largest gain on the line, under which a step is a mere polish


@dataclass
class Act:
    """One operation of a birth. It `mattered` if it left a trace in what the child was scored as.

    `before` and `after` are GEP formulas without fitted weights, or the values at `loci`; the same
    in the user's terms is in `changes`, `edges` or `subtrees`. With ablation, `fitness` is that of
    the genome after the operation, and `share` is its part in the whole change from the parent.
    """

    operator: str
    expressed: bool
    partner_id: int | None
    loci: list[int]
    before: Any
    after: Any
    fitness: float | None = None
    share: float | None = None
    mattered: bool = False
    changes: list[Change] = field(default_factory=list)
    edges: Rewiring | None = None
    subtrees: list[Subtree] = field(default_factory=list)


@dataclass
class Milestone:
    """An earlier birth that did more than the last. `before` is its first parent's fitness."""

    id: int
    generation: int
    operators: list[str]
    before: Any
    after: Any


@dataclass
class Origin:
    """`birth` is where the phenotype of `individual` first arose on its line, `copies` births ago;
    `operators` are those that mattered there, and none for a founder.

    If that birth was a mere polish, `structure` is the one that brought the formula's shape or the
    choices, and `largest_gain` the one that gained most on the main line.
    """

    individual: Individual
    birth: Individual
    parent: Individual | None
    copies: int
    operators: list[str]
    acts: Rows[Act]
    structure: Milestone | None = None
    largest_gain: Milestone | None = None

    def to_pandas(self) -> Any:
        return self.acts.to_pandas()

    def _repr_html_(self) -> str:
        cause = " + ".join(self.operators) or f"a founder ({self.birth.origin})"
        where = f"in individual {self.birth.id}, generation {self.birth.generation}"
        return self.acts.html(f"Produced by {cause}, {where}")


def origin(
    reader: Reader, individual: int, rescore: Rescorer | None = None, milestones: bool = True
) -> Origin:
    (elite,) = load(reader, [individual])
    birth, parents, copies = _first_with(reader, elite, _is_same_result)
    acts = _acts(reader, birth, parents[0], rescore) if parents else Rows[Act]((), Act)
    operators = [act.operator for act in acts if act.mattered]
    found = Origin(elite, birth, parents[0] if parents else None, copies, operators, acts)
    if milestones and parents:
        _add_milestones(reader, found, parents[0])
    return found


def _first_with(
    reader: Reader, start: Individual, alike: Callable[[Individual, Individual], bool]
) -> tuple[Individual, list[Individual], int]:
    """Walk back through any parent that is `alike`, since recombination may hand over a whole
    phenotype. Returns where that ends, its parents, and the number of births."""
    steps = 0
    while True:
        parents = load(reader, start.parents)
        if not (earlier := next((each for each in parents if alike(start, each)), None)):
            return start, parents, steps
        start, steps = earlier, steps + 1


def _is_same_result(child: Individual, parent: Individual) -> bool:
    """Fitted weights may make one formula of different genes, as of 2*x and 3*x."""
    if child.repeats(parent):
        return True
    if not (child.weights and parent.weights and child.formula and parent.formula):
        return False
    if child.formula.size != parent.formula.size:
        return False
    if math.isclose(child.fitness, parent.fitness, rel_tol=1e-9):
        return True
    # Near a perfect score, the fitness is all rounding.
    probe = child._probe
    return bool(probe and probe.agree(child.formula.expression, parent.formula.expression))


def acts(reader: Reader, child: Individual) -> tuple[Individual, Rows[Act]]:
    """A child's first parent, and the operations that made it of that."""
    (parent,) = load(reader, child.parents[:1])
    found = _acts(reader, child, parent, None)
    for act in found if child.repeats(parent) else ():
        act.mattered = False
    return parent, found


def _acts(
    reader: Reader, child: Individual, parent: Individual, rescore: Rescorer | None
) -> Rows[Act]:
    birth, genome = regrow(Births(reader, look_ahead=0), child.id), reader.genome
    left = traces(genome, birth, child, parent)
    acts = Rows((_act(genome, birth, stage, loci) for stage, loci in enumerate(left)), Act)
    if not any(act.mattered for act in acts):  # the weights shifted for a reason that genes hide
        for act in acts:
            act.mattered = act.expressed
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


def _act(genome: Genome, birth: Birth, stage: int, trace: Ints) -> Act:
    operation, old, new = birth.operations[stage], birth.genomes[stage], birth.genomes[stage + 1]
    changed = genome.differing(old, new)
    if genome.gene_names:  # a gene that stays inactive has no value to show
        changed &= genome.coding(np.array((old, new))).any(axis=0)
    loci = np.flatnonzero(changed).tolist()

    def shown(row: Array) -> Any:
        if formula := genome.formula(row):
            return formula
        values = genome.locus_values(row)
        return [values[locus] for locus in loci]

    trees = list(zip(genome.trees(old), genome.trees(new), strict=True))
    genes = np.unique(trace // genome.gene_layout()[0]).tolist() if trees else []
    subtrees = [
        changes.subtree(gene, *trees[gene]) for gene in genes if trees[gene][0] != trees[gene][1]
    ]
    return Act(
        operator=operation.operator,
        expressed=operation.expressed,
        partner_id=operation.partner_id,
        loci=loci,
        before=shown(old),
        after=shown(new),
        mattered=bool(subtrees if trees else len(trace)),
        changes=changes.parameter_changes(genome, old, new),
        edges=changes.rewiring(genome, old, new),
        subtrees=subtrees,
    )


def _add_milestones(reader: Reader, found: Origin, parent: Individual) -> None:
    def has_same_structure(child: Individual, other: Individual) -> bool:
        return child.structure == other.structure

    birth = found.birth
    is_tuning = birth.structure is not None and has_same_structure(birth, parent)
    gains = _gains(reader, main_line(reader, birth.id))
    largest = max(gains, key=gains.__getitem__, default=birth.id)
    if not (is_tuning or gains.get(birth.id, 0) < _POLISH * gains.get(largest, 0)):
        return
    if is_tuning:
        found.structure = _milestone(reader, _first_with(reader, parent, has_same_structure)[0])
    if largest != birth.id:
        found.largest_gain = _milestone(reader, load(reader, [largest])[0])


def _gains(reader: Reader, line: list[int]) -> dict[int, float]:
    """By how much each beat all before it. An error that is to be minimised counts by its ratio."""
    first, sign = reader.scored_from(), reader.rules().ranking.signs[0]
    scores = {
        id: sign * fitness
        for id, generation, fitness, violation in lookups.fitness_rows(reader, line)
        if generation >= first and fitness is not None and not violation
    }
    losses = np.minimum.accumulate(list(scores.values()) or [0])
    if reader.rules().recipe and losses[-1] > 0:
        losses = np.log(losses)
    return {
        id: float(old - new)
        for id, (old, new) in zip(list(scores)[1:], pairwise(losses), strict=True)
        if new < old
    }


def _milestone(reader: Reader, birth: Individual) -> Milestone:
    if not birth.parents:
        return Milestone(birth.id, birth.generation, [], None, birth.fitness)
    (parent,) = load(reader, birth.parents[:1])
    operators = [act.operator for act in _acts(reader, birth, parent, None) if act.mattered]
    return Milestone(birth.id, birth.generation, operators, parent.fitness, birth.fitness)


def origins(reader: Reader, ids: Sequence[int], ablate: Request | None = None) -> Rows[Origin]:
    """The origin of each of `ids`. Ablation needs the request that has the run's own code."""
    found = Rows[Origin]()
    with rescorer(reader, ablate) if ablate else nullcontext() as rescore:
        for individual in ids:
            reader.progress(len(found) / len(ids))
            found.append(origin(reader, individual, rescore, milestones=len(ids) == 1))
    return found


@contextmanager
def rescorer(reader: Reader, request: Request) -> Iterator[Rescorer]:
    experiment = continued(reader, request)
    if edited := changed_code(reader.record, experiment):
        raise EvodbError(f"ablation needs the run's own fitness, but {listing(edited)} changed")
    with experiment.problem.scorer() as score:

        def rescore(child: Individual, genomes: Array) -> Floats:
            # Each stage stands in the child's place, so a noisy fitness draws the same noise.
            tasks = (Task(child.generation, np.array([child.id]), row[None]) for row in genomes)
            return np.array([score(task)[0, FITNESS] for task in tasks])

        yield rescore
