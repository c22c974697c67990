"""On a machine's first `fit`, spare cores compile what the driver will need later.

They leave the code in Numba's cache, where the driver looks before it compiles. So if one of them
fails, or a list of types here is out of date, only time is lost.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numba
import numpy as np

lazy from evodb.genomes import effects, labels
lazy from evodb.gep import labels as chromosome_labels
lazy from evodb.gep.layout import Layout
lazy from evodb.operators import draws, grafting, selection
lazy from evodb.problems.table import least_squares, magnitudes, snapping
lazy from evodb.recording import fold

_MOST_PROCESSES = 3


def later_kernels() -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each kernel with the types of its arguments. The slowest comes first, and then the rest in
    about the reverse of the driver's order, so that the two meet in the middle."""
    whole, real, flag = numba.int64, numba.float64, numba.boolean
    ints, int_rows = whole[::1], whole[:, ::1]
    floats, float_rows, matrices = real[::1], real[:, ::1], real[:, :, ::1]
    layout, rule = map(numba.typeof, (Layout(0, 0, 0, 0, 0), snapping.Snapping(True, 0.0, 0)))
    keys, masks = numba.typeof(np.empty(0, np.uint64)), numba.uint8[:, ::1]

    yield snapping.snap, (matrices, float_rows, flag[:, ::1], floats, rule, float_rows, floats)
    yield chromosome_labels.inherit, (int_rows, int_rows, ints, float_rows, ints, whole, whole)
    yield labels.other_parents, (int_rows, ints, whole)
    yield draws.paired, (whole, whole, real)
    yield magnitudes._scale, (float_rows, float_rows, matrices, float_rows, layout, ints, ints)
    yield draws.changes, (ints, ints, floats, floats)
    yield draws.scattered, (whole, whole, ints, real)
    marked = (int_rows, float_rows, keys, int_rows, whole, layout, ints, flag)
    yield chromosome_labels.mark_expression, marked
    yield effects._apply, (whole, int_rows, ints, ints, ints, masks, ints, int_rows, flag)
    yield chromosome_labels.writes, (int_rows, ints, ints, floats, float_rows, whole)
    yield grafting._graft, (float_rows, ints, float_rows, ints, float_rows, flag, layout, ints)
    yield selection._winners, (float_rows, floats)
    yield fold._statistics, (float_rows, float_rows, floats)
    yield least_squares.regress, (matrices, float_rows, float_rows, float_rows, real)


class Precompilers:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        count = min((os.process_cpu_count() or 1) - 1, _MOST_PROCESSES)
        nothing = subprocess.DEVNULL
        with suppress(OSError):
            for place in range(count):
                command = [sys.executable, "-P", "-m", __name__, str(place), str(count)]
                self._processes.append(
                    subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing)
                )

    def close(self) -> None:
        for process in self._processes:
            process.kill()  # Numba writes each file under another name, and then renames it
            process.wait()


def _compile(place: int, count: int) -> None:
    gc.disable()
    for kernel, types in islice(later_kernels(), place, None, count):  # each imports its own
        kernel.compile(types)


if __name__ == "__main__":
    _compile(*map(int, sys.argv[1:]))
