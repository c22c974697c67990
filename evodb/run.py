"""A stored run, and every question that can be put to it. Nothing here writes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TextIO

from evodb.arrays import Array
from evodb.audit import export, fronts, lineage, migrations, mutations, pedigree
from evodb.audit.answers import Rows, as_json
from evodb.audit.assessment import Assessment, Scores
from evodb.audit.convergence import convergence
from evodb.audit.credit import Credit, operator_credit
from evodb.audit.differences import Difference, differences
from evodb.audit.individuals import Individual, load
from evodb.audit.lineage import Descent
from evodb.audit.luck import Estimate, expected_fitness
from evodb.audit.migrations import Migrant
from evodb.audit.models import Model
from evodb.audit.mutations import Mutation, Waker
from evodb.audit.trials import Trials
from evodb.audit.uncertainty import FittedConstant
from evodb.errors import EvodbError, require
from evodb.genomes.base import Genome
from evodb.gep.primitives import Primitive
from evodb.settings import Direction, File, Tree, split_named
from evodb.store import lookups, summaries
from evodb.store.connecting import located
from evodb.store.files import RunFiles
from evodb.store.reader import OnProgress, Reader
from evodb.store.runs import RunRecord, RunStatus
from evodb.tables.dataset import Columns
lazy from evodb.audit.blame import Blame, blame
lazy from evodb.audit.edges import Edge, edges
lazy from evodb.audit.importance import importance
lazy from evodb.audit.origin import Origin, origins
lazy from evodb.audit.shares import shares
lazy from evodb.audit.story import Story, story
lazy from evodb.config.changes import continued
lazy from evodb.config.keywords import request
lazy from evodb.recording import recompute as rescoring
lazy from evodb.recording.replay import Replayed, replay
lazy from evodb.report.page import write_report
lazy from evodb.report.summary import notebook_summary

Id = int | Literal["best"]


class Run:
    """A run as it stood when it was opened. Wherever an id is taken, "best" will do."""

    def __init__(self, reader: Reader) -> None:
        self.reader, record = reader, reader.record
        self.id, self.name, self.seed = record.id, record.name, record.seed
        self.status, self.reason = str(record.status), record.reason
        self.generations, self.individuals = record.generation, record.individuals
        self.best_id, self.best_fitness = record.best_id, record.best_fitness
        self.failures, self.seconds = record.failures, record.seconds
        self.created, self.forked_from = record.created, record.forked_from
        self.settings: Tree = record.settings
        self.db = reader.database.label  # as it was named, with no password
        self.location = reader.database.location  # the same from any folder

    def __repr__(self) -> str:
        best = f", best fitness {self.best_fitness:.6g}" if self.best_id else ""
        return f"<Run {self.name!r}: {self.status}, generation {self.generations}{best}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle says where the run is, and holds no password."""
        reader = self.reader
        return _unpickled, (self.location, reader.record, reader.primitives, reader.checkpoint)

    def __copy__(self) -> Run:
        return Run(self.reader)

    def __deepcopy__(self, memo: object) -> Run:
        return Run(self.reader)

    def refreshed(self) -> Run:
        """The same run as it stands now."""
        return Run(Reader.of(self.reader.database, self.id, self.reader.primitives))

    def release(self) -> None:
        """Let go of the database until the next question."""
        self.reader.database.release()

    def watch(self, progress: OnProgress) -> None:
        """Have `progress` told what share of a long question is done."""
        self.reader.progress = progress

    @property
    def encoding(self) -> Genome:
        """The `Bits`, `Reals`, `GEP` or the like that was evolved."""
        return self.reader.genome

    @property
    def directions(self) -> list[Direction]:
        return self.reader.settings.problem.directions

    @property
    def strategy(self) -> str:
        """The name of the search, which `auto` may have chosen."""
        return split_named(self.reader.settings.evolution.strategy)[0]

    def is_recorded(self, generation: int | None = None) -> bool:
        """Whether another optimiser chose the points, and `evodb.record` only kept them."""
        return self.reader.rules(generation).is_recorded

    def columns(self, generation: int | None = None) -> Columns | None:
        """How the table became inputs, if the run fitted one."""
        return self.reader.rules(generation).recipe

    def identify(self, individual: Id | str) -> int:
        """The id that an argument stands for, which the run must have."""
        if individual == "best":
            if self.best_id is None:
                raise EvodbError(f"run {self.name!r} has no scored generation yet")
            return self.best_id
        if not (text := str(individual)).isdecimal() or len(text) > 18:
            raise EvodbError(f"an individual is an id or `best`, not {individual!r}")
        # A run that has not finished may have an open generation.
        last = self.generations if self.status == RunStatus.FINISHED else self.generations + 1
        births = lookups.birth_rows(self.reader, [int(text)])
        born = {birth.id: birth for birth in births if birth.generation <= last}
        self.reader.require_individuals([int(text)], born)
        return int(text)

    def individual(self, individual: Id) -> Individual:
        return load(self.reader, [self.identify(individual)])[0]

    def files(self, individual: Id = "best") -> list[Path]:
        """What the attempts at an individual have left in their folders."""
        return RunFiles(self.reader.database, self.reader.record).of(self.identify(individual))

    @cached_property
    def best(self) -> Individual:
        """The best of the whole run: feasible if any was, with several objectives by the first,
        and for a formula under size pressure, after its penalties."""
        return self.individual("best")

    @property
    def front(self) -> Rows[Individual]:
        """The whole run's non-dominated solutions; for a table, formulas that beat all shorter."""
        return Rows(self._front)

    @cached_property
    def _front(self) -> Rows[Individual]:
        """It is slow to find, so it is kept, and callers get copies."""
        return fronts.front(self.reader)

    def front_at(self, generation: int) -> Rows[Individual]:
        return fronts.front(self.reader, generation)

    def hypervolume(self, reference: Sequence[float], generation: int | None = None) -> float:
        signs = self.reader.rules(generation).ranking.signs
        corner = fronts.reference_point(reference, len(signs))
        members = self._front if generation is None else self.front_at(generation)
        return fronts.hypervolume(members, corner, signs)

    def population(self, generation: int | None = None) -> Rows[Individual]:
        """A generation's members, with the scores that they had then; by default, the last."""
        generation = self.generations if generation is None else generation
        return load(self.reader, self.member_ids(generation), generation)

    def member_ids(self, generation: int | None = None) -> list[int]:
        generation = self.generations if generation is None else generation
        return list(self.reader.members(generation).tolist())

    def history(self) -> Rows[dict[str, Any]]:
        """This run's rows of the `generations` view."""
        return Rows(summaries.generation_rows(self.reader))

    def restarts(self) -> list[int]:
        """The generations in which new founders replaced the population."""
        return summaries.restarts(self.reader)

    @property
    def convergence(self) -> str:
        """Whether the search has converged, in a sentence."""
        return convergence(self.reader)

    @property
    def expected_fitness(self) -> Estimate | None:
        """Under `rescore`, what the best can be expected to score if it is tried again."""
        return expected_fitness(self.reader)

    def to_pandas(self) -> Any:
        """A row for each individual, with its score, parameters, constraints and measurements."""
        return Trials(self.reader).frame()

    def trials(self, top: int | None = None) -> Rows[dict[str, Any]]:
        """The same rows as dicts; or only the `top` best, and then with their formulas."""
        return Rows(self.stream_trials(top))

    def stream_trials(self, top: int | None = None) -> Iterator[dict[str, Any]]:
        require(
            top is None or (isinstance(top, int) and top > 0), "top is a whole number from 1 up"
        )
        trials = Trials(self.reader)
        return trials.rows() if top is None else iter(trials.with_formulas(list(trials.rows(top))))

    def importance(
        self,
        individual: Id | None = None,
        objective: int | str = 0,
        ablate: bool = False,
        **code: Any,
    ) -> dict[str, float]:
        """Each parameter's share of how an objective varied over the run.

        For an individual, each changed parameter's share of what it gained where it arose. That is
        an estimate, unless `ablate` scores the changes apart; see `origin`.
        """
        if individual is None:
            require(not ablate, "ablation is for the gain of one individual; name it")
            return importance(self.reader, objective)
        require(objective == 0, "an individual's gain is in the first objective")
        return shares(self.reader, self.identify(individual), request(code) if ablate else None)

    def lineage(self, individual: Id = "best") -> Rows[Descent]:
        """The main line of descent, oldest first, with unchanged phenotypes folded together."""
        return lineage.lineage(self.reader, self.identify(individual))

    def ancestors(self, individual: Id = "best") -> Rows[Individual]:
        """Every ancestor through any parent, oldest first, then the individual itself."""
        return Rows(self.stream_ancestors(individual))

    def stream_ancestors(self, individual: Id = "best") -> Iterator[Individual]:
        return lineage.ancestors(self.reader, self.identify(individual))

    def descendants(self, individual: Id) -> Rows[Individual]:
        return Rows(self.stream(self.descendant_ids(individual)))

    def descendant_ids(self, individual: Id) -> list[int]:
        return list(pedigree.descendants(self.reader, self.identify(individual)).tolist())

    def stream(self, ids: list[int]) -> Iterator[Individual]:
        """These individuals, read a batch at a time."""
        return lineage.loaded(self.reader, ids)

    def common_ancestor(self, *individuals: Id, generation: int | None = None) -> Individual | None:
        """The most recent common ancestor of some individuals, or else of a generation."""
        ids = list(map(self.identify, individuals)) or self.member_ids(generation)
        found = pedigree.common_ancestor(self.reader, ids)
        return self.individual(found) if found else None

    def founders(self, generation: int | None = None) -> Rows[pedigree.Founder]:
        return pedigree.founders(
            self.reader, self.generations if generation is None else generation
        )

    def migrations(self, individual: Id = "best") -> Rows[Migrant]:
        """Every move from one island to another, and whether it led to this individual."""
        return migrations.migrants(self.reader, self.identify(individual))

    def diff(self, first: Id, second: Id) -> Rows[Difference]:
        return differences(self.encoding, self.individual(first), self.individual(second))

    def origin(self, individual: Id = "best", ablate: bool = False, **code: Any) -> Origin:
        """Where an individual's phenotype arose. `ablate` rescores the genome after each
        operation, and needs the run's own code, if it has any: `score=` or `experiment=`."""
        return self.origins([individual], ablate, **code)[0]

    def origins(
        self, ids: Sequence[Id] | None = None, ablate: bool = False, **code: Any
    ) -> Rows[Origin]:
        """The origin of each new best under the latest fitness, or of each of `ids`."""
        if ids is None:
            found = summaries.champion_ids(self.reader, self.reader.scored_from())
        else:
            found = list(map(self.identify, ids))
        return origins(self.reader, found, request(code) if ablate else None)

    def blame(self, individual: Id = "best") -> Rows[Blame]:
        """For each locus: who wrote it, what carried it here, and when it woke."""
        return blame(self.reader, self.identify(individual))

    def edges(self, individual: Id = "best") -> Rows[Edge]:
        """For a permutation that is a tour: who joined each pair of neighbours."""
        return edges(self.reader, self.identify(individual))

    def mutations(self, expressed_in: Id | None = None, fate: str | None = None) -> Rows[Mutation]:
        """Each non-coding mutation's fate; or only those that count in one individual, or those
        whose fate is "expressed", "dormant" or "lost"."""
        return Rows(self.stream_mutations(expressed_in, fate), Mutation)

    def stream_mutations(
        self, expressed_in: Id | None = None, fate: str | None = None
    ) -> Iterator[Mutation]:
        if expressed_in is None:
            return mutations.mutations(self.reader, None, fate)
        woken = (each for each in self.blame(expressed_in) if each.effective and each.born_silent)
        places = {(each.written_id, each.written_locus) for each in woken}
        return mutations.mutations(self.reader, places, fate)

    def mutation(self, individual: Id, locus: int) -> Story:
        """The story of the non-coding mutation that an individual was born with at a locus."""
        return story(self.reader, self.identify(individual), int(locus))

    def mutation_fates(self) -> dict[str, int]:
        """How many non-coding mutations were expressed, are dormant, or were lost."""
        return mutations.fate_counts(self.reader)

    def wakings(self, limit: int = 20) -> tuple[list[Waker], list[Mutation]]:
        """The operators that woke mutations, and those mutations that woke in the fittest."""
        return mutations.wakings(self.reader, limit)

    def operators(self) -> Rows[Credit]:
        return operator_credit(self.reader)

    def export(
        self,
        format: str,
        to: TextIO | File,
        individual: Id | None = None,
        first_parent: bool = False,
    ) -> None:
        """Write to a stream or a file. "jsonl", "csv" and "alife" list everyone, or an individual
        and its ancestors. "dot" draws an individual's lineage and "tree" its expression."""
        if individual is None and format in export.DRAWINGS:
            individual = "best"
        id = 0 if individual is None else self.identify(individual)
        write = export.exporter(self.reader, format, id, first_parent)
        if isinstance(to, str | PathLike):
            with Path(to).open("w", encoding="utf-8", newline="") as stream:
                write(stream)
        else:
            write(to)

    def model(self, individual: Id = "best", experiment: File | None = None) -> Model:
        """If its formula calls primitives of your own, `experiment` may be the file of them."""
        if not experiment:
            return Model(self.reader, self.individual(individual))
        primitives = request({"experiment": experiment}).primitives()
        return Run(Reader(self.reader.database, self.reader.record, primitives)).model(individual)

    def predict(self, data: Any, individual: Id = "best", experiment: File | None = None) -> Array:
        """Apply a formula to a file, a DataFrame or a matrix."""
        return self.model(individual, experiment).predict(data)

    def predict_proba(
        self, data: Any, individual: Id = "best", experiment: File | None = None
    ) -> Array:
        """For each row, the probability of each class, in the order of `columns().labels`."""
        return self.model(individual, experiment).probabilities(data)

    def assessment(self, individual: Id = "best") -> Assessment:
        """The next four questions in one object, which reads the table only once."""
        found = self.best if individual == "best" else self.individual(individual)
        return Assessment(self.reader, found)

    def scores(self, individual: Id = "best") -> dict[str, Scores]:
        """How a formula does on the "train" rows and, if some were held out, the "test" rows."""
        return self.assessment(individual).scores()

    def estimates(self, individual: Id = "best") -> dict[str, Scores]:
        """The scores to expect on new rows, judged from the training rows alone: of the "formula",
        and of a linear model."""
        return self.assessment(individual).estimates()

    def constants(self, individual: Id = "best") -> Rows[FittedConstant]:
        """The constants of a formula for numbers that were fitted, with their standard errors."""
        return self.assessment(individual).constants()

    def worst_row(self, individual: Id = "best") -> tuple[float, float, int]:
        """The target of the training row that is missed most, its share of the error, and how many
        rows there are."""
        return self.assessment(individual).worst_row()

    def front_rows(self) -> Rows[fronts.FrontRow]:
        """For a table, `front` with each formula's size, and its error on new rows."""
        require(self.columns(), f"run {self.name!r} did not fit a table")
        return fronts.front_rows(self.reader, self._front)

    def replay(self, to: int | None = None, recompute: bool = False, **code: Any) -> Replayed:
        """Rebuild the run, as it now stands, from its events. Raises `DamageError` at the first
        that disagrees. `recompute` also scores everyone again, and needs the run's own code."""
        database = self.reader.database
        with database.snapshot():  # a live run must stand still
            reader = Reader.of(database, self.id)
            reader.progress = self.reader.progress
            if not recompute:
                return replay(reader, to)
            with continued(reader, request(code)).problem.scorer() as score:
                return rescoring.recompute(reader, to, score)

    def report(self, path: File = "report.html") -> Path:
        """Write one HTML page that works offline. Only an earlier report is ever replaced."""
        return write_report(self.reader, path)

    def _repr_html_(self) -> str:
        return notebook_summary(self.reader)

    def summary(self, with_best: bool = True) -> dict[str, Any]:
        """What `--json` prints for a run."""
        summary: dict[str, Any] = {
            "run": self.name,
            "id": self.id,
            "status": self.status,
            "reason": self.reason,
            "seed": self.seed,
            "strategy": self.strategy,
            "generations": self.generations,
            "individuals": self.individuals,
            "failures": self.failures,
            "seconds": self.seconds,
            "best": self.best if self.best_id and with_best else None,
        }
        if with_best:
            summary |= {"restarts": len(self.restarts()), "convergence": self.convergence}
        if summary["best"] and (expected := self.expected_fitness):
            summary["expected_fitness"] = expected._asdict()
        if summary["best"] and self.columns():
            summary |= self.assessment().as_json()
        return dict(as_json(summary))


def _unpickled(
    location: str, record: RunRecord, primitives: Sequence[Primitive], checkpoint: bytes | None
) -> Run:
    reader = Reader(located(location, "read"), record, primitives)
    reader.checkpoint = checkpoint
    return Run(reader)
