"""Share work among threads that end with it.

pyarrow's own threads live as long as the process, and evodb does not fork workers beside them.
"""

import os
from collections.abc import Callable, Iterable
lazy from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 8  # more would only queue for the interpreter's lock
THREADED_ROWS = 100_000  # a shorter table is converted in one thread


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Each job's result. None runs in the main thread, even on one core: there, pyarrow's CSV
    reader would start a lasting thread to watch for signals."""
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, MAX_THREADS)) as pool:
        return list(pool.map(work, jobs))


def shared_out[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], *, is_large: bool
) -> list[Result]:
    """Each job's result, in threads if there is enough work to be worth starting them."""
    return in_threads(work, jobs) if is_large else list(map(work, jobs))
