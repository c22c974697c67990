"""Values that belong to one process, so that an untouched script gives others each time.

Recognising too much does little harm: two values pass for equal only if both were recognised.
"""

import os
import pickle
import random
import re
import socket
import stat
import subprocess
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

RANDOM_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_FURTHEST_DEADLINE = 30 * 24 * 3600  # seconds
_LONGEST_NAME = 500  # characters; longer text is data
_TIMING = re.compile(r"elapsed|took|(fit|score|setup|load|train|wall|cpu)_?(time|seconds)", re.I)
_SCIKIT_LEARN_TIMINGS = re.compile(r"(mean_|std_)?(fit|score)_time")
_RANDOM_NAME = re.compile(
    r"\btmp[a-z0-9_]{8}\b"  # as `tempfile` makes them
    r"|\b[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}\b"  # uuid4
)
_TIME_STAMP = re.compile(
    r"(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,2}(\d\d)\D?(\d\d)(?:\D?(\d\d))?(?:\.\d+)?"
)
MASK = "<transient>"


@dataclass(frozen=True)
class _Timing:
    seconds: Any


def masked(atom: Any) -> Any:
    """A number or text, with `MASK` in place of whatever belongs to this process."""
    if type(atom) is str and len(atom) <= _LONGEST_NAME:
        return _masked_text(atom)
    if type(atom) is float and _is_clock_reading(atom):
        return MASK
    if type(atom) is int and (_is_process_id(atom) or _is_whole_clock_reading(atom)):
        return MASK
    return atom


def is_transient(value: Any) -> bool:
    """Whether an object is a recent time, a timing, a random identifier, a process or a thread."""
    kind = type(value)
    if issubclass(kind, datetime):
        with suppress(ValueError, OverflowError, OSError):
            return _is_clock_reading(datetime.timestamp(value))
    if kind is time.struct_time:
        return _is_recent(time.mktime(value))
    if kind is uuid.UUID:
        return value.version in (1, 4)
    return issubclass(kind, _Timing | subprocess.Popen | threading.Thread)


def marked(name: Any, value: Any) -> Any:
    """The value, made transient if its name shows that it says how long something took."""
    return _Timing(value) if _is_timing(name, value) else value


def generator_state(generator: Any) -> bytes:
    """The state of a random generator, which may or may not have been seeded."""
    if isinstance(generator, random.SystemRandom):
        return b""
    return pickle.dumps(generator.__getstate__() or generator.bit_generator.state)


def _is_timing(name: Any, value: Any) -> bool:
    if type(name) is not str:
        return False
    if type(value) is np.ndarray:
        return bool(_SCIKIT_LEARN_TIMINGS.fullmatch(name))
    return type(value) is float and _looks_measured(value) and bool(_TIMING.search(name))


@cache
def _process_start() -> float:
    import psutil

    return psutil.Process().create_time() - 2  # the system reports it only roughly


def _is_process_id(number: int) -> bool:
    """A container's first processes have small ids, which are too common as numbers."""
    return number > 100 and number == os.getpid()


def _is_recent(seconds: float) -> bool:
    return _process_start() <= seconds <= time.time()


def _looks_measured(number: float) -> bool:
    return round(number, 4) != number


def _is_clock_reading(number: float) -> bool:
    """Whether `time.time` or `time.monotonic` gave it, or it is a deadline counted from now."""
    now = time.time()
    if number >= _process_start():
        return number <= now or (number < now + _FURTHEST_DEADLINE and _looks_measured(number))
    return _is_recent(number + now - time.monotonic()) and _looks_measured(number)


def _is_whole_clock_reading(number: int) -> bool:
    """Whether it is a recent time in seconds, milliseconds or nanoseconds."""
    if not 10**9 < number < 10**19:
        return False
    since_boot = number / 1e9 + time.time() - time.monotonic()
    return any(map(_is_recent, (number, number / 1e3, number / 1e9, since_boot)))


def _masked_text(text: str) -> str:
    if text == _host_name():
        return MASK
    if "/" in text:
        text = "/".join(_masked_parts(text))
    return _RANDOM_NAME.sub(MASK, _TIME_STAMP.sub(_masked_stamp, text))


@cache
def _host_name() -> str:
    return socket.gethostname()


def _masked_parts(path: str) -> list[str]:
    parts = path.split("/")
    return [
        MASK
        if len(part) >= 8 and _is_temporary("/".join(parts[: index + 1]))
        else re.sub(r"\d+", _masked_process_id, part)
        for index, part in enumerate(parts)
    ]


def _masked_process_id(digits: re.Match[str]) -> str:
    return MASK if _is_process_id(int(digits.group())) else digits.group()


def _is_temporary(path: str) -> bool:
    """Whether a path is private and new, as those of `tempfile` are under any prefix."""
    try:
        status = os.lstat(path)
        private = not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        return private and _is_recent(status.st_ctime) and not Path.cwd().is_relative_to(path)
    except (OSError, ValueError):
        return False


def _masked_stamp(stamp: re.Match[str]) -> str:
    year, month, day, hour, minute, second = (int(part or 0) for part in stamp.groups())
    with suppress(ValueError):
        for zone in (None, UTC):
            moment = datetime(year, month, day, hour, minute, second, tzinfo=zone).timestamp()
            if _process_start() - 60 <= moment <= time.time():  # a stamp may lack its seconds
                return MASK
    return stamp.group()
