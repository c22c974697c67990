"""The folder in which an attempt may leave files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evodb.marks import attempt_prefix


@contextmanager
def attempt_folder(parent: Path, individual: int, generation: int) -> Iterator[Path]:
    """A new folder, which is removed if it stays empty."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=attempt_prefix(individual, generation), dir=parent))
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
