"""Ctrl-C and other requests to stop, while a driver runs."""

import signal
import threading
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Signals:
    """Defers Ctrl-C and SIGTERM to where stopping is safe. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.interruptible = False  # whether the main thread is in code that may be cut short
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
        if self.interruptible or impatient:
            self.interruptible = False
            raise KeyboardInterrupt

    def expose(self) -> None:
        """From here on a signal raises KeyboardInterrupt, as does one that has been waiting."""
        self.interruptible = True
        if self.received:
            self.interruptible = False
            raise KeyboardInterrupt
