"""Compares the output that a page shows with what the product printed just now.

The words after a fence's `output` say how closely the two must agree:

- Nothing: word for word, apart from spacing, times, sizes on disk and the last digits of decimals.
- `rounding`: the run's history hangs on how the CPU rounds. Rewriting adds a digest of the
  platform, as in `rounding=1a2b3c`. There they agree word for word, and elsewhere in their wording.
- `varies`: the output hangs on the clock or on another library, so only the wording must agree.
"""

import hashlib
import math
import re
from importlib.metadata import version
from platform import libc_ver

from evodb.operators.catalogue import OPERATORS
from evodb.recording import platform

MEASURED = re.compile(r"[\d,.]+ (?:s|[kMG]B)\b|\d{4}-\d\d-\d\d[T ][\d:.+Z]+")
TOKEN = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?|\w+|\S")
DECIMAL = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+")
# Words that one history has and another lacks.
INCIDENTAL = {*OPERATORS, "sqrt", "square", "silent", "with", "then", "same", "phenotype"}


def this_platform():
    libraries = [*libc_ver(), *map(version, ("scipy", "sympy"))]
    return hashlib.sha256(f"{platform.description()} {libraries}".encode()).hexdigest()[:6]


def agrees(shown, printed, marks):
    if "varies" in marks:
        return same_wording(shown, printed)
    if updated(marks) != marks:  # it hangs on rounding, and was written on another platform
        return same_wording(shown, printed)
    return same_text(shown, printed)


def same_text(shown, printed):
    first, second = (TOKEN.findall(MEASURED.sub("", text)) for text in (shown, printed))
    return len(first) == len(second) and all(map(same_token, first, second, strict=True))


def same_token(first, second):
    if DECIMAL.fullmatch(first) and DECIMAL.fullmatch(second):
        return math.isclose(float(first), float(second), rel_tol=1e-3)
    return first == second


def same_wording(shown, printed):
    """Most of the words shown are still printed. Another history may drop or swap a sentence."""
    first, second = (set(re.findall(r"[a-z_]{4,}", text)) - INCIDENTAL for text in (shown, printed))
    return bool(printed.strip()) and len(first & second) >= len(first) / 2


def updated(marks):
    """The marks of a block that has been rewritten here."""
    here = f"rounding={this_platform()}"
    return [here if mark.startswith("rounding") else mark for mark in marks]
