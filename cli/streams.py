"""Keep what the user's code prints out of results that a program will read."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import click

_STDOUT, _STDERR = 1, 2
_RESULTS = "evodb.results"  # a key of click's context


@contextmanager
def prints_to_stderr() -> Iterator[TextIO]:
    """Send stdout to stderr, for C code and child processes too. Yields the real stdout."""
    stdout, captured = sys.stdout, sys.stdout is not sys.__stdout__
    with redirect_stdout(sys.stderr):
        if captured:  # by a caller in this process, so the descriptor does not matter
            yield stdout
            return
        stdout.flush()
        copy = os.dup(_STDOUT)
        with os.fdopen(copy, "w", encoding=stdout.encoding, errors=stdout.errors) as results:
            os.dup2(_STDERR, _STDOUT)
            try:
                yield results
            finally:
                stdout.flush()
                os.dup2(copy, _STDOUT)
                # C and Fortran empty their buffers at exit, and exit handlers may print too.
                atexit.register(os.dup2, _STDERR, _STDOUT)


def reserve_stdout() -> TextIO:
    """The real stdout, which nothing else can write to until the present command ends."""
    context = click.get_current_context()
    if _RESULTS not in context.meta:
        context.meta[_RESULTS] = context.with_resource(prints_to_stderr())
    results: TextIO = context.meta[_RESULTS]
    return results
