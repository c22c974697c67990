"""The folder in which an attempt may leave files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def attempt_folder(parent: Path, individual: int, generation: int) -> Iterator[Path]:
    """A new folder, which is removed if it stays empty. `store.files` reads its name."""
    parent.mkdir(parents=True, exist_ok=True)
    prefix = f"individual-{individual}-generation-{generation}-"
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
