"""The words in the user's code, any of which may name a file or an environment variable."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from evodb.usercode.objects import package
from evodb.usercode.reach import Walk

_LONGEST_WORD = 500  # characters; longer text is data
_LONGEST_LIST = 1000  # items; the same
_LONGEST_SCRIPT = 1 << 20  # bytes
_SCRIPT_SUFFIXES = {
    *(".py", ".sh", ".bash", ".zsh", ".r", ".jl", ".m", ".js", ".mjs", ".ts", ".pl", ".rb", ".lua"),
    *(".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".json"),  # settings name files too
}
_READS_A_FOLDER = {"listdir", "scandir", "iterdir", "walk", "copytree"}
_LEADS_UPWARDS = {"parent", "parents", "dirname"}
_SEPARATORS = re.compile(r"""[\s"'`=<>|;,:()\[\]]+""")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[\d.]*[dsif]|\$\w+")
_VARIABLE = re.compile(r"(?:\$\{?|env\.)(\w+)")
_NO_NAME = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")  # what the system refuses in a path
_COMMENT_LINE = re.compile(r"(?m)^\s*(#|//).*")


@dataclass
class Words:
    texts: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)  # that a script imports, as "package/module"
    folders: set[Path] = field(default_factory=set)  # in which the code lies
    reads_folders: bool = False  # whether it takes whatever a folder holds

    def add(self, text: str) -> None:
        """Take a text whole, as a command line, and as a template such as "case_{}.csv"."""
        if len(text) <= _LONGEST_WORD and not _NO_NAME.search(text):
            self.texts.update(_VARIABLE.findall(text))
            for word in (text, *_SEPARATORS.split(text)):
                for piece in (word, *_PLACEHOLDER.split(word)):
                    self.texts |= {piece, piece.removeprefix("/")} - {""}  # it may follow a folder

    def add_name(self, name: str) -> None:
        """Take the name of a function or attribute that the code uses."""
        self.reads_folders |= name in _READS_A_FOLDER
        if name in _LEADS_UPWARDS:
            self.texts.add("..")

    def add_script(self, path: Path) -> None:
        """Take the words of a file, if it is a script or holds settings."""
        with path.open("rb") as file:
            is_script = path.suffix.lower() in _SCRIPT_SUFFIXES or file.peek(2).startswith(b"#!")
            if not is_script or path.stat().st_size > _LONGEST_SCRIPT:
                return
            source = file.read().decode(errors="replace")
        self.folders.add(path.parent)
        try:
            with warnings.catch_warnings(action="ignore"):
                is_python = path.suffix == ".py" or "python" in source.partition("\n")[0]
                tree = ast.parse(source) if is_python else None
        except SyntaxError, ValueError, RecursionError:
            tree = None
        if tree:
            self._add_python(tree)
        elif len(words := set(_SEPARATORS.split(_COMMENT_LINE.sub("", source)))) <= _LONGEST_LIST:
            for word in words:
                self.add(word)

    def _add_python(self, tree: ast.Module) -> None:
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            match node:
                case ast.Constant(str() as text) | ast.keyword(str() as text) if (
                    node not in docstrings
                ):
                    self.add(text)
                case ast.Import(names):
                    for each in names:
                        self.add_module(each.name)
                case ast.ImportFrom(module, names):
                    for each in names:  # any of them may be a module itself
                        self.add_module(f"{module}.{each.name}" if module else each.name)
                case ast.Attribute(attr=name) | ast.Name(name):
                    self.add_name(name)

    def add_module(self, name: str) -> None:
        """Importing a module also runs the packages that it is in."""
        parts = name.split(".")
        self.modules.update("/".join(parts[: count + 1]) for count in range(len(parts)))


class WordWalk(Walk):
    """Collects the text in all that a Python object reaches."""

    def __init__(self, root: Any) -> None:
        self.words = Words()
        self.reads_arguments = False  # those of this process
        self.sources: set[Path] = set()  # of the code that was read
        super().__init__(root)
        with warnings.catch_warnings(action="ignore"):  # some objects warn when they are pickled
            self.digests()

    def _text(self, plain: Any) -> str:
        items = plain if type(plain) in (list, tuple) else [plain]
        if len(items) <= _LONGEST_LIST:
            for item in items:
                if type(item) is str:
                    self.words.add(item)
        return ""

    def _dict(self, mapping: Any) -> list[Any]:
        return super()._dict(mapping) if len(mapping) <= _LONGEST_LIST else []

    def _object(self, value: Any) -> list[Any]:
        is_data = isinstance(value, np.ndarray) or package(type(value)) == "pandas"
        return [] if is_data else super()._object(value)

    def _function(self, function: FunctionType) -> list[Any]:
        if source := function.__globals__.get("__file__"):
            self.sources.add(Path(source).resolve())
            self.words.folders.add(Path(source).resolve().parent)
        constants: list[Any] = []
        for code in _with_inner_code(function.__code__):
            if "argv" in code.co_names:
                self.reads_arguments = True
                constants += sys.argv[1:]
            for name in code.co_names:
                self.words.add_name(name)
            constants += [each for each in code.co_consts if not isinstance(each, CodeType)]
        constants = [each for each in constants if each is not function.__doc__]
        return [*constants, *super()._function(function)]


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
