"""Says early, once, how large a run will be, and pauses it while the disk still has room.

The writer's thread calls it after each commit, so a generation costs nothing.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

from evodb.settings import RECORDED
from evodb.store.reader import Reader
from evodb.text import amount_of_bytes

_LEAST_RESERVE = 128 << 20
_RESERVED_SHARE, _MOST_RESERVE = 0.1, 50e9  # of the disk, and in bytes
_COMMITS_AHEAD = 4  # that still need room once a pause is called for
_LARGE_BYTES = 1e9
_SAMPLE_BYTES, _SAMPLE_SECONDS = 4 << 20, 2.0  # from which growth can be told
_MOST_OVER_ESTIMATE = 10  # growth beyond this many times the writer's estimate is another run's


class _Sample(NamedTuple):
    seconds: float
    written: int
    spent: dict[str, float]  # the share of each budget


class DiskWatch:
    def __init__(
        self, reader: Reader, keep_free: float | None, spent: Callable[[float], dict[str, float]]
    ) -> None:
        """`keep_free` is in GB. `spent` gives the share of each budget after so many seconds."""
        self._database, self._record, self._spent = reader.database, reader.record, spent
        self._keep_free = None if keep_free is None else keep_free * 1e9
        self._has_budgets = reader.settings.evolution.strategy != RECORDED
        self._initial_size, self._born_before = self._database.size(), self._record.individuals
        self._estimate = self._written = self._margin = 0
        self._first: _Sample | None = None
        self._has_told = False

    def check(self, size: int, commit_bytes: int) -> str | None:
        """Given the database's size and a guess at the last commit's, why to pause, if at all."""
        self._estimate += commit_bytes
        self._written = max(0, min(size - self._initial_size, _MOST_OVER_ESTIMATE * self._estimate))
        room = self._database.room()
        self._margin = _COMMITS_AHEAD * commit_bytes
        if not self._has_told:
            self._forecast(room)
        if room >= self._reserve(self._run_bytes()):
            return None
        return (
            f"the database's disk is nearly full, with {amount_of_bytes(room)} left for other "
            "work; make room or lower evaluation.keep_free (in GB), then resume"
        )

    def _run_bytes(self) -> float:
        """With what it wrote before it was resumed, or each resume would take more of the rest."""
        born = self._record.individuals - self._born_before
        if self._written < _SAMPLE_BYTES or born <= 0:
            return self._written
        return self._written + min(self._initial_size, self._written * self._born_before / born)

    def _reserve(self, run_bytes: float) -> float:
        """By default a run leaves as much as it takes, up to a share of the disk."""
        if self._keep_free is not None:
            return self._keep_free + self._margin
        if run_bytes <= _LEAST_RESERVE:
            return _LEAST_RESERVE + self._margin
        share = min(_RESERVED_SHARE * self._database.capacity(), _MOST_RESERVE)
        return max(_LEAST_RESERVE, min(share, run_bytes)) + self._margin

    def _forecast(self, room: float) -> None:
        seconds = self._record.seconds
        now = _Sample(seconds, self._written, self._spent(seconds) if self._has_budgets else {})
        if not self._first:  # the first generation has a table to store, and code to compile
            self._first = now if self._record.generation >= 0 else None
            return
        grown, elapsed = now.written - self._first.written, seconds - self._first.seconds
        if grown < _SAMPLE_BYTES or elapsed < _SAMPLE_SECONDS:
            return
        an_hour = grown / elapsed * 3600
        if not now.spent:
            if an_hour >= _LARGE_BYTES and now.written >= _LARGE_BYTES / 10:
                self._tell(f"writes about {amount_of_bytes(an_hour)} an hour", room)
            return
        # The budget that runs out first ends the run.
        gains = {rule: share - self._first.spent[rule] for rule, share in now.spent.items()}
        rests = [(1 - now.spent[rule]) / gain for rule, gain in gains.items() if gain > 0]
        to_come = grown * max(0, min(rests, default=0))
        total = self._run_bytes() + to_come
        will_pause = to_come > 0 and room - to_come < self._reserve(total)
        if will_pause or (total >= _LARGE_BYTES and to_come >= _LARGE_BYTES / 10):
            figures = f"{amount_of_bytes(total)} if it uses up its budget"
            self._tell(f"will take about {figures}", room, will_pause)

    def _tell(self, finding: str, room: float, will_pause: bool = False) -> None:
        self._has_told = True
        if room == float("inf"):
            outlook = "The server's free space cannot be seen, so it will not pause for it."
        else:
            outlook = f"The disk has {amount_of_bytes(room)} free"
            # The run and the free space meet halfway, unless the reserve is less than that.
            left = amount_of_bytes(min(room, self._reserve((room + self._run_bytes()) / 2)))
            pause = f", so it will pause with about {left} left (evaluation.keep_free)."
            outlook += pause if will_pause else "."
        logging.getLogger("evodb").warning("Run %s %s. %s", self._record.name, finding, outlook)
