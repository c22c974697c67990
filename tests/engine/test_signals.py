"""A stop signal that comes while evodb's own code runs."""

import signal

import pytest

import evodb
from evodb.evaluation.cache import Cached
from tests.support.small_runs import fit


def test_an_interrupt_that_compiled_code_turns_into_an_error_is_no_failure(table, monkeypatch):
    def as_numba_does(*_):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt as interrupt:
            raise SystemError("returned a result with an exception set") from interrupt

    monkeypatch.setattr(Cached, "score", as_numba_does)
    with pytest.raises(SystemExit, match="143"):
        fit("runs.sqlite", table)
    assert evodb.open("runs.sqlite").run().status == "interrupted"
