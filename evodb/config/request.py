"""What the user handed over this time: a file, options, or objects in Python.

Code is only ever loaded from a request, never from the settings that a database holds.
"""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evodb.config.dotted import flattened, overridden
from evodb.errors import EvodbError
from evodb.settings import IN_PYTHON, File, Tree, is_own
from evodb.usercode.loading import load_object

_PATHS = ("problem.data", "problem.test", "problem.depends_on")
_MAX_FILE_BYTES = 50_000_000

# Code and clusters are never taken from the database, so a resume must be given these again.
_NOT_STORED = (
    "function",
    "command",
    "repair",
    "primitives",
    "use",
    "stop_when",
    "callback",
    "dask",
)


@dataclass
class Request:
    file: Tree = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)  # of the file
    overrides: Tree = field(default_factory=dict)  # by dotted key
    objects: dict[str, Any] = field(default_factory=dict)  # by dotted key
    tuned: bool = False  # whether to fill gaps with the defaults of `fit`, not the textbook's
    start_from: Any = None  # the reader of a run that was given as an object
    typed_in: Path = field(default_factory=Path.cwd)  # users' code may change folder later

    @classmethod
    def read(cls, path: File | None, overrides: Tree) -> Request:
        if path is None:
            return cls(overrides=overrides)
        try:
            if Path(path).stat().st_size > _MAX_FILE_BYTES:
                raise EvodbError(f"an experiment file has at most {_MAX_FILE_BYTES:,} bytes")
            file = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except OSError as error:
            raise EvodbError(f"cannot read {path}: {error.strerror}") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise EvodbError(f"{path} is not TOML in UTF-8: {error}") from None
        return cls(file, Path(path).absolute().parent, overrides)

    def base(self, key: str) -> Path:
        """What a path under this key is relative to."""
        typed = any(f"{key}.".startswith(f"{given}.") for given in self.overrides)
        return self.typed_in if typed else self.folder

    def path(self, key: str, text: str) -> Path:
        """Where a path that was given under this key leads."""
        return self.base(key) / os.path.expanduser(text)  # noqa: PTH111 - Path's raises on "~a.csv"

    def given(self, key: str) -> Any:
        """The value that this request gives a dotted key, or None."""
        value: Any = overridden(self.file, self.overrides)
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def located(self) -> Tree:
        """Overrides that make each path of this request absolute."""

        def absolute(key: str, path: Any) -> Any:
            if isinstance(path, list):
                return [absolute(key, each) for each in path]
            is_path = isinstance(path, str) and path != IN_PYTHON
            return str(self.path(key, path)) if is_path else path

        given = dict(flattened(overridden(self.file, self.overrides)))
        return {key: absolute(key, given[key]) for key in _PATHS if key in given}

    def require(self, key: str) -> Any:
        if (value := self.given(key)) is None:
            raise EvodbError(
                f"this run needs your code ({key}), which the database never supplies; "
                "give its experiment file, or pass it in Python"
            )
        return value

    def code(self, key: str) -> Any:
        """The object, or list of objects, that a key names."""
        if key in self.objects:
            return self.objects[key]
        reference, folder = self.require(key), self.base(key)
        if isinstance(reference, list):
            return [load_object(each, folder) for each in reference]
        return load_object(str(reference), folder)

    @property
    def has_seed(self) -> bool:
        return self.given("seed") is not None

    def unstored_overrides(self) -> Tree:
        return {
            key: value
            for key, value in self.overrides.items()
            if key.rpartition(".")[2] in _NOT_STORED
            or (key in ("problem.fitness", "evolution.strategy") and is_own(value))
        }

    def primitives(self) -> list[Any]:
        return list(self.code("problem.primitives")) if self.given("problem.primitives") else []

    def optional_function(self, key: str) -> Any:
        return self.function(key) if self.given(key) else None

    def function(self, key: str) -> Any:
        if not callable(found := self.code(key)):
            raise EvodbError(f"{key} is not callable: it is of type {type(found).__name__}")
        return found
