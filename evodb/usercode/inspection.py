"""A walk that looks beyond pickles, and says what it cannot be sure of."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

from evodb.usercode import hidden, objects, transient
from evodb.usercode.bytecode import Step
from evodb.usercode.objects import ATOMS, INCIDENTAL_NAMES, RANDOM_GENERATORS, digest, sort_key
from evodb.usercode.reach import Walk
from evodb.usercode.sources import steps_without_layout

_COMPUTES_NAMES = {
    *(Step("LOAD_GLOBAL", name) for name in ("eval", "exec", "globals", "__import__")),
    *(Step(operation, "import_module") for operation in ("LOAD_GLOBAL", "LOAD_ATTR")),
}
_LONGEST_RECORD = 50  # items; a longer list is data, and is not searched for transient values


@dataclass(frozen=True)
class Reading:
    """What is known of one function, class or value."""

    steady: str  # a digest of what an untouched script gives every time
    exact: str  # a digest of that and the rest: transient values, and the order of dicts
    transient: bool = False  # whether it holds a value that may differ in every process
    opaque: tuple[str, ...] = ()  # what it holds that cannot be seen into

    @property
    def digests(self) -> list[str]:
        return [self.steady, self.exact]

    @property
    def is_certain(self) -> bool:
        return self.steady == self.exact and not self.opaque


ABSENT = Reading("", "")  # of a label that the code does not reach


class Inspection(Walk):
    """It sets aside what an untouched script may give otherwise, and notes what is opaque."""

    def __init__(self, root: Any) -> None:
        self.unsteady: dict[str, list[Any]] = defaultdict(list)  # for the exact digest, by label
        self.transient: set[str] = set()  # labels
        self.opaque: dict[str, set[str]] = defaultdict(set)
        self.attributes: dict[int, Any] = {}  # dicts whose order has no meaning, by id
        super().__init__(root)

    def readings(self) -> dict[str, Reading]:
        readings = {}
        for label, steady in self.digests().items():
            exact = digest([steady, self.unsteady[label]]) if label in self.unsteady else steady
            is_assigned = label in self.assigned
            readings[label] = Reading(
                steady="assigned" if is_assigned else steady,
                exact=exact,
                transient=is_assigned or label in self.transient,
                opaque=tuple(sorted(self.opaque[label])),
            )
        return readings

    def _set_aside(self, value: Any) -> str:
        """Keep a transient value for the exact digest alone. Returns what stands for it."""
        self.transient.add(self.label)
        self.unsteady[self.label].append(value)
        return transient.MASK

    def _text(self, plain: Any) -> str:
        if transient.is_timing(self.label, plain):
            return self._set_aside(plain)
        if type(plain) in ATOMS:
            return super()._text(self._masked(plain))
        if len(plain) <= _LONGEST_RECORD:
            return super()._text(type(plain)(map(self._masked, plain)))
        return super()._text(plain)

    def _masked(self, atom: Any) -> Any:
        if transient.is_start_time(atom):
            return transient.MASK
        if transient.is_transient_number(atom):
            return self._set_aside(atom)
        if type(atom) is str:
            # The code's own folder may look temporary, but it is cut from the text anyway.
            start = self.folder if atom.startswith(self.folder) else ""
            if (masked := transient.masked_text(atom, start)) != atom:
                if not transient.is_in_empty_scratch(atom):
                    self._set_aside(atom.removeprefix(start))
                return masked
        return atom

    def _dict(self, mapping: Any) -> list[Any]:
        order = [sort_key(key) for key in mapping if key not in INCIDENTAL_NAMES]
        if len(order) > 1 and id(mapping) not in self.attributes:
            self.unsteady[self.label].append(digest(order))
        keys, values, default_factory = super()._dict(mapping)
        for index, key in enumerate(keys):
            if type(key) is str and transient.is_scikit_learn_timing(key, values[index]):
                values[index] = None
            elif type(key) is str and transient.is_timing(key, values[index]):
                values[index] = self._set_aside(values[index])
        return [keys, values, default_factory]

    def _object(self, value: Any) -> list[Any]:
        if transient.is_start_time(value):
            return [transient.MASK]
        if transient.is_transient_object(value):
            return [self._set_aside(repr(value))]
        if state := transient.generator_state(value):
            self._set_aside(state)
        elif issubclass(type(value), RANDOM_GENERATORS):
            self.unsteady[self.label].append("a generator without a state of its own")
        elif type(value) is BuiltinFunctionType:  # as `math.sqrt` is not `cmath.sqrt`
            self.unsteady[self.label].append(value.__module__)
        parts = hidden.better_parts(value) or objects.parts(value) + hidden.more_parts(value)
        self.attributes |= {id(part): part for part in parts if type(part) is dict}
        return parts

    def _unpicklable(self, value: Any) -> list[Any]:
        parts = super()._unpicklable(value)
        with suppress(Exception):
            if hidden.needs_no_parts(value):
                return parts
            parts += hidden.users_callables(value)
        self.opaque[self.label].add(type(value).__name__)
        return parts

    def _library_function(self, function: FunctionType) -> list[Any]:
        return super()._library_function(function) + hidden.enclosed_parts(function)

    def _steps(self, code: CodeType) -> list[Step]:
        body = steps_without_layout(code)
        self.opaque[self.label].update(step.argument for step in _COMPUTES_NAMES if step in body)
        return body
