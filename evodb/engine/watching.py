"""A run's progress bar. A thread polls the driver, which spends no time on it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

import numpy as np

from evodb.bar import Bar, Forecast, times
from evodb.engine.driver import Driver
from evodb.errors import require
from evodb.settings import RECORDED
from evodb.store import summaries

_DELAY = 0.5  # seconds; a run that is over by then shows nothing
_POLL_SECONDS = 0.25
_NOTABLE_GB_AN_HOUR = 1.0


class _Gauge:
    """Reads a driver while another thread runs it, so it changes nothing, and makes no query."""

    def __init__(self, driver: Driver) -> None:
        self.driver, self._started = driver, time.monotonic()
        self._seconds_before, self._made_before = driver.record.seconds, driver.state.evaluations
        if driver.experiment.problem.caps_calls and not driver.calls:
            self._made_before, _ = summaries.calls_made(driver.reader, cached=False)
        self._forecasts = {rule: Forecast(share) for rule, share in self._shares().items()}

    @property
    def _made(self) -> int:
        driver = self.driver
        return driver.calls.made if driver.calls else self._made_before + driver.attempts

    @property
    def _is_recording(self) -> bool:
        return hasattr(self.driver, "recorder")

    def _shares(self) -> dict[str, float]:
        """The share of each budget that is spent, with what the open generation has had."""
        if self.driver.experiment.settings.evolution.strategy == RECORDED:
            return {}  # only the script knows when it will end
        driver, state, opened = self.driver, self.driver.state, self.driver.open
        seconds = driver.recorder.writer.seconds if self._is_recording else self._seconds_before
        shares = driver.stopper.spent(state, seconds)
        if (last := driver.stopper.stop.generations) is not None:
            tried = opened.attempts if opened else np.zeros(0)
            part = np.count_nonzero(tried) / max(1, len(tried))
            shares["generations"] = (state.generation + 1 + part) / (last + 1)
        return {rule: min(1.0, float(share)) for rule, share in shares.items()}

    def read(self, is_last: bool = False) -> tuple[float | None, str]:
        """The share of the nearest budget that is spent, and the bar's text."""
        driver, record, shares = self.driver, self.driver.record, self._shares()
        done, cap = max(shares.values(), default=None), driver.stopper.stop.evaluations
        count = f"{self._made:,}/{cap:,}" if cap else f"{self._made:,}"
        parts = ["1 evaluation" if count == "1" else f"{count} evaluations"]
        if done is not None and not cap:
            parts.insert(0, f"{int(100 * done)}%")
        if record.failures:
            parts.append(f"{record.failures:,} failed")
        is_over = is_last or done == 1
        generation = driver.state.generation + (not is_over or bool(driver.open))
        parts.append(f"generation {max(0, generation):,}")
        if (best := record.best_fitness) is not None:
            parts.append(f"best {best:.6g}")
        forecasts = [self._forecasts[rule].seconds_left(share) for rule, share in shares.items()]
        left = min((each for each in forecasts if each is not None), default=None)
        seconds = time.monotonic() - self._started
        parts.append(times(self._seconds_before + seconds, None if is_last else left))
        written = driver.bytes_written if self._is_recording else 0
        if (rate := written / 1e9 / (max(1, seconds) / 3600)) >= _NOTABLE_GB_AN_HOUR:
            parts.append(f"{rate:,.1f} GB/h")
        return done, "  ".join(parts)


def check_progress(progress: object) -> None:
    """Call this before a run is made or claimed."""
    is_flag = progress is None or isinstance(progress, int | np.bool_)
    require(is_flag, "progress is True or False; a function of yours goes in callback=")


@contextmanager
def watching(driver: Driver, progress: bool | None) -> Iterator[None]:
    """Show the bar while `driver` runs, if `progress` or the place calls for one."""
    with Bar(driver.record.name, _DELAY, progress) as bar:
        if not bar.wanted:
            yield
            return
        gauge, ended = _Gauge(driver), threading.Event()

        def poll() -> None:
            while not ended.wait(_POLL_SECONDS):
                bar.show(*gauge.read())

        # The context tells a notebook which cell the bar belongs to.
        thread = threading.Thread(
            target=copy_context().run, args=(poll,), name="evodb-bar", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            bar.show(*gauge.read(is_last=True), is_last=True)
