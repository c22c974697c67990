"""Scores that come from a lab or a queue, through `tell`."""

from pathlib import Path

from evodb.problems.base import Problem


class ExternalProblem(Problem):
    def executor(self, attempts_folder: Path) -> None:
        return None
