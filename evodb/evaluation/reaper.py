"""Kill process trees. Run as a script, it kills the workers when the driver is gone.

The script reads "+pid" and "-pid" from a pipe that only the driver holds, so the end of the input
means the end of the driver, however it died. It imports nothing from evodb, to stay small.
"""

import os
import signal
import sys
from contextlib import suppress

import psutil


def kill_tree(pid: int) -> None:
    """Kill a process, the group that it leads, and descendants that have left that group."""
    family = []
    with suppress(OSError):
        os.killpg(pid, signal.SIGSTOP)  # so that no child is born while they are listed
    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        family = [leader, *leader.children(recursive=True)]
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


def main() -> None:
    workers: set[int] = set()
    for pid in map(int, sys.stdin):
        if pid > 0:
            workers.add(pid)
        else:
            workers.discard(-pid)
    for pid in workers:
        kill_tree(pid)


if __name__ == "__main__":
    main()
