"""Users' text, on its way into a database or onto a terminal."""

import re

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
