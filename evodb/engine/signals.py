"""Ctrl-C and other requests to stop, while a driver runs."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from evodb.errors import EvodbError
from evodb.evaluation.interrupts import STOP_SIGNALS, SignalWatch

_REINSTALL_SECONDS = 0.01  # between takings-back of the handlers, which need system calls


class Signals:
    """Defers Ctrl-C and SIGTERM to where stopping is safe. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.interruptible = False  # whether the main thread is in code that may be cut short
        self._watch = SignalWatch()
        self._had_ctrl_c = self._has_raised = False
        self._reinstall_due = 0.0
        self._is_listening = False
        self.is_own = False  # whether the signal came from `interrupt`

    def __enter__(self) -> Signals:
        if threading.current_thread() is threading.main_thread():
            self._watch.start(filter(_may_take, STOP_SIGNALS), self._handle)
            self._is_listening = _may_take(signal.SIGINT)
        return self

    def __exit__(self, *_: object) -> None:
        self._is_listening = False
        self._watch.stop()

    def interrupt(self) -> None:
        """From another thread, stop the driver as Ctrl-C would, if it can be."""
        if self._is_listening and not (self.is_own or self.received):
            self.is_own = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    @property
    def received(self) -> int | None:
        """The signal that has asked the run to stop, if one has. Any thread may ask, cheaply."""
        return self._watch.received

    @property
    def is_more_than_ctrl_c(self) -> bool:
        """Whether a signal has come that ends the run even if a script catches it as Ctrl-C."""
        return self.is_own or self.received not in (None, signal.SIGINT)

    def guard(self) -> AbstractContextManager[None]:
        """For the user's code outside an executor, whose result is void after a stop signal."""
        return self._watch.guard()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """For bookkeeping that no signal may cut in two. Other threads are never interrupted."""
        is_exposed = self.interruptible and threading.current_thread() is threading.main_thread()
        if is_exposed:
            self.interruptible = False
        yield
        if is_exposed:
            self.allow_interrupts()

    def caused(self, error: BaseException) -> bool:
        """Whether an error is our KeyboardInterrupt in another form, as Numba may raise it."""
        return self._has_raised and not isinstance(error, EvodbError)

    def allow_interrupts(self) -> None:
        """From here on a signal raises KeyboardInterrupt, as does one that has been waiting."""
        if (now := time.monotonic()) > self._reinstall_due:
            self._watch.reinstall()
            self._reinstall_due = now + _REINSTALL_SECONDS
        self.interruptible = True
        if self.received:
            self.interruptible = False
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: object) -> None:
        impatient = self._had_ctrl_c and number == signal.SIGINT
        self._had_ctrl_c = number == signal.SIGINT
        self._watch.note(number)
        if self.interruptible or impatient:
            self.interruptible, self._has_raised = False, True
            raise KeyboardInterrupt


def _may_take(number: int) -> bool:
    handler = signal.getsignal(number)
    if number == signal.SIGHUP:
        return handler == signal.SIG_DFL  # under `nohup`, it stays ignored
    return handler is not None  # a handler written in C could not be put back
