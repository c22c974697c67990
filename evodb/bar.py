"""The one progress bar, for terminals, notebooks and logs."""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Self

from rich.cells import cell_len, set_cell_size

from evodb.text import clean

_PAUSE = 0.5  # seconds for which the bar stays away after other output
_LONGEST_WAIT = 600.0  # seconds between the lines of a log
_GAUGE_WIDTH = 20
_NOTEBOOK_WIDTH = 130
_SHORT_WORDS = {" evaluations": " evals", "generation ": "gen "}

_drawing = threading.RLock()
_open: list[Bar] = []


class Forecast:
    """When a job will end, at the pace that it has kept since `done` was its share."""

    def __init__(self, done: float = 0.0) -> None:
        self._started, self._first, self._latest = time.monotonic(), done, done
        self._end: float | None = None

    def seconds_left(self, done: float) -> float | None:
        now = time.monotonic()
        if done > self._latest:  # between results, the time left runs down
            self._latest = done
            self._end = now + (now - self._started) * (1 - done) / (done - self._first)
        return None if self._end is None else max(0.0, self._end - now)


class Bar:
    """In a `with` block, a line on stderr that appears once the work has taken `delay` seconds.

    Unless `wanted` says otherwise, it is shown in a notebook and on a terminal.
    """

    def __init__(self, title: str, delay: float = 1.0, wanted: bool | None = None) -> None:
        self._title, self._stream = clean(title), sys.stderr
        self._in_notebook = _in_notebook()
        self._on_terminal = not self._in_notebook and _is_terminal(self._stream)
        if wanted is None:  # a run inside another's fitness function leaves the line to that one
            wanted = (self._in_notebook or self._on_terminal) and not _open
        self.wanted = bool(wanted and self._stream)
        self._forecast, self._started = Forecast(), time.monotonic()
        self._due, self._process = self._started + delay, os.getpid()
        self._line = ""  # as it stands on the screen
        self._display: Any = None

    def __enter__(self) -> Self:
        if self.wanted:
            _open.append(self)
            logging.getLogger("evodb").addFilter(self._make_way)
        return self

    def __exit__(self, *_: object) -> None:
        if self.wanted:
            logging.getLogger("evodb").removeFilter(self._make_way)
            _open.remove(self)
            self.clear()

    def __call__(self, done: float) -> None:
        """Say what share of a job is done."""
        if self.is_due:
            seconds = time.monotonic() - self._started
            self.show(done, f"{done:.0%}  {times(seconds, self._forecast.seconds_left(done))}")

    @property
    def is_due(self) -> bool:
        return self.wanted and time.monotonic() >= self._due

    def show(self, done: float | None, text: str, is_last: bool = False) -> None:
        """Draw, if it is time to. Where a line stays for good, the last corrects it at once."""
        # A run must outlive its terminal, and whoever reads its pipe.
        with _drawing, suppress(OSError, ValueError):
            if not (self._line and not self._on_terminal if is_last else self.is_due):
                return
            now = time.monotonic()
            if self._on_terminal:
                # The line is filled, so that what the user's code prints begins on the next.
                width = os.get_terminal_size(self._stream.fileno()).columns or 80
                self._line = set_cell_size(self._laid_out(done, text, width), width)
                self._write(f"\r{self._line}")
                self._due = now + 0.1
            elif self._in_notebook:
                self._line = self._laid_out(done, text, _NOTEBOOK_WIDTH)
                self._publish()
                self._due = now + 1
            else:
                self._line = f"{self._title}  {text}"
                self._write(f"{self._line}\n")
                self._due = now + min(max(10, now - self._started), _LONGEST_WAIT)

    def clear(self) -> None:
        """Make way for other output. Only on a terminal is the bar in its way."""
        if self._on_terminal and os.getpid() == self._process:
            with _drawing, suppress(OSError, ValueError):
                self._due = max(self._due, time.monotonic() + _PAUSE)
                if self._line:
                    self._line = ""
                    self._write("\r\x1b[K")

    def _make_way(self, record: logging.LogRecord) -> bool:
        self.clear()
        return True

    def _laid_out(self, done: float | None, text: str, width: int) -> str:
        """Where room is short, the gauge gives way first, then long words, then the title."""
        room = min(_GAUGE_WIDTH, width - cell_len(f"{self._title}    {text}"))
        if done is not None and room >= 5:
            is_unicode = "utf" in (self._stream.encoding or "").lower()
            full, empty = "█░" if is_unicode else "#-"
            gauge = (full * int(room * min(done, 1))).ljust(room, empty)
            return f"{self._title}  {gauge}  {text}"
        if room < -2:
            for word, short in _SHORT_WORDS.items():
                text = text.replace(word, short)
        room = min(cell_len(self._title), max(8, width - cell_len(text) - 2))
        return f"{set_cell_size(self._title, room)}  {text}"

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()

    def _publish(self) -> None:
        """One output is updated in place, so a saved notebook holds only its last state."""
        content = {"text/plain": self._line}
        if self._display:
            self._display.update(content, raw=True)
        else:
            display = sys.modules["IPython.display"].display
            self._display = display(content, raw=True, display_id=True)


def clear_bars() -> None:
    for bar in _open:
        bar.clear()


def times(so_far: float, left: float | None) -> str:
    return _clock(so_far) if left is None else f"{_clock(so_far)}, {_clock(left)} left"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours / 24:,.1f} days"
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def _in_notebook() -> bool:
    if "IPython.display" not in sys.modules:
        return False
    return hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty()) and os.environ.get("TERM") != "dumb"
    except AttributeError, ValueError:  # there is no stderr, or it is closed
        return False


# A fork in the middle of a drawing would leave the child with stderr's lock taken for good.
os.register_at_fork(
    before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_drawing.release
)
