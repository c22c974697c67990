import pytest


def thorough(*values, id=None):
    """A slow case of a test, which `make test` leaves to `make test-all`."""
    return pytest.param(*values, id=id, marks=pytest.mark.thorough)
