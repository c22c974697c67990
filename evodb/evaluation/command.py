"""An outside program as the fitness: the genome goes in as JSON, and the score comes out."""

import json
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evodb.evaluation.folders import attempt_folder
from evodb.evaluation.returns import Outcome
from evodb.events import Status, Task
from evodb.genomes.base import Genome
from evodb.randomness import scoring_stream
from evodb.usercode.programs import find_program, named_path

STDERR_BYTES = 2000
_STDOUT_BYTES = 1 << 20
_POLL_SECONDS = 0.05


def ending(exit_code: int) -> str:
    """How a process ended, in words."""
    with suppress(ValueError):
        return f"exit code {exit_code} (killed by {signal.Signals(-exit_code).name})"
    return f"exit code {exit_code}"


class CommandFitness:
    """Runs `command`, with no shell, in a new folder for each attempt."""

    batch = False

    def __init__(
        self,
        command: list[str],
        folder: Path,
        attempts_folder: Path,
        genome: Genome,
        objectives: int,
        seed: int,
        names: Sequence[str] = (),
    ) -> None:
        self.command = [str(find_program(command, folder))]
        for argument in command[1:]:
            text, path = named_path(argument, folder)
            self.command.append(f"{text}{path or ''}")
        self.attempts_folder = attempts_folder.absolute()
        self.genome = genome
        self.objectives, self.names = objectives, names
        self.seed = seed
        # This is given the end of stderr as it grows, which a time-out would otherwise lose.
        self.on_stderr: Callable[[bytes], None] | None = None

    def calls(self, task: Task) -> tuple[Callable[[Any], Any], Iterable[Any]]:
        """A function of one argument, and its argument for each individual."""
        return self._attempt, (task[row : row + 1] for row in range(len(task)))

    def _attempt(self, task: Task) -> Any:
        individual, generation = int(task.ids[0]), task.generations[0]
        environment = os.environ | {
            "EVODB_ID": str(individual),
            "EVODB_GENERATION": str(generation),
            "EVODB_SEED": str(scoring_stream(self.seed, generation, individual).integers(2**31)),
        }
        with (
            attempt_folder(self.attempts_folder, individual, generation) as folder,
            # A file, unlike a pipe, cannot block on a program that never reads it.
            tempfile.TemporaryFile() as genome,
        ):
            genome.write(json.dumps(self.genome.described(task.genomes[0])).encode() + b"\n")
            genome.seek(0)
            try:
                with subprocess.Popen(
                    self.command,
                    stdin=genome,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=folder,
                    env=environment | {"PWD": str(folder)},
                ) as process:
                    stdout, stderr = self._read_tails(process)
            finally:
                if self.on_stderr:
                    self.on_stderr(b"")
        return _outcome(process.returncode, stdout, stderr)

    def _read_tails(self, process: subprocess.Popen[bytes]) -> tuple[str, str]:
        """Read until the program ends, even if a child that it left keeps the pipes open."""
        assert process.stdout and process.stderr
        stdout, stderr = bytearray(), bytearray()
        deadline = float("inf")
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, (stdout, _STDOUT_BYTES))
            selector.register(process.stderr, selectors.EVENT_READ, (stderr, STDERR_BYTES))
            while selector.get_map() and time.monotonic() < deadline:
                if process.poll() is not None:
                    deadline = min(deadline, time.monotonic() + _POLL_SECONDS)
                for key, _ in selector.select(_POLL_SECONDS):
                    tail, limit = key.data
                    if not (data := os.read(key.fd, _STDOUT_BYTES)):
                        selector.unregister(key.fileobj)
                    elif not (data.isspace() and tail.endswith(b"\n")):
                        tail += data
                        del tail[:-limit]
                        if tail is stderr and self.on_stderr:
                            self.on_stderr(bytes(stderr))
        return stdout.decode(errors="replace"), stderr.decode(errors="replace")


def _outcome(exit_code: int, stdout: str, stderr: str) -> Any:
    message = f"{ending(exit_code)}\n{stderr}".rstrip()
    if exit_code:
        status = Status.CRASHED if exit_code < 0 else Status.ERROR
        return Outcome(status, message, exit_code=exit_code)
    lines = stdout.strip().splitlines()
    line = lines[-1].strip() if lines else ""
    try:
        returned = json.loads(line)
    except ValueError, RecursionError:
        try:
            returned = float(line)  # C and Fortran print nan, inf and .5, which are not JSON
        except ValueError:
            got = repr(line[:200]) if line else "no output"
            expected = "expected a JSON number, list or object as the last line of stdout"
            return Outcome(Status.ERROR, f"{expected}, got {got}\n{message}")
    return Outcome(Status.OK, message, returned) if stderr.strip() else returned
