"""Waiting for what another process or thread does."""

import time
from contextlib import suppress

import psutil

PATIENCE_SECONDS = 120  # only a failing test waits so long, so this allows for a very slow machine


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True
