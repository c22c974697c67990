"""Earlier evaluations, from a table or another run, in the terms of a new experiment."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evodb.arrays import Array, Flags, Ints, first_true
from evodb.config.experiment import Experiment
from evodb.errors import EvodbError, listing, require
from evodb.evaluation.returns import interpret
from evodb.events import FITNESS, Results, Status, has_score, is_failure
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.genomes.vectors import Bits
from evodb.randomness import breeding_stream
from evodb.settings import IN_PYTHON, MAX_POPULATION
from evodb.store.database import Database
from evodb.store.reader import Reader
from evodb.store.results import stored_results
from evodb.store.runs import has_run
from evodb.strategies.founders import Imported
from evodb.text import counted
from evodb.usercode.fingerprint import SEARCH_CODE
lazy from evodb.tables.evaluations import read_evaluations

_KEY = "evolution.reuse"
_OTHER_VALUE = "a gene that was dropped had another value"


@dataclass
class Translation:
    """Turns values by name, of `source` if they come from a run, into genomes of `genome`.

    `assumed` has the value that earlier evaluations had for a gene that is new, or the value at
    which a dropped gene is now fixed.
    """

    genome: Genome
    assumed: Mapping[str, Any]
    source: Genome | None = None
    misfits: Counter[str] = field(default_factory=Counter)  # by reason

    def __post_init__(self) -> None:
        self._rng = breeding_stream(0, 0)  # for inactive genes, on which no score depends
        self._names = set(self.genome.parameter_names)
        if self.source:  # a table's reader checks the names, since a column may have one
            known = self._names | set(self.source.parameter_names)
            for name in self.assumed:
                require(name in known, f"evolution.assume names {name!r}, which is no gene")

    def unexplained(self) -> list[str]:
        """Genes that only one side has, and without whose value no earlier score holds."""
        assert self.source
        old, new = self.source, self.genome
        added = [name for name in new.unconditional_names if name not in old.parameter_names]
        dropped = [name for name in old.varying_names if name not in self._names]
        return [name for name in added + dropped if name not in self.assumed]

    def held(self, rows: Sequence[Mapping[str, Any]]) -> list[Array | None]:
        """For each row of values, the genome for which its score holds, if there is one."""
        rows = [{**self.assumed, **values} for values in rows] if self.assumed else rows
        dropped = [name for name in self.assumed if name not in self._names]
        genomes: list[Array | None] = []
        for values, genome, fits in zip(rows, *self._all_at_once(rows), strict=True):
            if dropped and any(values[name] != self.assumed[name] for name in dropped):
                self.misfits[_OTHER_VALUE] += 1
                genomes.append(None)
            else:
                genomes.append(genome if fits else self._fitted(values))
        return genomes

    def _all_at_once(self, rows: Sequence[Mapping[str, Any]]) -> tuple[Array, Flags]:
        """Genomes, and which of them surely fit. `from_parameters` is slower, but it takes every
        genome and gives reasons, so it decides on the others."""
        genome = self.genome
        if rows and isinstance(genome, Mixed):
            return _mixed_genomes(genome, rows, genome.random(self._rng, len(rows)))
        if rows and not (genome.is_named or (isinstance(genome, Bits) and genome.numbers)):
            names = genome.parameter_names
            numbers = np.array([[_float(values.get(name)) for name in names] for values in rows])
            return numbers, genome.valid(numbers)
        return np.empty((len(rows), 0)), np.zeros(len(rows), bool)

    def completed(self, values: Mapping[str, Any]) -> Array | None:
        """A genome with these values, and random ones for new genes. It is to be scored."""
        drawn = self.genome.parameters(self.genome.random(self._rng, 1)[0])
        return self._fitted({**drawn, **self.assumed, **values})

    def _fitted(self, values: Mapping[str, Any]) -> Array | None:
        try:
            kept = {name: value for name, value in values.items() if name in self._names}
            return self.genome.from_parameters(kept, self._rng)
        except EvodbError as error:
            self.misfits[str(error)] += 1
            return None


def _float(value: Any) -> float:
    is_exact = isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)
    return float(value) if is_exact else np.nan


def _mixed_genomes(
    genome: Mixed, rows: Sequence[Mapping[str, Any]], genomes: Array
) -> tuple[Array, Flags]:
    """`genomes` with each row's values written over them, and whether those were all it needs."""
    fits, is_unset = np.ones(len(rows), bool), np.zeros(genomes.shape, bool)
    for name, gene in genome.genes.items():
        loci = genome.parameter_loci[name]
        for row, (values, old) in enumerate(zip(rows, genomes[:, loci], strict=True)):
            if name not in values:
                is_unset[row, loci] = not gene.is_pinned
                continue
            try:
                old[:] = gene.stored(values[name], old)
            except EvodbError:
                fits[row] = False
    return genomes, fits & ~(is_unset & genome.coding(genomes)).any(axis=1)


def imported(experiment: Experiment, database: Database, until: int | None) -> Imported | None:
    """What `evolution.reuse` names; of a run, only what was scored `until` a generation."""
    named, request = experiment.settings.evolution.reuse, experiment.request
    if named is None:
        return None
    given = request.objects.get(_KEY)
    require(given is not None or named != IN_PYTHON, "give `reuse` again: it was not yet stored")
    if given is None:
        path = request.path(_KEY, str(named))
        is_run = isinstance(named, int) or (not path.exists() and has_run(database, named))
        require(is_run or path.exists(), f"there is no run {named!r} to reuse, and no file {path}")
        given = Reader.of(database, named) if is_run else path
    assumed = experiment.settings.evolution.assume
    if isinstance(given, Reader):
        translation = Translation(experiment.genome, assumed, given.genome)
        found = _from_run(given, experiment, translation, until)
    else:
        translation = Translation(experiment.genome, assumed)
        found = _from_table(given, experiment, translation)
    return _announced(found, translation.misfits, may_be_empty=until is not None)


def _announced(found: Imported, misfits: Counter[str], may_be_empty: bool) -> Imported | None:
    count, left_out = len(found.genomes), misfits.total()
    example = f" ({misfits.most_common(1)[0][0]})" if misfits else ""
    require(count or may_be_empty, f"no earlier evaluation has a score and fits{example}")
    require(
        count <= MAX_POPULATION // 2,
        f"{count:,} earlier evaluations fit, but at most {MAX_POPULATION // 2:,} can be reused",
    )
    log = logging.getLogger("evodb")
    log.info("Reusing %s.", counted(count, "earlier evaluation"))
    if left_out == 1:
        log.warning("1 earlier evaluation does not fit, and is left out%s.", example)
    elif left_out:
        notice = "%s earlier evaluations do not fit, and are left out%s."
        log.warning(notice, f"{left_out:,}", example)
    return found if count else None


def _is_vouched_for(experiment: Experiment) -> bool:
    """By giving `assume`, even an empty one, the user says that the earlier scores hold."""
    return experiment.request.given("evolution.assume") is not None


def _from_table(source: Any, experiment: Experiment, translation: Translation) -> Imported:
    problem, genome = experiment.settings.problem, experiment.genome
    objectives = len(problem.directions)
    assumed = translation.assumed if _is_vouched_for(experiment) else None
    rows = read_evaluations(source, genome, objectives, problem.objectives, assumed)
    ids = np.arange(1, len(rows) + 1)
    results = interpret(ids, [score for _, score in rows], objectives, problem.objectives)
    if (row := first_true(is_failure(results.statuses))) is not None:
        raise EvodbError(f"earlier evaluation {row + 1}: {results.messages[row + 1]}")
    scored = ids[has_score(results.statuses)].tolist()
    if unknown := len(ids) - len(scored):
        translation.misfits["a violation or a constraint is not a finite number"] = unknown
    genomes = dict(zip(scored, translation.held([rows[id - 1][0] for id in scored]), strict=True))
    return _renumbered(genomes, results, genome, has_sources=False)


def _from_run(
    source: Reader, experiment: Experiment, translation: Translation, until: int | None
) -> Imported:
    name = source.record.name
    require(not source.rules().recipe, f"run {name!r} fitted a table, so it has nothing to reuse")
    if genes := translation.unexplained():
        raise EvodbError(
            f"only one of this run and run {name!r} has {listing(genes)}; give the value for which "
            "the earlier scores hold in `assume`"
        )
    if until is None:  # a fork has compared the code already
        _require_same_fitness(source, experiment)
    columns = [*range(FITNESS), *(FITNESS + k for k in _objective_order(source, experiment, until))]
    parts = [part[has_score(part.statuses)] for part in stored_results(source, until=until)]
    require(parts, f"run {name!r} has no score yet")
    results = Results.joined(parts)
    results.scores = results.scores[:, columns]
    is_same = source.genome.stored_form() == experiment.genome.stored_form()
    rows = source.genomes(results.ids)
    held = list(rows) if is_same else translation.held(list(map(source.genome.parameters, rows)))
    genomes = dict(zip(results.ids.tolist(), held, strict=True))
    return _renumbered(genomes, results, experiment.genome, has_sources=True)


def _require_same_fitness(source: Reader, experiment: Experiment) -> None:
    problems = (source.settings.problem, experiment.settings.problem)
    has_code = all(each.function or each.command for each in problems)
    if not has_code or _is_vouched_for(experiment):
        return
    record = source.record
    comparison = experiment.fingerprint.compare(record.fingerprint, record.heartbeat, killed=True)
    if edited := [label for label in comparison.changed if not label.startswith(SEARCH_CODE)]:
        raise EvodbError(
            f"run {record.name!r} was scored with other code or data ({listing(edited)}); use "
            "`start_from` to score its best again, or give `assume={}` if its scores still hold"
        )
    if doubts := [label for label in comparison.doubtful if not label.startswith(SEARCH_CODE)]:
        notice = "Reusing run %r, but cannot tell whether this changed: %s. If it did, use %s."
        logging.getLogger("evodb").warning(notice, record.name, listing(doubts), "`start_from`")


def _objective_order(source: Reader, experiment: Experiment, until: int | None) -> list[int]:
    """Where each of the new run's objectives is among the source's."""
    old, new = source.rules(until).ranking.settings.problem, experiment.settings.problem
    refusal = f"run {source.record.name!r} has other objectives, so its scores cannot be reused"
    if old.objectives and new.objectives:
        require(set(new.objectives) <= set(old.objectives), refusal)
        return list(map(old.objectives.index, new.objectives))
    require(len(old.directions) == len(new.directions), refusal)
    return list(range(len(new.directions)))


def _renumbered(
    genomes: Mapping[int, Array | None], results: Results, genome: Genome, has_sources: bool
) -> Imported:
    """Those that have a genome, with the ids 1, 2 and so on."""
    fitting = {id: row for id, row in genomes.items() if row is not None}
    old_ids: Ints = np.array(list(fitting), np.int64)
    new_id = {id: number for number, id in enumerate(fitting, 1)}
    kept = results[np.isin(results.ids, old_ids)]
    renumbered = Results(
        ids=np.arange(1, len(old_ids) + 1),
        statuses=np.full(len(old_ids), int(Status.IMPORTED)),
        scores=kept.scores,
        seconds=np.zeros(len(old_ids)),
        measurements=[(new_id[id], name, value) for id, name, value in kept.measurements],
        details=[each._replace(individual_id=new_id[each.individual_id]) for each in kept.details],
    )
    rows: Array = np.array(list(fitting.values()), genome.dtype).reshape(-1, genome.length)
    return Imported(rows, renumbered, old_ids if has_sources else None)
