"""A user's Python function as the fitness."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evodb.evaluation.folders import attempt_folder
from evodb.events import Task
from evodb.genomes.base import Genome
from evodb.randomness import scoring_stream


class FunctionFitness:
    """Calls `function` on each phenotype, or with `batch` on all of them at once."""

    def __init__(
        self,
        function: Callable[..., Any],
        genome: Genome,
        objectives: int,
        batch: bool,
        seed: int,
        names: Sequence[str] = (),
        attempts_folder: Path = Path("attempts"),
    ) -> None:
        self.function = function
        self.genome = genome
        self.objectives, self.names = objectives, names
        self.batch = batch
        self.seed = seed
        self.attempts_folder = attempts_folder.absolute()
        self._extras = extras_wanted(function)

    def calls(self, task: Task) -> tuple[Callable[[Any], Any], Iterable[Any]]:
        """A function of one argument, and its argument for each individual or for the batch."""
        as_given = task.given is not None and not self.batch
        phenotypes: Any = task.given if as_given else self.genome.decode(task.genomes)
        if not self._extras:
            return self.function, [phenotypes] if self.batch else phenotypes
        individuals = list(zip(task.ids.tolist(), task.generations, strict=True))
        if self.batch:
            return self._call_with_extras, [(phenotypes, individuals)]
        pairs = zip(phenotypes, individuals, strict=True)
        return self._call_with_extras, ((phenotype, [each]) for phenotype, each in pairs)

    def _call_with_extras(self, arguments: tuple[Any, list[tuple[int, int]]]) -> Any:
        phenotype, individuals = arguments
        with ExitStack() as folders:
            extras = {
                name: [self._extra(name, *each, folders) for each in individuals]
                for name in self._extras
            }
            if not self.batch:
                extras = {name: values[0] for name, values in extras.items()}
            return self.function(phenotype, **extras)

    def _extra(self, name: str, individual: int, generation: int, folders: ExitStack) -> Any:
        if name == "rng":
            return scoring_stream(self.seed, generation, individual)
        if name == "id":
            return individual
        return folders.enter_context(attempt_folder(self.attempts_folder, individual, generation))


def extras_wanted(function: Callable[..., Any]) -> list[str]:
    """Which of `rng`, `id` and `folder` a function asks for.

    A parameter `id` or `folder` that has a default is the function's own.
    """
    try:
        # As text, since an annotation may name what only a type checker imports.
        signature = inspect.signature(function, annotation_format=Format.STRING)
        parameters = list(signature.parameters.values())
    except TypeError, ValueError:  # some built-in functions have no signature
        return []
    required = [each.name for each in parameters[1:] if each.default is each.empty]
    wanted = [name for name in ("id", "folder") if name in required]
    return wanted + [each.name for each in parameters if each.name == "rng"]
