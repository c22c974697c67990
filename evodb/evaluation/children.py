"""Keep the processes that the user's code starts from becoming drivers themselves."""

import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from evodb.errors import EvodbError


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # the user's code may have closed or replaced it
            stream.flush()


def end_child(error: BaseException | None) -> NoReturn:
    """End a forked child that has left the user's function, as if that were its whole program."""
    exit_code = 1
    try:
        if error is None:
            exit_code = 0
        elif not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif isinstance(error.code, str):
            print(error.code, file=sys.stderr)
        else:
            exit_code = int(error.code or 0) % 256
        flush_streams()
    finally:
        os._exit(exit_code)  # unwinding would commit to the parent's run, and close it


def refuse_reimport() -> None:
    """A process that `multiprocessing` spawns first runs the main script, as `__mp_main__`."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "__mp_main__" and frame.f_code.co_name == "<module>":
            raise EvodbError(
                "a child process is running your script again, and would start a run of its own; "
                'put the calls of evodb under `if __name__ == "__main__":`'
            )
