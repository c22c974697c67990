"""Keeps Numba's compiling off a run's clock, and short."""

import gc
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from numba.core import event

from evodb.engine.precompiling import Precompilers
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
def compiler_watch(discount: Callable[[float], None], precompiles: bool) -> Iterator[None]:
    """Say once that Numba is compiling, and keep its time off the run's clock.

    `precompiles`: whether the run needs all the kernels of `fit`, so that other cores can help.
    """
    said, was_collecting, precompilers = False, False, Precompilers()

    def begin() -> None:
        nonlocal said, was_collecting
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler makes so many objects that collecting takes 5% of its time
        if said:
            return
        said = True
        logging.getLogger("evodb").info(
            "Compiling for this machine; to keep it, set NUMBA_CACHE_DIR to a writable folder."
            if uncached_kernels
            else "Compiling for this machine; it is kept for later runs."
        )
        if precompiles and not uncached_kernels:
            precompilers.start()

    def end(seconds: float) -> None:
        if was_collecting:
            gc.enable()

    with (
        closing(precompilers),
        event.install_listener("numba:compile", _Span(begin, end)),
        event.install_listener("numba:compiler_lock", _Span(lambda: None, discount)),
    ):
        yield
