"""Follow what a Python object reaches, and digest it. `fingerprint` says what is not seen."""

import dis
import functools
import importlib
import importlib.util
import os
import random
import sys
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from evodb.usercode.loading import is_users_file, is_users_module

_ATOMS = {type(None), type(...), bool, int, float, complex, str}
_OPAQUE = (random.Random, np.random.Generator, np.random.RandomState, type(os.environ))
_LAYOUT = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}
_INCIDENTAL = {"__doc__", "__module__", "__firstlineno__", "__file__", "__name__"}


def digest(plain: Any) -> str:
    return xxh3_128_hexdigest(ascii(plain).encode())


class Walk:
    """Digests everything that one object reaches. It uses no recursion, so depth is no limit."""

    def __init__(self, root: Any) -> None:
        self.waiting: deque[tuple[str, Any, str]] = deque()
        self.labels: dict[Any, tuple[str, int, Any]] = {}
        self.counts: dict[str, int] = defaultdict(int)
        self.assigned: set[str] = set()
        self.folder = ""  # cut from strings, so that paths made from __file__ survive a move
        self.name = None
        with suppress(Exception):
            self.name = (root.func if isinstance(root, functools.partial) else root).__name__
        if type(root) is FunctionType and is_users_file(root.__code__.co_filename):
            self._parts(root)
        else:
            self._label(None, f"object {type(root).__name__}", root)

    def digests(self) -> dict[str, str]:
        found = defaultdict(list)
        while self.waiting:
            label, value, self.folder = self.waiting.popleft()
            found[label].append(self._stream(value))
        return {label: digest(each) for label, each in found.items() if label not in self.assigned}

    def _label(self, key: Any, label: str, value: Any) -> list[Any]:
        """Digest `value` once, under a label of its own. Returns what stands in for it."""
        if key not in self.labels:
            self.counts[label] += 1
            self.labels[key] = label, self.counts[label], value
            self.waiting.append((label, value, self.folder))
        return list(self.labels[key][:2])

    def _stream(self, root: Any) -> str:
        hasher, stack = xxh3_128(), [root]
        seen: dict[int, tuple[int, Any]] = {}  # holds the objects, so that no id is used twice
        while stack:
            value = stack.pop()
            kind = type(value)
            if kind is bytes:
                hasher.update(b"%d:%b" % (len(value), value))
            elif kind in _ATOMS or (kind in (list, tuple) and _ATOMS.issuperset(map(type, value))):
                hasher.update(_text(value).replace(self.folder or "\0", "").encode() + b";")
            elif id(value) in seen:
                hasher.update(b"@%d" % seen[id(value)][0])
            else:
                seen[id(value)] = len(seen), value
                try:
                    parts = self._parts(value)
                except Exception:  # it cannot be taken apart, as with a lock or an open file
                    parts = []
                    with suppress(Exception):
                        parts = [kind, _is_users_class(kind) and vars(value)]
                hasher.update(f"{kind.__name__}({len(parts)}".encode())
                stack += reversed(parts)
        return hasher.hexdigest()

    def _parts(self, value: Any) -> list[Any]:
        """What a value is made of."""
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if issubclass(kind, set | frozenset):
            return sorted(value, key=_order)
        if kind in (dict, defaultdict, MappingProxyType):
            keys = sorted((key for key in value if key not in _INCIDENTAL), key=_order)
            return [keys, [value[key] for key in keys], getattr(value, "default_factory", None)]
        if kind is _Definition:
            return self._function(value.of) if type(value.of) is FunctionType else _class(value.of)
        if kind is FunctionType:
            return self._refer_to_function(value)
        if issubclass(kind, type):
            if _is_users_class(value):
                return self._label(id(value), f"class {value.__name__}", _Definition(value))
            return [value.__module__.partition(".")[0], value.__qualname__]
        if issubclass(kind, ModuleType):
            if is_users_module(value):
                return [self._global(vars(value), name) for name in sorted(vars(value))]
            return [value.__name__]
        return _state(value)

    def _refer_to_function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        if is_users_file(code.co_filename):
            name = code.co_qualname.rpartition("<locals>.")[2]
            role = "method" if "." in name else "function" if name == self.name else "helper"
            return self._label(id(function), f"{role} {name}", _Definition(function))
        # A library's decorator may hold the user's function and a few options.
        held = [v for v in _closure(function).values() if type(v) in _ATOMS or callable(v)]
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        return [package, code.co_qualname, vars(function).get("__wrapped__"), held]

    def _function(self, function: FunctionType) -> list[Any]:
        scope = function.__globals__
        self.folder = str(scope.get("__file__", "")).rpartition("/")[0]
        parts: list[Any] = [function.__defaults__, function.__kwdefaults__, vars(function)]
        for name, value in _closure(function).items():
            parts.append(self._label((id(function), name), f"value {name}", value))
        steps = list(_steps(function.__code__))
        attributes = sorted({name for step, name in steps if step in ("LOAD_ATTR", "IMPORT_FROM")})
        for index, (step, name) in enumerate(steps):
            if step == "STORE_GLOBAL" or (
                step == "STORE_DEREF" and name in function.__code__.co_freevars
            ):
                self.assigned.add(f"value {name}")
            elif step == "IMPORT_NAME":
                for names in _imported(name, steps[index - 2][1], scope, attributes):
                    used = (n for n in attributes if not isinstance(names.get(n), ModuleType))
                    parts += [self._global(names, each) for each in used if each in names]
            elif step in ("LOAD_GLOBAL", "LOAD_NAME"):
                names = scope  # of a user's module, only the attribute that is named counts
                while isinstance(module := names.get(name), ModuleType):
                    index += 1
                    if steps[index][0] != "LOAD_ATTR" or not is_users_module(module):
                        break
                    names, name = vars(module), steps[index][1]
                parts.append(self._global(names, name))
        return [digest(steps), *parts]

    def _global(self, names: dict[str, Any], name: str) -> Any:
        if name not in names or name in _INCIDENTAL or (name[:2] == "__" == name[-2:]):
            return None
        if issubclass(type(names[name]), FunctionType | type | ModuleType):
            return names[name]
        return self._label((id(names), name), f"value {name}", names[name])


class _Definition:
    """The body of a function or class, as opposed to a reference to it."""

    def __init__(self, of: Any) -> None:
        self.of = of


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or kind.__module__ == "__main__" or is_users_module(module)


def _class(kind: type) -> list[Any]:
    members = {n: v for n, v in vars(kind).items() if n[:2] != "__" or hasattr(v, "__get__")}
    return [kind.__bases__, members]


def _state(value: Any) -> list[Any]:
    """The parts of an object that is neither a container nor code."""
    kind = type(value)
    if issubclass(kind, _OPAQUE):
        return []
    if kind in (np.ndarray, np.memmap):
        if value.dtype.hasobject or value.dtype.names:
            return [value.shape, value.dtype.names, value.ravel().tolist()]
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return [value.shape, value.dtype.str, xxh3_128_hexdigest(data)]
    if kind.__module__.partition(".")[0] == "pandas" and hasattr(value, "to_numpy"):
        if value.ndim == 2:
            return [value.index, *((name, column.to_numpy()) for name, column in value.items())]
        return [getattr(value, "index", None), value.to_numpy()]
    if issubclass(kind, PurePath):
        return [str(value)]
    if kind is property:
        return [value.fget, value.fset]
    if kind in (MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if "__wrapped__" in getattr(value, "__dict__", ()):  # Numba, lru_cache and the like
        return [kind, vars(value) if _is_users_class(kind) else value.__wrapped__]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [kind, *reduced[1:3], *(list(items or ()) for items in reduced[3:5])]


def _text(plain: Any) -> str:
    try:
        return repr(plain)
    except ValueError:  # an integer too long to print in decimal
        return hex(plain) if type(plain) is int else ",".join(map(_text, plain))


def _order(value: Any, depth: int = 3) -> str:
    """A sort key that depends on neither hashes nor addresses."""
    if type(value) in _ATOMS or isinstance(value, bytes | np.generic | PurePath):
        return _text(value)
    if not depth or isinstance(value, type | FunctionType):
        return str(getattr(value, "__qualname__", ""))
    if isinstance(value, set | frozenset):
        return str(sorted(_order(item, depth - 1) for item in value))
    with suppress(Exception):
        if isinstance(value, tuple | list | dict):
            parts = value.values() if isinstance(value, dict) else value
            return str([_order(part, depth - 1) for part in parts])
        return str([_order(part, depth - 1) for part in _state(value)])
    return ""


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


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


def _steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Bytecode, that of inner functions included, without docstrings, lines or offsets."""
    kept: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME" and instruction.argval in _INCIDENTAL:
            kept.pop()
        elif instruction.opname not in _LAYOUT:
            kept.append(instruction)
    place = functools.partial(bisect_left, [instruction.offset for instruction in kept])
    yield "arguments", code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for entry in getattr(dis.Bytecode(code), "exception_entries", ()):
        yield "handler", (place(entry.start), place(entry.end), place(entry.target))
    for instruction in kept:
        step, value = instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), instruction.argval
        if instruction.opcode in dis.hasconst:
            value = code.co_consts[instruction.arg or 0]  # dis leaves out some constants
        if isinstance(value, CodeType):
            yield from _steps(value)
        elif instruction.opcode in dis.hasjrel:
            yield step, place(value)
        else:
            yield step, _order(value, 100) if instruction.opcode in dis.hasconst else value
