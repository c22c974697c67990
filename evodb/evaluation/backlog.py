"""Cut what is left to score into chunks: large for quick functions, small for slow ones."""

from collections import deque
from math import ceil

from evodb.evaluation.scorer import pieces
from evodb.events import Results, Status, Task

_CHUNK_SECONDS = 0.05  # about the most work in a chunk of several individuals


class Backlog:
    """The individuals that no worker has yet. `overhead` is about the seconds a chunk costs."""

    def __init__(
        self, objectives: int, batch: bool, timeout: float | None, overhead: float
    ) -> None:
        self._objectives, self._batch = objectives, batch
        self._timeout, self._overhead = timeout, overhead
        self._waiting: deque[Task] = deque()
        self._total = 0
        self._seconds = self._scored = 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, task: Task) -> None:
        if len(task):
            self._waiting.append(task)
            self._total = len(task)
            self._seconds /= 2  # older timings fade
            self._scored /= 2

    def clear(self) -> None:
        self._waiting.clear()

    def put_back(self, task: Task) -> None:
        if len(task):
            self._waiting.appendleft(task)

    def take(self, workers: int) -> Task:
        task = self._waiting.popleft()
        size = max(1, self._size(len(task), workers))
        self.put_back(task[size:])
        return task[:size]

    def observe(self, results: Results) -> None:
        self._seconds += float(results.seconds.sum())
        self._scored += len(results.ids)

    def blame(self, call: Task, status: Status, message: str, seconds: float) -> Results | None:
        """The failure of a call that never returned. A batch is tried again in pieces instead."""
        if len(call) > 1:
            self._waiting.extendleft(reversed(pieces(call)))
            return None
        results = Results.failed(call.ids, self._objectives, status, message)
        results.seconds[:] = seconds
        return results

    def _size(self, left: int, workers: int) -> int:
        share = ceil(self._total / workers)
        rate = self._scored / max(self._seconds, 1e-9)  # individuals a second; 0 until known
        if self._batch:
            # A batch has the time of one individual, or a slow row could hide among quick ones.
            if self._timeout and rate:
                return min(share, int(rate * self._timeout / 2))
            return share
        if workers == 1:
            return share
        # Chunks shrink towards the end, so that the workers finish together.
        shrinking = min(left / (2 * workers), rate * _CHUNK_SECONDS)
        return min(share, int(max(shrinking, rate * self._overhead)))
