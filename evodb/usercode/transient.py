"""Recognise, by their form, values that an untouched script gives anew in every process.

A real parameter can have the same form, so recognising a value only turns a refusal into a doubt.
The exceptions are a start time and an empty temporary folder, which can mean nothing else.
"""

import os
import pickle
import random
import re
import socket
import subprocess
import threading
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
lazy import psutil

from evodb.usercode.objects import RANDOM_GENERATORS, digest

MASK = "<transient>"
_FURTHEST_DEADLINE = 30 * 24 * 3600  # seconds
_LONGEST_NAME = 500  # characters; longer text is data
_TIMING = re.compile(r"elapsed|took|(fit|score|setup|load|train|wall|cpu)_?(time|seconds)", re.I)
_RANDOM_NAME = re.compile(
    r"\btmp[a-z0-9_]{8}\b"  # as `tempfile` makes them
    r"|\b[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}\b"  # uuid4
)
_TIME_STAMP = re.compile(
    r"(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,2}(\d\d)\D?(\d\d)(?:\D?(\d\d))?(?:\.\d+)?"
)


def is_start_time(value: Any) -> bool:
    """Whether it is a precise reading that a clock gave during this process."""
    if type(value) is datetime and value.microsecond:
        with suppress(ValueError, OverflowError, OSError):
            return _is_recent(value.timestamp())
    if type(value) is not float or value.is_integer():
        return False
    boot = time.time() - time.monotonic()
    return _is_recent(value) or (_is_measured(value) and _is_recent(boot + value))


def is_in_empty_scratch(text: str) -> bool:
    """Whether a path is, or lies in, a folder that `tempfile` has just made and that is empty."""
    if len(text) > _LONGEST_NAME or not text.startswith("/"):
        return False
    for path in (Path(text), *Path(text).parents):
        with suppress(OSError, ValueError):
            if path.exists():
                return _masked_name(path.name, str(path)) == MASK and not any(path.iterdir())
    return False


def is_transient_number(atom: Any) -> bool:
    """Whether it is this process's id, a reading of a clock, or a deadline counted from now."""
    if type(atom) not in (int, float):
        return False
    now = time.time()
    boot = now - time.monotonic()
    if type(atom) is int and 10**9 < atom < 10**19:  # seconds, milliseconds or nanoseconds
        return any(map(_is_recent, (atom, atom / 1e3, atom / 1e9, boot + atom / 1e9)))
    if _is_measured(atom):
        return _process_start() <= atom < now + _FURTHEST_DEADLINE or _is_recent(boot + atom)
    return _is_recent(atom) if type(atom) is float else _is_process_id(atom)


def is_transient_object(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, datetime):
        with suppress(ValueError, OverflowError, OSError):
            return is_transient_number(datetime.timestamp(value))
    if kind is time.struct_time:
        return _is_recent(time.mktime(value))
    if kind is uuid.UUID:
        return value.version in (1, 4)
    return issubclass(kind, subprocess.Popen | threading.Thread)


def generator_state(value: Any) -> str | None:
    """A digest of the state of a random generator, which may or may not have been seeded.

    NumPy's global generator is left out: each of SciPy's distributions holds it, mostly unused.
    """
    if not issubclass(type(value), RANDOM_GENERATORS) or isinstance(value, random.SystemRandom):
        return None
    if value.random == np.random.random:
        return None
    return digest(pickle.dumps(value.__getstate__() or value.bit_generator.state))


def is_timing(name: str, value: Any) -> bool:
    """Whether its name shows that a value says how long something took."""
    return _is_measured(value) and bool(_TIMING.search(name))


def is_scikit_learn_timing(name: str, value: Any) -> bool:
    """These are known to mean nothing, so a fitted search resumes without a warning."""
    if type(value) is np.ndarray:
        return name in ("mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time")
    return name == "refit_time_"


def masked_text(text: str, start: str) -> str:
    """The text with `MASK` for each name or time of this process that comes after `start`."""
    if len(text) > _LONGEST_NAME:
        return text
    if text == socket.gethostname():
        return MASK
    rest = text.removeprefix(start)
    if "/" in rest:
        names = rest.split("/")
        rest = "/".join(
            _masked_name(name, path=start + "/".join(names[: index + 1]))
            for index, name in enumerate(names)
        )
    return start + _RANDOM_NAME.sub(MASK, _TIME_STAMP.sub(_masked_stamp, rest))


def _masked_name(name: str, path: str) -> str:
    """A path that is private and new is taken for one that `tempfile` made with a prefix."""
    with suppress(OSError, ValueError):
        status = os.lstat(path)
        is_private_and_new = not status.st_mode & 0o077 and _is_recent(status.st_ctime)
        if len(name) >= 8 and is_private_and_new and not Path.cwd().is_relative_to(path):
            return MASK
    return re.sub(
        r"\d+", lambda number: MASK if _is_process_id(int(number[0])) else number[0], name
    )


def _masked_stamp(stamp: re.Match[str]) -> str:
    year, month, day, hour, minute, second = (int(part or 0) for part in stamp.groups())
    with suppress(ValueError):
        for zone in (None, UTC):
            moment = datetime(year, month, day, hour, minute, second, tzinfo=zone).timestamp()
            if _process_start() - 60 <= moment <= time.time():  # a stamp may lack its seconds
                return MASK
    return stamp.group()


def _is_measured(value: Any) -> bool:
    return type(value) is float and round(value, 4) != value


def _is_process_id(value: Any) -> bool:
    """A container's first processes have small ids, which are too common as numbers."""
    return type(value) is int and value > 100 and value == os.getpid()


def _is_recent(seconds: float) -> bool:
    return _process_start() <= seconds <= time.time()


@cache
def _process_start() -> float:
    return psutil.Process().create_time() - 2  # the system reports it only roughly
