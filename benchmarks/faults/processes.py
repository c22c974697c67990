"""The processes of a trial. Each is forked from a warm one, so it need not import anything."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import psutil

PATIENCE_SECONDS = 60  # after which a process is taken to hang


class Process:
    """Calls `work` in `folder`. It notes events in the file `log`, and prints beside that."""

    def __init__(self, work: Callable[[], object], folder: Path, log: Path) -> None:
        self.log, self._output = log, log.with_suffix(".output")
        log.touch()
        self._process = get_context("fork").Process(target=self._serve, args=(work, folder))
        self._process.start()
        self.wait_until(lambda: bool(self.logged("started")))

    def _serve(self, work: Callable[[], object], folder: Path) -> None:
        os.setsid()
        os.chdir(folder)
        os.environ["TRIAL_LOG"] = str(self.log)
        # The test may have been started in the background, or under `nohup`.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        with self._output.open("w") as output:
            os.dup2(output.fileno(), sys.stdout.fileno())
            os.dup2(output.fileno(), sys.stderr.fileno())
        self.log.write_text("started\n")
        work()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    @property
    def output(self) -> str:
        return self._output.read_text()

    def logged(self, event: str) -> list[str]:
        """The detail of each such event so far."""
        whole_lines = self.log.read_text().split("\n")[:-1]
        parts = (line.partition(" ") for line in whole_lines)
        return [detail for name, _, detail in parts if name == event]

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Return when the condition holds, or the process has ended."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.alive and not condition():
            assert time.monotonic() < deadline, f"{self.log.name} hangs"
            time.sleep(0.003)

    def wait(self) -> int | None:
        """The exit code."""
        self.wait_until(lambda: False)
        return self._process.exitcode

    def succeed(self) -> None:
        exit_code = self.wait()
        assert exit_code == 0, f"{self.log.name} ended with {exit_code}: {self.output}"

    def end(self) -> None:
        self._process.kill()
        self._process.join()

    def itself(self) -> list[psutil.Process]:
        return [psutil.Process(self._process.pid)] if self.alive else []

    def children(self, recursive: bool = False) -> list[psutil.Process]:
        return [child for each in self.itself() for child in each.children(recursive)]

    def keepers(self, database: str) -> list[psutil.Process]:
        """The keeper is nobody's child, so it is known by its open file and its environment."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if (
                    any(word.endswith("sqlite/keeper.py") for word in process.cmdline())
                    and any(file.path == database for file in process.open_files())
                    and process.environ().get("TRIAL_LOG") == str(self.log)
                ):
                    found.append(process)
        return found


def send(number: signal.Signals, processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
