"""An experiment: complete, checked settings, with the code and the data that they name."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from evodb.arrays import Array, Floats
from evodb.config import defaults
from evodb.config.request import Request
from evodb.encodings import genome_table, parse_genome
from evodb.errors import EvodbError
from evodb.evaluation.cache import Cached
from evodb.evaluation.children import refuse_reimport
from evodb.evaluation.command import CommandFitness
from evodb.evaluation.executors import Executor, make_executor
from evodb.evaluation.function import FunctionFitness
from evodb.events import FITNESS, Results, Task
from evodb.gep.chromosome import GEP
from evodb.gep.encoding import encode
from evodb.gep.primitives import Primitive
from evodb.operators.base import Variation
from evodb.operators.catalogue import parse_operators
from evodb.operators.custom import Repair
from evodb.operators.ranking import Ranking
from evodb.operators.selection import SELECTIONS, ByScore
from evodb.problems.table.data import Table, load_table, parse_metric
from evodb.problems.table.executor import TableExecutor
from evodb.problems.table.metrics import OwnMetric
from evodb.problems.table.scoring import TableScorer
from evodb.problems.table.tuning import TuneConstants
from evodb.randomness import breeding_stream
from evodb.settings import Tree, overridden, parse_named, parse_settings, plain
from evodb.usercode.fingerprint import Fingerprint

MAX_LOCI = 100_000_000  # in one population
MAX_OPERATORS = 100


class Experiment:
    """`tree` holds the settings, and `request` the code. Without `table`, the data is read."""

    def __init__(self, tree: Tree, request: Request, table: Table | None = None) -> None:
        refuse_reimport()
        self.request, self.table = request, table
        # `--set operators.x=…` changes one rate, so it applies once the defaults are known.
        rates = {
            key: rate for key, rate in request.overrides.items() if key.startswith("operators.")
        }
        others = {key: value for key, value in request.overrides.items() if key not in rates}
        tree = overridden(tree, others | request.located())
        problem = parse_settings(tree).problem
        if sum(each is not None for each in (problem.data, problem.function, problem.command)) > 1:
            raise EvodbError("a problem has one of data, function and command, not several")
        if problem.data is not None:
            tree = self._with_table(tree)
        elif not problem.direction:
            raise EvodbError('direction is missing: "minimize" or "maximize"')
        own = request.code("problem.primitives") if problem.primitives else ()
        if not all(isinstance(each, Primitive) for each in own):
            raise EvodbError("each of problem.primitives must name an evodb.Primitive")
        self.genome = parse_genome(tree.get("genome", {}), own)
        if tree.get("operators") is None:
            tree["operators"] = defaults.operators(self.genome, request.tuned)
        tree = defaults.filled(tree, defaults.for_search(parse_settings(tree), request.tuned))
        self.settings = parse_settings(
            overridden(tree, rates | {"genome": genome_table(self.genome)})
        )
        self.selection = parse_named(
            self.settings.evolution.selection, SELECTIONS, "evolution.selection"
        )
        self._check()
        self._load_code()
        self.seeds = self._seeds()
        perfection = self.metric.perfection(self.table.train.target) if self.table else ()
        self.ranking = Ranking(self.settings, *perfection)
        self.fingerprint = self._fingerprint()

    def _with_table(self, tree: Tree) -> Tree:
        self.table = self.table or load_table(parse_settings(tree).problem, self.request)
        train = self.table.train
        tree = defaults.for_table(tree, train, self.request.tuned)
        if tree["genome"]["kind"] != "gep":
            raise EvodbError('a table is fitted by genome.kind = "gep"')
        self.metric = metric = parse_metric(tree["problem"]["fitness"], self.request)
        if metric.classes and not train.columns.labels:
            raise EvodbError(f"the fitness {metric.name} needs problem.classify = true")
        metric.check(train.target)
        direction = metric.metric.direction if isinstance(metric, OwnMetric) else metric.direction
        facts = {"problem.direction": direction, "problem.classify": bool(train.columns.labels)}
        return overridden(tree, facts | {"genome.terminals": train.columns.names})

    def _check(self) -> None:
        problem, evolution, genome = self.settings.problem, self.settings.evolution, self.genome
        several, size = len(problem.directions) > 1, evolution.population
        penalised = evolution.size_pressure or evolution.pole_penalty or evolution.early_pressure
        generational = evolution.survivors == "generational"
        faults = {
            f"a population has at most {MAX_LOCI:,} loci in all": (
                max(size, evolution.children or 0) * genome.length > MAX_LOCI
            ),
            f"there are at most {MAX_OPERATORS} operators": (
                len(self.settings.operators or ()) > MAX_OPERATORS
            ),
            "evolution.elites must be fewer than the population": evolution.elites >= size,
            "evolution.children is for steady_state and plus": generational and evolution.children,
            "evolution.children and elites together exceed the population": (
                evolution.survivors == "steady_state"
                and (evolution.children or 2) + evolution.elites > size
            ),
            "evolution.elite_interval is for generational runs that do not rescore": (
                evolution.elite_interval > 1 and (evolution.rescore or not generational)
            ),
            "a deterministic fitness needs no evolution.rescore": (
                evolution.rescore and (problem.deterministic or self.table)
            ),
            "several objectives need selection by tournament or by rank": (
                several and isinstance(self.selection, ByScore)
            ),
            "scaling, and the pressures and penalties on formulas, are for a table": (
                not self.table and (problem.scaling or penalised)
            ),
            "genome.terminals is missing": isinstance(genome, GEP) and not genome.terminals,
            "evolution.start has more genomes than the population": len(evolution.start) > size,
            "a table is scored in this process; use workers, not dask": (
                self.table and self.request.given("evaluation.dask")
            ),
        }
        for message in (message for message, found in faults.items() if found):
            raise EvodbError(message)

    def _load_code(self) -> None:
        settings, request = self.settings, self.request
        problem, table = settings.problem, dict(settings.operators or {})
        if problem.tune_constants:
            table.setdefault("tune_constants", defaults.TUNING_RATE)
        names = [
            name for name, entry in table.items() if isinstance(entry, dict) and "use" in entry
        ]
        own = {name: request.code(f"operators.{name}.use") for name in names}
        own = {name: each() if isinstance(each, type) else each for name, each in own.items()}
        self.operators: dict[str, Variation] = parse_operators(table, self.genome, own)
        if "tune_constants" in table and not self.table:
            raise EvodbError("tune_constants is for a table")
        self.search_code: dict[str, Any] = own
        if problem.repair:
            self.search_code["repair"] = repair = request.function("problem.repair")
            self.operators["repair"] = Repair(1.0, repair, problem.batch)
        self.function = request.function("problem.function") if problem.function else None
        self.command: list[str] = request.require("problem.command") if problem.command else []
        hooks = ("stop.stop_when", "stop.callback")
        self.stop_when, self.callback = (
            request.function(key) if request.given(key) else None for key in hooks
        )

    def _seeds(self) -> Array:
        genome, seeds = self.genome, []
        for number, given in enumerate(self.settings.evolution.start, 1):
            try:
                if isinstance(genome, GEP) and isinstance(given, str):
                    rng = breeding_stream(self.settings.seed, 0, -number % 2**32)
                    seeds.append(encode(given, genome, rng, self.settings.problem.scaling))
                else:
                    seeds.append(genome.parse(given))
            except EvodbError as error:
                raise EvodbError(f"starting solution {number} does not fit: {error}") from None
        return np.array(seeds, genome.dtype).reshape(-1, genome.length)

    def _fingerprint(self) -> Fingerprint:
        problem = self.settings.problem
        code = [self.function] if self.function else []
        if self.table and isinstance(self.metric, OwnMetric):
            code.append(self.metric.metric.function)
        if isinstance(self.genome, GEP) and problem.primitives:
            code += [each.function for each in self.genome.functions if not isinstance(each, str)]
        return Fingerprint(
            fitness=code,
            search=self.search_code,
            depends_on=problem.depends_on,
            command=self.command,
            folder=self.request.base("problem.command"),
            table=self.table.digest() if self.table else None,
        )

    @property
    def tree(self) -> Tree:
        """The settings as a run stores them. Where to send code is not among them."""
        return overridden(plain(self.settings), {"evaluation.dask": None})

    @property
    def mode(self) -> Literal["create", "write"]:
        """How to open the database, which must exist if the run starts from another."""
        return "create" if self.settings.evolution.start_from is None else "write"

    @property
    def external(self) -> bool:
        """Whether scores come through `tell`."""
        return not (self.table or self.function or self.command)

    def executor(self, attempts_folder: Path) -> tuple[Executor | None, int]:
        """What scores individuals, and the width of its score matrices."""
        settings, genome, objectives = self.settings, self.genome, len(self.ranking.signs)
        width, evaluation = FITNESS + objectives, settings.evaluation
        executor: Executor
        if self.external:
            return None, width
        if self.table:
            assert isinstance(genome, GEP)
            train = self.table.train
            table = TableScorer(train.inputs, train.target, genome, self.metric, settings)
            if isinstance(tuning := self.operators.get("tune_constants"), TuneConstants):
                tuning.bind(table)
            executor, width = TableExecutor(table), table.width
        else:
            problem: FunctionFitness | CommandFitness
            if self.function:
                batch = settings.problem.batch
                problem = FunctionFitness(self.function, genome, objectives, batch, settings.seed)
            else:
                folders = self.request.base("problem.command"), attempts_folder
                problem = CommandFitness(self.command, *folders, genome, objectives, settings.seed)
            dask = self.request.objects.get(
                "evaluation.dask", self.request.given("evaluation.dask")
            )
            executor = make_executor(problem, evaluation.workers, evaluation.timeout, dask)
        if self.table or settings.problem.deterministic:
            size = max(settings.evolution.population, settings.evolution.children or 0)
            executor = Cached(executor, genome, width, size)
        return executor, width

    @contextmanager
    def scorer(self) -> Iterator[Callable[[Task], Floats]]:
        """A function from a task to its scores, for scoring that is not recorded."""
        with TemporaryDirectory() as folder:
            executor, width = self.executor(Path(folder))
            if executor is None:
                raise EvodbError("this run's scores came through `tell`, and cannot be recomputed")

            def score(task: Task) -> Floats:
                scores = np.empty((len(task), width))

                def report(results: Results) -> None:
                    scores[task.ids.searchsorted(results.ids)] = results.scores

                if len(task):
                    executor.score(task, report)
                return scores

            with closing(executor):
                yield score
