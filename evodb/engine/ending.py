"""Why a driver stopped."""

from dataclasses import dataclass

from evodb.store.runs import RunStatus

ASKED_TO_STOP = "asked to stop"  # the reason after `evodb stop`


@dataclass
class Ending(Exception):
    """`detail` is the user's traceback, or the like."""

    status: RunStatus
    reason: str
    detail: str = ""
    signal: int | None = None
