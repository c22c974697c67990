"""As Python exits it searches every library for garbage, which takes a third of a short command."""

import atexit
import gc

lazy from evodb.usercode import loading


def spare_libraries() -> None:
    """Hide all objects from that search but those of the user's code, which may have files to
    flush."""
    atexit.register(gc.freeze)
    loading.before_first_load.append(_freeze_now)


def _freeze_now() -> None:
    atexit.unregister(gc.freeze)
    gc.freeze()
