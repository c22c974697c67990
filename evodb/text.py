"""Users' text, on its way into a database or onto a terminal."""

import re
from typing import Any

MESSAGE_LENGTH = 4000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def clean(text: str) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def storable(text: str) -> str:
    """Text of bounded length that both databases accept."""
    if len(text) > MESSAGE_LENGTH:
        half = MESSAGE_LENGTH // 2
        text = f"{text[:half]}\n[...]\n{text[-half:]}"
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def brief(value: Any, digits: int = 6, width: int = 0) -> str:
    """A value for people, cut to `width` if that is given."""
    if isinstance(value, float):
        text = f"{value:.{digits}g}"
    elif isinstance(value, list | tuple):
        text = ", ".join(entry(each, digits) for each in value)
    elif isinstance(value, dict):
        text = ", ".join(f"{name} = {entry(each, digits)}" for name, each in value.items())
    elif hasattr(value, "expression"):
        text = value.text(digits)
    else:
        text = "none" if value is None else str(value)
    return text[: width - 1] + "…" if 0 < width < len(text) else text


def entry(value: Any, digits: int = 6) -> str:
    """One value among others, into which a list must not run."""
    if isinstance(value, list | tuple):
        return f"[{brief(value, digits)}]"
    return "None" if value is None else brief(value, digits)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def amount_of_bytes(count: float) -> str:
    """Such as 240 MB or 1.5 GB."""
    units = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"))
    scale, unit = next((each for each in units if count >= each[0]), (1e3, "kB"))
    return f"{count / scale:,.{1 if count < 10 * scale else 0}f} {unit}"
