from pathlib import Path

import pytest

from tests.support.sqlite_files import program


@pytest.fixture(scope="session")
def neighbour():
    with program() as do:
        yield do


@pytest.fixture
def elsewhere(neighbour):
    """Another process of the same user, in the test's folder."""
    neighbour(f"os.chdir({str(Path.cwd())!r})")
    return neighbour
