"""What the tests of each library share."""

import os
from contextlib import contextmanager

import pytest


def count(calls=1):
    """Count in the environment, which is no part of a fingerprint."""
    if calls_made() >= int(os.environ.get("CUT_AFTER", 10**9)):
        raise KeyboardInterrupt
    os.environ["CALLS"] = str(calls_made() + calls)


def calls_made():
    return int(os.environ.get("CALLS", 0))


@contextmanager
def cut_after(calls):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("CUT_AFTER", str(calls))
        yield


def check_rerun(plain, recorded):
    """A recorded script that is interrupted and run again ends as the plain one does, and scores
    nothing twice. `plain` returns its result, and `recorded` its result and its run."""
    os.environ["CALLS"] = "0"
    expected, needed = plain(), calls_made()
    os.environ["CALLS"] = "0"
    with cut_after(int(needed * 0.6)):
        recorded()
    result, run = recorded()
    assert result == expected
    assert calls_made() == needed == run.individuals
    run.replay()
    assert run.lineage() and run.blame()
    return run
