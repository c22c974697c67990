"""An executor on a simulated clock, so that asynchronous runs are quick and repeatable."""

import heapq
from collections import deque

import numpy as np

from evodb.evaluation.executors import Executor
from evodb.evaluation.scorer import Scorer
from evodb.problems import base


class Killed(BaseException):
    pass


class Timed(Executor):
    """Each call takes a heavy-tailed time. After `life` results it is killed."""

    def __init__(self, fitness, workers, life):
        self.scorer, self.size, self.life = Scorer(fitness), workers, life
        self.rng, self.now, self.busy = np.random.default_rng(0), 0.0, 0.0
        self.waiting, self.running = deque(), []

    @property
    def workers(self):
        return self.size

    def score(self, task, report, leave=0):
        self.waiting += (task[row : row + 1] for row in range(len(task)))
        while len(self.waiting) + len(self.running) > leave:
            while self.waiting and len(self.running) < self.size:
                one, seconds = self.waiting.popleft(), min(0.05 + 0.2 * self.rng.pareto(1.5), 3)
                heapq.heappush(self.running, (self.now + seconds, int(one.ids[0]), one))
                self.busy += seconds
            if not self.life:
                raise Killed
            self.life -= 1
            self.now, _, one = heapq.heappop(self.running)
            self.scorer.score(one, report)

    def close(self):
        self.scorer.close()


def use_timed(monkeypatch, life=-1):
    """Returns the list that each run's executor is added to."""
    made = []

    def make(fitness, workers, timeout, dask):
        made.append(Timed(fitness, workers, life))
        return made[-1]

    monkeypatch.setattr(base, "make_executor", make)
    return made
