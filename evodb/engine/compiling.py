"""Keeps Numba's compiling off a run's clock."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from evodb.jit import uncached_kernels


class _Span(event.Listener):  # type: ignore[misc]
    """Calls `begun` and `ended(seconds)` around each outermost event of one kind."""

    def __init__(self, begun: Callable[[], None], ended: Callable[[float], None]) -> None:
        self.begun, self.ended, self.depth, self.started = begun, ended, 0, 0.0

    def on_start(self, _: object) -> None:
        self.depth += 1
        if self.depth == 1:
            self.started = time.monotonic()
            self.begun()

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.ended(time.monotonic() - self.started)


@contextmanager
def compiler_watch(discount: Callable[[float], None]) -> Iterator[None]:
    """Say once that Numba is compiling, and keep its time off the run's clock."""
    said = False

    def say() -> None:
        nonlocal said
        if not said:
            said = True
            logging.getLogger("evodb").info(
                "Compiling for this machine; to keep it, set NUMBA_CACHE_DIR to a writable folder."
                if uncached_kernels
                else "Compiling for this machine; it is kept for later runs."
            )

    with (
        event.install_listener("numba:compile", _Span(say, lambda seconds: None)),
        event.install_listener("numba:compiler_lock", _Span(lambda: None, discount)),
    ):
        yield
