"""Notice a stop signal, whatever the user's code does with it.

A function may catch the KeyboardInterrupt, or install a handler of its own, and then return a
half-done value. But Python writes the number of each signal to its "wakeup" descriptor before any
handler runs. Here that is a file mapped into memory, so looking after each call is one memory read.

It cannot see a signal that goes to a handler written in C, or that comes while an event loop of
the user's has taken the descriptor.
"""

import mmap
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import IO, Any
from weakref import WeakSet

from evodb.evaluation.children import end_child

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
Handler = Callable[[int, FrameType | None], None] | signal.Handlers

_watches: WeakSet[SignalWatch] = WeakSet()
_started: list[SignalWatch] = []  # more than one if a fitness function has a run of its own
_masks: dict[int, set[Any]] = {}  # of the threads that are forking


class SignalWatch:
    """Tells whether a call of the user's code may be believed. It hears signals once started."""

    def __init__(self) -> None:
        # While the first byte is 0, there is no need to `check`.
        self.alarm: bytearray | mmap.mmap = bytearray(1)
        self._received: int | None = None
        self._forked = False
        self._log: IO[bytes] | None = None
        self._handler: Handler = signal.SIG_DFL
        self._previous_handlers: dict[int, Any] = {}
        self._previous_wakeup = -1
        _watches.add(self)

    def start(self, numbers: Iterable[int], handler: Handler) -> None:
        """Give these signals to `handler`. Only the main thread may call this."""
        self._log = log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`stop` closes it)
        os.pwrite(log.fileno(), b"\0", 0)
        os.set_blocking(log.fileno(), False)
        self.alarm = mmap.mmap(log.fileno(), 1)
        self._handler = handler
        self._previous_handlers = {number: signal.getsignal(number) for number in numbers}
        self._previous_wakeup = signal.set_wakeup_fd(log.fileno())
        _started.append(self)
        self.reinstall()

    def reinstall(self) -> None:
        """Take the signals back, in case the user's code has replaced their handlers."""
        if not self._log:
            return
        for number in self._previous_handlers:
            signal.signal(number, self._handler)
        if (wakeup := signal.set_wakeup_fd(self._log.fileno())) != -1:
            signal.set_wakeup_fd(wakeup)  # it is ours, or a live event loop needs it

    def stop(self) -> None:
        """Put back what `start` replaced."""
        if not self._log:
            return
        _started.remove(self)
        signal.set_wakeup_fd(self._previous_wakeup)
        self._read_log(self._log)
        self._pass_on(self._logged(self._log))
        self._close_log()
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    @property
    def received(self) -> int | None:
        """The stop signal that has arrived, if one has. Any thread may ask."""
        if self.alarm[0] and self._received is None and (log := self._log):
            self._read_log(log)
        return self._received

    def note(self, number: int) -> None:
        """Take a handler's word for a signal, which may have missed the log."""
        self._received = self.alarm[0] = number

    def check(self, error: BaseException | None = None) -> None:
        """Call this when the user's code has returned, or raised `error`.

        It raises KeyboardInterrupt after a stop signal, and it ends a process that the code forked.
        """
        if self._forked:
            end_child(error)
        if self.received:
            raise KeyboardInterrupt

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Run the user's code inside, and `check` however it ends."""
        try:
            yield
        except BaseException as error:
            self.check(error)
            raise
        self.check()

    def _logged(self, log: IO[bytes]) -> bytes:
        return os.pread(log.fileno(), log.tell(), 0)

    def _read_log(self, log: IO[bytes]) -> None:
        numbers = self._logged(log)
        if stops := [number for number in numbers if number in self._previous_handlers]:
            self._received = stops[-1]
        elif self._received is None:  # only the user's own alarms and the like
            self.alarm[0] = 0
            log.seek(0)
            self._pass_on(numbers)

    def _pass_on(self, numbers: bytes) -> None:
        """An outer run or event loop had the descriptor before, and must hear the signals too."""
        if self._previous_wakeup != -1:
            with suppress(OSError):
                os.write(self._previous_wakeup, numbers)

    def _close_log(self) -> None:
        log, self._log = self._log, None
        self.alarm = bytearray(b"\1")
        if log:
            log.close()

    def _disown(self) -> None:
        """In a forked child, which is no driver and must react to signals as any process does."""
        self._forked = True
        self._close_log()
        for number, handler in self._previous_handlers.items():
            if signal.getsignal(number) == self._handler:
                signal.signal(number, handler)
        self._previous_handlers = {}


def current_watch() -> SignalWatch:
    """The watch of the run or worker that this thread serves. Outside one, it sees only forks."""
    if _started and threading.current_thread() is threading.main_thread():
        return _started[-1]
    return SignalWatch()


def _block_signals() -> None:
    """A signal sent to a newborn child must wait until the child has dropped our handlers."""
    if _started:
        _masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _restore_mask() -> None:
    if (mask := _masks.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _disown_all() -> None:
    if _started:
        signal.set_wakeup_fd(-1)
    while _started:
        _started.pop()._disown()
    for watch in _watches:
        watch._disown()
    _restore_mask()


os.register_at_fork(
    before=_block_signals, after_in_parent=_restore_mask, after_in_child=_disown_all
)
