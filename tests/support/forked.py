"""A program in a fork of the test's process, which saves it a second or two of imports.

A fork has the test's modules and hash seed, and runs no exit handlers. Where those matter, start a
new interpreter.
"""

import gc
import logging
import os
import signal
import sys
from multiprocessing import get_context
from tempfile import TemporaryFile

from evodb.cli.main import main

from evodb.evaluation.forking import fork_warning_ignored
from tests.support.waiting import PATIENCE_SECONDS


class Forked:
    """Calls `work` in a child, which is killed at the end of the `with` block.

    `stdout` is an open file. By default that output is dropped.
    """

    def __init__(self, work, stdout=None):
        self._errors = TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115
        self.process = get_context("fork").Process(target=self._serve, args=(work, stdout))

    def _serve(self, work, stdout):
        gc.freeze()  # the parent's database handles must not be finalised here
        logging.root.handlers.clear()  # pytest's, which would keep warnings from stderr
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.dup2(stdout.fileno() if stdout else os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(self._errors.fileno(), 2)
        sys.stdout, sys.stderr = (os.fdopen(number, "w", 1, closefd=False) for number in (1, 2))
        work()

    def __enter__(self):
        with fork_warning_ignored():
            self.process.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        self._errors.close()

    def finish(self):
        """Wait for its end. Returns its exit code, and what it wrote to stderr."""
        self.process.join(PATIENCE_SECONDS)
        self._errors.seek(0)
        return self.process.exitcode, self._errors.read()


def forked_command(*arguments):
    """`evodb` with these arguments."""
    return Forked(lambda: main(list(arguments), prog_name="evodb"))
