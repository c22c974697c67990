"""The user's source text: digests of it, and code without its layout."""

import ast
import linecache
import sys
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, ModuleType

from evodb.usercode.bytecode import Step, steps
from evodb.usercode.loading import PACKAGE, is_users_module
from evodb.usercode.objects import digest

_UNPARSABLE = (SyntaxError, ValueError, RecursionError)
# Most modules lie here, and a prefix is much quicker to test than `is_users_module`.
_LIBRARIES = (f"{PACKAGE}/", *(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib")))


def source_digests() -> dict[str, str]:
    """A digest of the source of each loaded module of the user's, by the module's name."""
    found = {}
    for name, module in list(sys.modules.items()):
        filename = vars(module).get("__file__") if type(module) is ModuleType else None
        if filename and not str(filename).startswith(_LIBRARIES) and is_users_module(module):
            found[name] = source_digest(_source(filename))
    return found


@lru_cache(maxsize=256)
def source_digest(source: str) -> str:
    """Comments and layout do not count, nor what users edit to extend a run: the call to evodb."""
    try:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and _starts_a_run(node):
                node.func, node.args, node.keywords = ast.Name("evolve"), node.args[:1], []
        return digest(ast.unparse(tree))
    except _UNPARSABLE:
        return digest(source)


def _starts_a_run(call: ast.Call) -> bool:
    return ast.unparse(call.func).removeprefix("evodb.") in ("evolve", "resume", "fork")


def steps_without_layout(code: CodeType) -> list[Step]:
    """The steps that the same source gives in a standard layout.

    Python's optimiser looks at line breaks, so re-wrapping a line can change its bytecode.
    The steps are those of `code` itself if its source is gone, or is no longer what was loaded.
    """
    loaded = steps(code)
    for as_written, standard in _compiled_twice(_source(code.co_filename)):
        if as_written.co_qualname == code.co_qualname and steps(as_written) == loaded:
            return steps(standard)
    return loaded


def _source(filename: str) -> str:
    linecache.checkcache(filename)
    return "".join(linecache.getlines(filename))


@lru_cache(maxsize=64)
def _compiled_twice(source: str) -> list[tuple[CodeType, CodeType]]:
    """Each function of a source as it is written, and in the standard layout."""
    try:
        as_written = compile(source, "", "exec", dont_inherit=True)
        standard = compile(ast.unparse(ast.parse(source)), "", "exec", dont_inherit=True)
        return list(zip(_inner_code(as_written), _inner_code(standard), strict=True))
    except _UNPARSABLE:
        return []


def _inner_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inner_code(constant)
