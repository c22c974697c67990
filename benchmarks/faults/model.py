"""The user's code of a trial, which is copied into its live folder.

It tells the trial what happens through a log, and takes requests as files in the folder above.
Each call logs a token that is particular to its individual and generation. It returns the token
and the number of its driver as measurements, so the database says which calls were committed.
"""

import os
import shutil
import signal
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

WRONG_SCORE = 1e6


def log(event: str, detail: object = "") -> None:
    with Path(os.environ["TRIAL_LOG"]).open("a") as events:
        events.write(f"{event} {detail}\n")


def copy_folder(folder: Path) -> None:
    with suppress(shutil.Error):  # side files come and go
        shutil.copytree(folder, tempfile.mkdtemp(dir=folder.parent), dirs_exist_ok=True)


def copy_if_asked(place: str) -> None:
    with suppress(FileNotFoundError):
        Path(f"{os.environ['TRIAL_LOG']}.copy-in-{place}").unlink()
        copy_folder(Path.cwd())
        log("copied", place)


def callback(progress: Any) -> None:
    log("generation", progress.generation)
    copy_if_asked("callback")
    # The run dawdles while a slow fault is made, so that it is still live afterwards.
    deadline = time.monotonic() + 0.04
    while Path("../dawdle").exists() and time.monotonic() < deadline:
        time.sleep(0.004)


@contextmanager
def own_handlers() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {number: signal.signal(number, give_up) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def work_is_cut_short() -> bool:
    habit = os.environ["TRIAL_HABIT"]
    try:
        if habit == "handles":
            with own_handlers():
                time.sleep(0.001)
        else:
            time.sleep(0.001)
    except KeyboardInterrupt:
        if habit == "yields":
            raise
        log("swallowed")
        return True
    return False


def scored(rng: Any, fitness: Any) -> dict[str, Any]:
    token = int(rng.integers(2**50))
    log("call", token)
    copy_if_asked("function")
    if work_is_cut_short():
        fitness = fitness + WRONG_SCORE
    elif token % 25 == 0:
        raise RuntimeError("no result")
    return {"fitness": fitness, "token": token, "driver": int(os.environ["TRIAL_DRIVER"])}


def noisy(bits: Any, rng: Any) -> dict[str, Any]:
    return scored(rng, bits.sum() + rng.normal())


def tour(order: Any, rng: Any) -> dict[str, Any]:
    return scored(rng, abs(order[1:] - order[:-1]).sum())


def sphere(x: Any, rng: Any) -> dict[str, Any]:
    return scored(rng, x @ x)


def bowl(x: Any) -> dict[str, Any]:
    """For a script, which also calls it without evodb. So it has no `rng`, and never fails."""
    token = zlib.crc32(x.tobytes())
    log("call", token)
    copy_if_asked("function")
    fitness = x @ x + WRONG_SCORE * work_is_cut_short()
    return {"fitness": fitness, "token": token, "driver": int(os.environ["TRIAL_DRIVER"])}


def two_spheres(x: Any, rng: Any) -> dict[str, Any]:
    return scored(rng, ((x - [[0], [1]]) ** 2).sum(axis=1))
