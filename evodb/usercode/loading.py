"""Load the user's own code, and tell it from installed libraries."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, cast

from evodb.errors import EvodbError, unknown

PACKAGE = Path(__file__).parent.parent
_LIBRARIES = (PACKAGE.resolve(), Path(sysconfig.get_path("stdlib")).resolve())

before_first_load: list[Callable[[], None]] = []  # each is called once


@cache
def is_users_file(filename: str) -> bool:
    """Whether code with this file name is outside Python, evodb and installed packages."""
    if filename.startswith("<"):  # the code was typed in, or generated
        return not filename.startswith("<frozen")
    path = Path(filename).resolve()
    installed = {"site-packages", "dist-packages"}.intersection(path.parts)
    return not installed and not any(path.is_relative_to(library) for library in _LIBRARIES)


def is_users_module(module: ModuleType) -> bool:
    """Whether this is the main program, or Python source or a folder of it that is the user's."""
    names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
    if filename := names.get("__file__"):
        return str(filename).endswith(".py") and is_users_file(filename)
    folders = getattr(names.get("__spec__"), "submodule_search_locations", None) or ()
    return names.get("__name__") == "__main__" or any(map(is_users_file, folders))


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or kind.__module__ == "__main__" or is_users_module(module)


def load_object(reference: str, folder: Path) -> Any:
    """What "model.py:score" or "package.module:score" names, looking in `folder` first.

    A file is run once, and again after it or a sibling that it imported has been edited.
    """
    source, _, attribute = reference.rpartition(":")
    if not source or not attribute:
        raise EvodbError(f"{reference!r} should look like 'model.py:score' or 'module:score'")
    folder = folder.resolve()
    path = (folder / source).resolve() if source.endswith(".py") else None
    if path and not path.is_file():
        raise EvodbError(f"cannot load {reference!r}: there is no file {path}")
    while before_first_load:
        before_first_load.pop()()
    _importer.enter(folder, path.parent if path else folder)
    try:
        found: Any = _import_file(path) if path else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise EvodbError(f"cannot load {reference!r}: {_one_line(error)}") from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            known = (each for each in dir(found) if not each.startswith("__"))
            raise unknown(f"name in {source}:", name, known)
        found = getattr(found, name)
    return found


def _import_file(path: Path) -> ModuleType:
    name = path.stem.replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        source = _importer.sources.get(name)
        if name in sys.modules and source and source.path == path:
            return sys.modules[name]
        name += "_"  # the name belongs to another module
    loader = _SourceLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, cast(Any, loader))  # typeshed rejects file loaders
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _one_line(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in frames
        if is_users_file(frame.filename)
    ]
    return " ".join(f"{type(error).__name__}: {error}{places[-1] if places else ''}".split())


class _Source(NamedTuple):
    """A module's file, and what it held when it was loaded."""

    path: Path
    contents: bytes

    def edited(self) -> bool:
        return not self.path.is_file() or self.path.read_bytes() != self.contents


class _SourceLoader(SourceFileLoader):
    """Ignores cached bytecode, which misses an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        path = Path(self.path)
        source = path.read_bytes()
        _importer.sources[fullname] = _Source(path, source)
        return compile(source, self.path, "exec", dont_inherit=True)


class _Importer:
    """Imports the modules in one experiment's folders, and remembers their source.

    It is an import hook because a file's siblings, which `import` loads, must not come from stale
    bytecode either, and must be loaded again once they have been edited.
    """

    def __init__(self) -> None:
        self.experiment: Path | None = None
        self.folders: set[Path] = set()
        self.sources: dict[str, _Source] = {}

    def enter(self, experiment: Path, folder: Path) -> None:
        """Make `folder` importable, and forget modules that are stale or another experiment's."""
        if experiment != self.experiment or any(each.edited() for each in self.sources.values()):
            self._forget()
            self.experiment = experiment
        if folder not in self.folders:
            self.folders.add(folder)
            sys.path.insert(0, str(folder))
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        importlib.invalidate_caches()

    def _forget(self) -> None:
        for name in self.sources:
            sys.modules.pop(name, None)
            # A folder without `__init__.py` has no source, yet it holds on to its modules.
            package = name.rpartition(".")[0]
            if not getattr(sys.modules.get(package), "__file__", None):
                sys.modules.pop(package, None)
        for folder in self.folders:
            if str(folder) in sys.path:
                sys.path.remove(str(folder))
        self.folders, self.sources = set(), {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and isinstance(spec.loader, SourceFileLoader)):
            return None
        if self.folders.isdisjoint(Path(spec.origin).parents) or not is_users_file(spec.origin):
            return None
        spec.loader = _SourceLoader(name, spec.origin)
        return spec


_importer = _Importer()
