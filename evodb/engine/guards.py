"""What surrounds a running driver: signals, and the compiler."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Signals:
    """Defers Ctrl-C and SIGTERM to where stopping is safe. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.exposed = False  # whether the main thread is in code that may be cut short
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            heard = (number for number in _SIGNALS if signal.getsignal(number) is not None)
            # Under `nohup`, SIGHUP stays ignored.
            self._previous = {
                number: signal.signal(number, self._handle)
                for number in heard
                if number != signal.SIGHUP or signal.getsignal(number) == signal.SIG_DFL
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: object) -> None:
        impatient = self.received == number == signal.SIGINT
        self.received = number
        if self.exposed or impatient:
            self.exposed = False
            raise KeyboardInterrupt

    def expose(self) -> None:
        """From here on a signal raises KeyboardInterrupt, as does one that has been waiting."""
        self.exposed = True
        if self.received:
            self.exposed = False
            raise KeyboardInterrupt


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
                "Compiling for this machine; it is kept for later runs."
            )

    with (
        event.install_listener("numba:compile", _Span(say, lambda seconds: None)),
        event.install_listener("numba:compiler_lock", _Span(lambda: None, discount)),
    ):
        yield
