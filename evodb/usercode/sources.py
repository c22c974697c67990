"""The user's source text: whether it has been edited, and code without its layout."""

import ast
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, ModuleType

from evodb.usercode.bytecode import steps
from evodb.usercode.digests import digest, parse_listing
from evodb.usercode.loading import is_users_module

_UNPARSABLE = (SyntaxError, ValueError, RecursionError)
_UNORDERED = re.compile(r"\b(set|frozenset|listdir|iterdir|glob)\(|free_symbols|keys\(\) *[-&|^]")


class Sources:
    """The source of the user's loaded modules, which settles what digests leave in doubt."""

    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts  # by the module's name

    @classmethod
    def read(cls) -> "Sources":
        texts = {
            name: _source(vars(module).get("__file__") or "")
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and not name.startswith("evodb.")
            if is_users_module(module)
        }
        return cls(texts)

    def _digest(self, name: str) -> str:
        return digest(_standard_layout(self._texts[name]))[:12]

    def stored(self) -> list[str]:
        """First "", which says nothing of the code; the hash seed; and lines "digest module"."""
        return ["", _hash_seed(), *(f"{self._digest(name)} {name}" for name in self._texts)]

    def edited(self, stored: list[str]) -> bool:
        """Whether more than the layout has changed in any module that a run knew."""
        _, _, *lines = stored
        known = parse_listing(lines)
        return any(self._digest(name) != known[name] for name in known.keys() & self._texts)

    def may_shuffle(self, stored: list[str]) -> bool:
        """Whether this source, untouched, may fill a dict in another order than it did."""
        _, hash_seed, *_ = stored
        return hash_seed != _hash_seed() and any(map(_may_use_sets, self._texts.values()))


def _hash_seed() -> str:
    """It stands for the seed of `hash`, on which the order of a set depends."""
    return str(hash("evodb"))


def _may_use_sets(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except _UNPARSABLE:
        return True
    if not source:  # a notebook has none
        return True
    has_literal = any(isinstance(node, ast.Set | ast.SetComp) for node in nodes)
    return has_literal or bool(_UNORDERED.search(source))


def without_layout(code: CodeType) -> CodeType:
    """The code that the same source gives in a standard layout.

    Python's optimiser looks at line breaks, so re-wrapping a line can change its bytecode.
    `code` comes back as it is if its source is gone, or is no longer what was loaded.
    """
    for as_written, standard in _compiled_twice(_source(code.co_filename)):
        if as_written.co_qualname == code.co_qualname and steps(as_written) == steps(code):
            return standard
    return code


def _source(filename: str) -> str:
    linecache.checkcache(filename)
    return "".join(linecache.getlines(filename))


@lru_cache(maxsize=256)
def _standard_layout(source: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.unparse(ast.parse(source))
    except _UNPARSABLE:
        return source


@lru_cache(maxsize=64)
def _compiled_twice(source: str) -> list[tuple[CodeType, CodeType]]:
    """Each function of a source as it is written, and in the standard layout."""
    try:
        with warnings.catch_warnings(action="ignore"):
            as_written = compile(source, "", "exec", dont_inherit=True)
            standard = compile(_standard_layout(source), "", "exec", dont_inherit=True)
        return list(zip(_inner_code(as_written), _inner_code(standard), strict=True))
    except _UNPARSABLE:
        return []


def _inner_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inner_code(constant)
