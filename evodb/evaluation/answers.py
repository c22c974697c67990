"""What a recorded function returns, kept so that its caller can be given the same again.

A finite float is its own score. Anything else is also kept as JSON that tells a tuple from a list.
"""

import inspect
import json
import math
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evodb.evaluation.function import FunctionFitness
from evodb.evaluation.returns import Answered, batch_rows, snapshot
from evodb.events import Task


class Raised(NamedTuple):
    id: int  # of the individual, or of the first in a batch
    error: Exception


class RecordedFitness(FunctionFitness):
    # Of the calls in this process that failed, the earliest; a plain loop would have ended there.
    raised: Raised | None = None

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        if "rng" in self._extras:
            signature = inspect.signature(self.function, annotation_format=Format.STRING)
            rng = signature.parameters["rng"]
            if rng.default is not rng.empty:  # the unwrapped script would have used that
                self._extras.remove("rng")

    def calls(self, task: Task) -> tuple[Callable[[Any], Any], Iterable[Any]]:
        call, arguments = super().calls(task)
        given: Any = task.given if self.batch and task.given is not None else []
        if len(given) and all(isinstance(each, np.ndarray) for each in given):
            rows = np.stack(list(given))  # of the caller's type: `~` differs for bool and int
            arguments = [(rows, each[1]) if self._extras else rows for each in arguments]
        ids = task.ids[:1] if self.batch else task.ids
        return partial(self._answer, call, len(task)), zip(ids.tolist(), arguments, strict=True)

    def _answer(self, call: Callable[[Any], Any], count: int, asked: tuple[int, Any]) -> Any:
        individual, argument = asked
        try:
            returned = call(argument)
        except Exception as error:
            if not self.raised or individual <= self.raised.id:
                self.raised = Raised(individual, error)
            raise
        if self.batch and (rows := batch_rows(returned, count)) is not None:
            return list(map(_kept, rows))
        return returned if self.batch else _kept(returned)


def _kept(returned: Any) -> Any:
    if isinstance(returned, float) and math.isfinite(returned):
        return returned
    return Answered(snapshot(returned), json.dumps(_tagged(returned)))


def _tagged(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiub":
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: np.asarray(value).tolist(), "dtype": value.dtype.str}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {"dict": [[_tagged(key), _tagged(each)] for key, each in value.items()]}
    if isinstance(value, list | tuple):
        items = list(map(_tagged, value))
        return items if isinstance(value, list) else {"tuple": items}
    with suppress(Exception):  # a tensor, say; converting runs its own code
        return float(value)
    return str(value)


def answer_from(text: str) -> Any:
    return json.loads(text, object_hook=_untagged)


def _untagged(tagged: dict[str, Any]) -> Any:
    if "dtype" in tagged:
        array = np.array(tagged.get("array", tagged.get("scalar")), tagged["dtype"])
        return array if "array" in tagged else array[()]
    return dict(tagged["dict"]) if "dict" in tagged else tuple(tagged["tuple"])
