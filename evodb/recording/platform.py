"""What a run was computed on. Replay is exact anywhere; scoring and breeding, on a like machine."""

import platform
import re
from functools import cache
from importlib.metadata import version

import numba
import numpy as np
from llvmlite import binding

from evodb.store import summaries
from evodb.store.reader import Reader

STARTED, RESUMED, FORKED = "started", "resumed", "forked"  # the notes that name a platform

_CPU = ", CPU "
_ROUNDING_FEATURES = {"avx", "avx2", "avx512f", "fma", "neon", "sve"}


@cache
def cpu() -> str:
    """The processor as Numba and NumPy use it, which decides how their sums are rounded."""
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    enabled = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return " ".join([name, *sorted(enabled & _ROUNDING_FEATURES), *extensions[-1:]])


@cache
def description() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("evodb", "numpy", "numba"))
    system = f"{platform.system()} {platform.machine()}"
    return f"{packages}, Python {platform.python_version()}, {system}{_CPU}{cpu()}"


def last_cpu(reader: Reader) -> str | None:
    """The processor on which the run last went on, if that was recorded."""
    details = summaries.note_details(reader, (STARTED, RESUMED, FORKED))
    return details[-1].rpartition(_CPU)[2] if details and _CPU in details[-1] else None


def python() -> str:
    return ".".join(platform.python_version_tuple()[:2])


def last_python(reader: Reader) -> str | None:
    """The minor version on which the run last went on."""
    details = summaries.note_details(reader, (STARTED, RESUMED, FORKED))
    found = re.findall(r"Python (\d+\.\d+)", " ".join(details))
    return found[-1] if found else None


def made_only_here(reader: Reader) -> bool:
    """Whether every score came from these versions on this kind of processor."""
    details = summaries.note_details(reader, (STARTED, RESUMED, FORKED))
    return set(details) == {description()}
