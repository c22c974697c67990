"""How evodb knows its own output among a user's files."""

import re

MARK = "made by evodb"  # near the start of every page and picture
ATTEMPT_FOLDER = re.compile(r"individual-(?P<id>\d+)-generation-(?P<generation>\d+)-\w+")


def attempt_prefix(individual: int, generation: int) -> str:
    return f"individual-{individual}-generation-{generation}-"
