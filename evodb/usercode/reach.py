"""Follow what a Python object reaches, and digest each function, class and value under a label.

Runs store these digests, so the bytes that make an essential digest are a stored format. Whatever
is to be seen in addition goes under a label of its own, or into the detailed digest.
"""

import importlib
import importlib.util
import warnings
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import BuiltinFunctionType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from xxhash import xxh3_128

from evodb.usercode import objects, transient
from evodb.usercode.bytecode import Step, steps
from evodb.usercode.digests import Digests, digest
from evodb.usercode.loading import is_users_class, is_users_file, is_users_module
from evodb.usercode.objects import ATOMS, INCIDENTAL_NAMES, sort_key, text
from evodb.usercode.sources import without_layout

ASSIGNED = "assigned"  # the essential digest of a variable that the code itself assigns
_COMPUTED_NAMES = {"eval", "exec", "globals", "__import__", "import_module"}
_LONGEST_RECORD = 50  # items; a longer list is data, and is not searched for transient values


def digests_of(root: Any) -> dict[str, Digests]:
    with warnings.catch_warnings(action="ignore"):  # some objects warn when they are pickled
        return _Walk(root).digests()


@dataclass(frozen=True)
class _Piece:
    """Something that is digested under a label."""

    label: str
    value: Any
    folder: str  # of its code; cut from text, so that a path made from __file__ survives a move
    holder: str  # the label of the object among whose contents it was found, if any


@dataclass(frozen=True)
class _Definition:
    """The body of a function or class, as opposed to a reference to it."""

    of: Any


@dataclass(frozen=True)
class _Varying:
    """An atom that stands as `steady` in all but the exact digest."""

    steady: Any
    exact: Any


class _Reading:
    """The digests of one piece, while it is being read."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.essential, self.detailed, self.exact = xxh3_128(), xxh3_128(), xxh3_128()
        self.transient = self.irregular = False
        self.opaque: set[str] = set()
        self.seen: dict[int, tuple[int, Any]] = {}  # keeps the objects, so that no id is reused
        self.unordered: set[int] = set()  # the ids of dicts of attributes

    def write(self, data: bytes) -> None:
        self.essential.update(data)
        self.detailed.update(data)
        self.exact.update(data)

    def write_atom(self, steady: Any, exact: Any) -> None:
        data = self._encoded(steady)
        self.essential.update(data)
        self.detailed.update(data)
        self.exact.update(data if exact is steady else self._encoded(exact))

    def write_detail(self, plain: Any) -> None:
        data = self._encoded(plain)
        self.detailed.update(data)
        self.exact.update(data)

    def _encoded(self, plain: Any) -> bytes:
        written = text(plain)
        return (written.replace(self.folder, "") if self.folder else written).encode() + b";"

    def masked(self, plain: Any) -> Any:
        """An atom or a list of atoms, without what belongs to this process."""
        if type(plain) in ATOMS:
            steady = self._masked_atom(plain)
        elif len(plain) <= _LONGEST_RECORD:
            steady = type(plain)(map(self._masked_atom, plain))
        else:
            return plain
        if steady is plain or steady == plain:
            return plain
        self.transient = self.irregular = True
        return steady

    def _masked_atom(self, atom: Any) -> Any:
        steady = transient.masked(atom)
        if type(atom) is str and self.folder and atom.startswith(self.folder):
            # The code's own folder may look temporary, but it is cut from the text anyway.
            return self.folder + steady[len(transient.masked(self.folder)) :]
        return steady


class _Walk:
    """It uses no recursion, so depth is no limit."""

    def __init__(self, root: Any) -> None:
        self.waiting: deque[_Piece] = deque()
        self.held: deque[_Piece] = deque()  # contents, which are read after all else
        self.references: dict[Any, tuple[list[Any], Any]] = {}
        self.counts: Counter[str] = Counter()
        self.assigned: set[str] = set()
        self.piece, self.reading = _Piece("", root, "", ""), _Reading("")
        self.root_name = None
        with suppress(Exception):
            self.root_name = (root.func if isinstance(root, partial) else root).__name__
        if type(root) is FunctionType and is_users_file(root.__code__.co_filename):
            self._refer_to_function(root)
        else:
            self._refer(None, f"object {type(root).__name__}", root)

    def digests(self) -> dict[str, Digests]:
        readings = defaultdict(list)
        while self.waiting or self.held:
            self.piece = (self.waiting or self.held).popleft()
            readings[self.piece.label].append(self._read())
        found = {label: _combined(each) for label, each in readings.items()}
        for label in self.assigned & found.keys():
            found[label] = replace(found[label], essential=ASSIGNED)
        return found

    def _refer(self, key: Any, label: str, value: Any) -> list[Any]:
        """Have `value` digested once, under a label of its own. Returns what stands for it."""
        if key not in self.references:
            label = self._placed(label)
            self.counts[label] += 1
            self.references[key] = [label, self.counts[label]], value
            self.waiting.append(_Piece(label, value, self.reading.folder, self.piece.holder))
        reference, _ = self.references[key]
        return list(reference)

    def _placed(self, label: str) -> str:
        return f"{label} in {self.piece.holder}" if self.piece.holder else label

    def _hold(self, value: Any, contents: list[Any]) -> None:
        """Have the contents of `value` digested once, apart from its parts."""
        key = "contents", id(value)
        if contents and key not in self.references:
            self.references[key] = [], value
            holder = self.piece.holder or self.piece.label
            self.held.append(_Piece(f"contents of {holder}", contents, self.reading.folder, holder))

    def _read(self) -> _Reading:
        reading = self.reading = _Reading(self.piece.folder)
        stack = [self.piece.value]
        while stack:
            value = stack.pop()
            kind = type(value)
            if kind is bytes:
                reading.write(b"%d:%b" % (len(value), value))
            elif kind in ATOMS or (kind in (list, tuple) and ATOMS.issuperset(map(type, value))):
                reading.write_atom(reading.masked(value), value)
            elif kind is _Varying:
                reading.write_atom(value.steady, value.exact)
            elif id(value) in reading.seen:
                number, _ = reading.seen[id(value)]
                reading.write(b"@%d" % number)
            else:
                reading.seen[id(value)] = len(reading.seen), value
                try:
                    parts = self._parts(value)
                except Exception:
                    parts = self._unpicklable(value)
                reading.write(f"{kind.__name__}({len(parts)}".encode())
                stack += reversed(parts)
        reading.seen.clear()
        return reading

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if issubclass(kind, set | frozenset):
            return sorted(value, key=sort_key)
        if kind in (dict, defaultdict, MappingProxyType):
            return self._dict(value)
        if kind is _Definition:
            is_function = type(value.of) is FunctionType
            return self._function(value.of) if is_function else self._class(value.of)
        if kind is FunctionType:
            return self._refer_to_function(value)
        if issubclass(kind, type):
            if is_users_class(value):
                return self._refer(id(value), f"class {value.__name__}", _Definition(value))
            return [value.__module__.partition(".")[0], value.__qualname__]
        if issubclass(kind, ModuleType):
            if is_users_module(value):
                return [self._global(vars(value), name) for name in sorted(vars(value))]
            return [value.__name__]
        return self._object(value)

    def _dict(self, mapping: Any) -> list[Any]:
        keys = [key for key in mapping if key not in INCIDENTAL_NAMES]
        ranks = sorted(range(len(keys)), key=lambda index: sort_key(keys[index]))
        if len(keys) > 1 and id(mapping) not in self.reading.unordered:
            # Order is only a detail, since a dict that is made from a set has any order.
            self.reading.write_detail(ranks)
        keys = [keys[index] for index in ranks]
        values = [transient.marked(key, mapping[key]) for key in keys]
        return [keys, values, getattr(mapping, "default_factory", None)]

    def _object(self, value: Any) -> list[Any]:
        reading = self.reading
        if transient.is_transient(value):
            reading.transient = reading.irregular = True
            return [_Varying(transient.MASK, repr(value))]
        if (parts := objects.steady_parts(value)) is not None:
            reading.irregular = True
            return parts
        parts = objects.parts(value)
        reading.unordered.update(id(part) for part in parts if type(part) is dict)
        with suppress(Exception):
            self._hold(value, objects.contents(value))
        if issubclass(type(value), transient.RANDOM_GENERATORS):
            reading.transient = True
            reading.exact.update(transient.generator_state(value))
        elif type(value) is BuiltinFunctionType:
            reading.write_detail(value.__module__)
        elif type(value).__module__.startswith("numba."):
            reading.write_detail(sorted(map(repr, getattr(value, "targetoptions", {}).items())))
        return parts

    def _unpicklable(self, value: Any) -> list[Any]:
        kind = type(value)
        contents, complete = objects.contents_of_unpicklable(value)
        self._hold(value, contents)
        with suppress(Exception):
            if is_users_class(kind):
                return [kind, vars(value)]
        if not complete:
            self.reading.opaque.add(kind.__name__)
        return [kind, False]

    def _class(self, kind: type) -> list[Any]:
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith("__") or hasattr(member, "__get__")
        }
        self.reading.unordered.add(id(members))
        return [kind.__bases__, members]

    def _refer_to_function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        if is_users_file(code.co_filename):
            name = code.co_qualname.rpartition("<locals>.")[2]
            role = "method" if "." in name else "function" if name == self.root_name else "helper"
            return self._refer(id(function), f"{role} {name}", _Definition(function))
        self._hold(function, objects.closure_contents(function))
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        wrapped = vars(function).get("__wrapped__")
        return [package, code.co_qualname, wrapped, objects.closure_parts(function)]

    def _function(self, function: FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        self.reading.folder = str(scope.get("__file__", "")).rpartition("/")[0]
        self.reading.unordered.update((id(function.__kwdefaults__), id(vars(function))))
        loaded = steps(code)
        parts: list[Any] = [
            _Varying(_code_digest(steps(without_layout(code))), _code_digest(loaded)),
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
        ]
        for name, value in objects.closure(function).items():
            parts.append(self._refer_to_value((id(function), name), name, value))
        for index, (operation, name) in enumerate(loaded):
            is_nonlocal = operation == "STORE_DEREF" and name in code.co_freevars
            if operation == "STORE_GLOBAL" or is_nonlocal:
                self.assigned.add(self._placed(f"value {name}"))
            elif operation == "IMPORT_NAME":
                parts += self._imports(loaded, index, scope)
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                parts.append(self._loaded_global(loaded, index, scope))
            if operation in ("LOAD_GLOBAL", "LOAD_ATTR") and _computes_names(operation, name):
                self.reading.opaque.add(name)
        return parts

    def _loaded_global(self, code: list[Step], index: int, names: dict[str, Any]) -> Any:
        """What a step loads. Of a user's module, only the attribute that is named counts."""
        name = code[index].argument
        while isinstance(module := _resolved(names.get(name)), ModuleType):
            index += 1
            if code[index].operation != "LOAD_ATTR" or not is_users_module(module):
                break
            names, name = vars(module), code[index].argument
        return self._global(names, name)

    def _imports(self, code: list[Step], index: int, scope: dict[str, Any]) -> list[Any]:
        """What a function may use of the user's modules that one of its steps imports."""
        used = sorted({name for step, name in code if step in ("LOAD_ATTR", "IMPORT_FROM")})
        level = code[index - 2].argument
        return [
            self._global(names, name)
            for names in _imported(code[index].argument, level, scope, used)
            for name in used
            if name in names and not isinstance(names[name], ModuleType)
        ]

    def _global(self, names: dict[str, Any], name: str) -> Any:
        if name not in names or (name.startswith("__") and name.endswith("__")):
            return None
        value = _resolved(names[name])
        if issubclass(type(value), FunctionType | type | ModuleType):
            return value
        return self._refer_to_value((id(names), name), name, value)

    def _refer_to_value(self, key: Any, name: str, value: Any) -> list[Any]:
        return self._refer(key, f"value {name}", transient.marked(name, value))


def _resolved(value: Any) -> Any:
    """The value, or what it stands for if it is one of Python 3.15's lazy imports."""
    return value.resolve() if type(value).__name__ == "lazy_import" else value


def _computes_names(operation: str, name: str) -> bool:
    """Whether a step loads `eval` or the like. A method called `eval` is something else."""
    return name in _COMPUTED_NAMES and (operation == "LOAD_GLOBAL" or name == "import_module")


def _code_digest(code: list[Step]) -> str:
    return digest([tuple(step) for step in code])


def _combined(readings: list[_Reading]) -> Digests:
    """Several pieces may have one label, as lambdas do."""
    return Digests(
        essential=digest([each.essential.hexdigest() for each in readings]),
        detailed=digest([each.detailed.hexdigest() for each in readings]),
        exact=digest([each.exact.hexdigest() for each in readings]),
        transient=any(each.transient for each in readings),
        irregular=any(each.irregular for each in readings),
        opaque=tuple(sorted({name for each in readings for name in each.opaque})),
    )


def _imported(name: str, level: Any, scope: dict[str, Any], used: list[str]) -> list[Any]:
    """The namespaces of the user's modules that an import inside a function brings in."""
    with suppress(Exception, SystemExit):
        name = importlib.util.resolve_name("." * int(level) + name, scope.get("__package__"))
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec and is_users_module(importlib.util.module_from_spec(spec)):
            names = vars(importlib.__import__(name, fromlist=used or ["__name__"]))
            inner = [names[each] for each in used if isinstance(names.get(each), ModuleType)]
            return [names, *map(vars, filter(is_users_module, inner))]
    return []
