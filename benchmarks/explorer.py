"""The explorer: how soon its pages answer, and what watching costs a run."""

import json
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import evodb

from .harness import SEEDS, scratch, seconds, table
from .workloads import rastrigin

BOX = evodb.Reals(10, -5, 5)
PAGES = ("", "/individuals", "/individuals/best", "/ancestry/best")
_SEARCH = {"direction": "minimize", "strategy": "genetic", "population": 500, "batch": True}


def _scores(points: Any) -> Any:
    return np.array([rastrigin(point) for point in points])


@contextmanager
def _served(db: Any) -> Iterator[str]:
    command = [sys.executable, "-m", "evodb", "explore", "--port", "0", "--db", str(db)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server.stdout.readline().decode().strip().removesuffix("/")
        finally:
            server.terminate()


def _panels(url: str, address: str) -> dict[str, Any]:
    with urllib.request.urlopen(f"{url}/panels{address}") as answer:
        return dict(json.load(answer).get("panels", {}))


def _times(url: str, address: str) -> tuple[float, float, float]:
    """Seconds until the first answer, until the whole page, and for that page again."""
    started = time.perf_counter()
    found, first = _panels(url, address), time.perf_counter() - started
    while any(each["progress"] is not None for each in found.values()):
        found = _panels(url, address)
    return first, time.perf_counter() - started, seconds(lambda: _panels(url, address))


def _pages(seed: int) -> dict[tuple[str, str], tuple[float, ...]]:
    found = {}
    with scratch() as db:
        evodb.evolve(_scores, BOX, generations=2000, seed=seed, db=db, **_SEARCH)
        x = np.random.default_rng(0).uniform(1, 5, (100, 4))
        size = {"population": 1000, "generations": 1000, "perfect": False}
        evodb.fit(x, np.sin(x).prod(axis=1), seed=seed, db=db, **size)
        with _served(db) as url:
            for run, name in enumerate(("a million vectors", "a million formulas"), 1):
                for page in PAGES:
                    found[name, page or "/"] = _times(url, f"/runs/{run}{page}")
    return found


def _rows() -> Iterator[tuple[Any, ...]]:
    turns = [_pages(seed) for seed in range(1, SEEDS + 1)]
    for page in turns[0]:
        yield *page, *np.median([turn[page] for turn in turns], axis=0)
    with scratch() as db:
        evodb.evolve(
            rastrigin, BOX, direction="minimize", generations=0, population=2, repeat=2000, db=db
        )
        times = []
        for _ in range(SEEDS):
            with _served(db) as url:  # a server keeps the pages that it has made
                times.append(_times(url, "/"))
        yield "2,000 runs", "/", *np.median(times, axis=0)


def _watched(is_watched: bool, seed: int) -> tuple[float, float]:
    """A run's seconds; and the most that its page was behind it, asked as a browser asks."""
    with scratch() as db:
        evodb.evolve(_scores, BOX, generations=1, db=db, **_SEARCH)
        closed, lags, done = {}, [0.0], threading.Event()

        def watch() -> None:
            shown = 0
            while not done.wait(0.8):
                if blocks := _panels(url, "/runs/2").get("headline", {}).get("blocks"):
                    if shown:  # the generation after that which the page had until now
                        lags.append(time.time() - closed.get(shown + 1, time.time()))
                    shown = int(
                        blocks[0].split("generations</dt><dd>")[1].split("<")[0].replace(",", "")
                    )

        with _served(db) as url:
            _times(url, "/runs/1")
            watcher = threading.Thread(target=watch if is_watched else None)
            watcher.start()
            note = {"callback": lambda now: closed.setdefault(now.generation, time.time()) and None}
            run = evodb.evolve(_scores, BOX, generations=2500, seed=seed, db=db, **_SEARCH, **note)
            done.set()
            watcher.join()
        return run.seconds, max(lags)


def explorer() -> None:
    names = ("", "page", "first answer", "whole", "again")
    table("Seconds until a page is there", names, _rows())
    turns = np.array([[_watched(each, seed) for each in (False, True)] for seed in range(SEEDS)])
    (alone, _), (watched, lag) = np.median(turns, axis=0)
    table("A watched run", ("seconds alone", "watched", "most behind"), [(alone, watched, lag)])
