"""Follow what a Python object reaches, and digest each function, class and value under a label.

This walk gives the digests that 0.1.0 stored, so neither it nor `objects` and `bytecode` may change
their output. Whatever else is to be seen belongs in its subclass, in `inspection`.
"""

import importlib
import importlib.util
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any

from xxhash import xxh3_128

from evodb.usercode import objects
from evodb.usercode.bytecode import Step, steps
from evodb.usercode.loading import is_users_class, is_users_file, is_users_module
from evodb.usercode.objects import ATOMS, INCIDENTAL_NAMES, digest, sort_key, text


@dataclass(frozen=True)
class _Definition:
    """The body of a function or class, as opposed to a reference to it."""

    of: Any


class Walk:
    """It uses no recursion, so depth is no limit."""

    def __init__(self, root: Any) -> None:
        self.waiting: deque[tuple[str, Any, str]] = deque()  # label, value and folder
        self.references: dict[Any, tuple[list[Any], Any]] = {}
        self.counts: Counter[str] = Counter()
        self.assigned: set[str] = set()  # the labels of variables that the code itself assigns
        self.label = ""  # of what is being read
        self.folder = ""  # of its code; cut from text, so that paths from __file__ survive a move
        self.root_name = None
        with suppress(Exception):
            self.root_name = (root.func if isinstance(root, partial) else root).__name__
        if type(root) is FunctionType and is_users_file(root.__code__.co_filename):
            self._refer_to_function(root)
        else:
            self._refer(None, f"object {type(root).__name__}", root)

    def digests(self) -> dict[str, str]:
        found = defaultdict(list)  # several things may have one label, as lambdas do
        while self.waiting:
            self.label, value, self.folder = self.waiting.popleft()
            found[self.label].append(self._read(value))
        return {label: digest(each) for label, each in found.items()}

    def _refer(self, key: Any, label: str, value: Any) -> list[Any]:
        """Have `value` digested once, under a label of its own. Returns what stands for it."""
        if key not in self.references:
            self.counts[label] += 1
            self.references[key] = [label, self.counts[label]], value
            self.waiting.append((label, value, self.folder))
        reference, _ = self.references[key]
        return list(reference)

    def _read(self, root: Any) -> str:
        hasher, stack = xxh3_128(), [root]
        seen: dict[int, tuple[int, Any]] = {}  # keeps the objects, so that no id is reused
        while stack:
            value = stack.pop()
            kind = type(value)
            if kind is bytes:
                hasher.update(b"%d:%b" % (len(value), value))
            elif kind in ATOMS or (kind in (list, tuple) and ATOMS.issuperset(map(type, value))):
                hasher.update(self._text(value).encode() + b";")
            elif id(value) in seen:
                number, _ = seen[id(value)]
                hasher.update(b"@%d" % number)
            else:
                seen[id(value)] = len(seen), value
                try:
                    parts = self._parts(value)
                except Exception:
                    parts = self._unpicklable(value)
                hasher.update(f"{kind.__name__}({len(parts)}".encode())
                stack += reversed(parts)
        return hasher.hexdigest()

    def _text(self, plain: Any) -> str:
        return text(plain).replace(self.folder, "") if self.folder else text(plain)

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
            return self._function(value.of) if is_function else _class(value.of)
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
        keys = sorted((key for key in mapping if key not in INCIDENTAL_NAMES), key=sort_key)
        return [keys, [mapping[key] for key in keys], getattr(mapping, "default_factory", None)]

    def _object(self, value: Any) -> list[Any]:
        return objects.parts(value)

    def _unpicklable(self, value: Any) -> list[Any]:
        with suppress(Exception):
            return [type(value), is_users_class(type(value)) and vars(value)]
        return []

    def _refer_to_function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        if not is_users_file(code.co_filename):
            return self._library_function(function)
        name = code.co_qualname.rpartition("<locals>.")[2]
        role = "method" if "." in name else "function" if name == self.root_name else "helper"
        return self._refer(id(function), f"{role} {name}", _Definition(function))

    def _library_function(self, function: FunctionType) -> list[Any]:
        """Its name, and the functions and simple options that it has enclosed as a decorator."""
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        enclosed = list(filter(is_simple, objects.closure(function).values()))
        return [package, function.__code__.co_qualname, vars(function).get("__wrapped__"), enclosed]

    def _function(self, function: FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        self.folder = str(scope.get("__file__", "")).rpartition("/")[0]
        body = self._steps(code)
        parts: list[Any] = [digest([tuple(step) for step in body])]
        parts += [function.__defaults__, function.__kwdefaults__, vars(function)]
        for name, value in objects.closure(function).items():
            parts.append(self._refer((id(function), name), f"value {name}", value))
        for index, (operation, name) in enumerate(body):
            is_nonlocal = operation == "STORE_DEREF" and name in code.co_freevars
            if operation == "STORE_GLOBAL" or is_nonlocal:
                self.assigned.add(f"value {name}")
            elif operation == "IMPORT_NAME":
                parts += self._imports(body, index, scope)
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                parts.append(self._loaded_global(body, index, scope))
        return parts

    def _steps(self, code: CodeType) -> list[Step]:
        return steps(code)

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
        return self._refer((id(names), name), f"value {name}", value)


def is_simple(value: Any) -> bool:
    return type(value) in ATOMS or callable(value)


def _class(kind: type) -> list[Any]:
    members = {
        name: member
        for name, member in sorted(vars(kind).items())
        if not name.startswith("__") or hasattr(member, "__get__")
    }
    return [kind.__bases__, members]


def _resolved(value: Any) -> Any:
    """The value, or what it stands for if it is a lazy import."""
    return value.resolve() if isinstance(value, LazyImportType) else value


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
