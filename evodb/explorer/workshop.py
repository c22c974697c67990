"""Panels are made in threads and kept, so that no request waits long and no run is slowed much."""

import logging
import secrets
import threading
import time
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from evodb.pages import catalogue
from evodb.pages.blocks import Block, Text
from evodb.pages.catalogue import Panel
from evodb.pages.place import Address, NoSuchPage, Place
from evodb.pages.rendering import rendered
from evodb.store.database import Database
from evodb.store.runs import RunRecord, RunStatus, run_by_id, signature

_KEPT_PANELS, _KEPT_ANSWERS = 200, 12
# While a run is live, a panel is made anew only after so many times what it took to make.
_REST, _QUICK_REST = 60, 10
_LEAST_REST = 2.0  # seconds, for one that is not quick
_FORGOTTEN = 5.0  # seconds without being asked for, after which work on a panel is given up


class _Abandoned(BaseException):
    pass


@dataclass
class Made:
    blocks: list[Block]
    html: list[str]
    version: Hashable
    due: float  # when it may be made anew for a live run
    stamp: str = field(default_factory=lambda: secrets.token_hex(4))


@dataclass
class Entry:
    """One panel at one address."""

    made: Made | None = None
    job: Future[None] | None = None
    progress: float = 0.0
    asked: float = 0.0


class _Memory(LRUCache[Hashable, Any]):
    """Threads may share it."""

    def __init__(self) -> None:
        super().__init__(_KEPT_ANSWERS)
        self._turn = threading.RLock()

    def __setitem__(self, key: Hashable, value: Any) -> None:
        with self._turn:
            super().__setitem__(key, value)

    def get(self, key: Hashable, default: Any = None) -> Any:
        with self._turn:
            return super().get(key, default)


class Workshop:
    def __init__(self, database: Database) -> None:
        self.database, self._is_closed = database, False
        self._entries: LRUCache[Hashable, Entry] = LRUCache(_KEPT_PANELS)
        self._memory, self._turn = _Memory(), threading.Lock()
        # Quick panels never wait behind slow ones. Each thread has a connection of its own.
        self._pools = {is_quick: ThreadPoolExecutor(2) for is_quick in (False, True)}
        self._local, self._connections = threading.local(), list[Database]()

    def close(self) -> None:
        self._is_closed = True
        for each in self._connections:
            each.abandon()
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)

    def record(self, address: Address) -> RunRecord | None:
        if address.run is None:
            return None
        if not (record := run_by_id(self.database, address.run)):
            raise NoSuchPage(f"{self.database.label} has no run {address.run}")
        return record

    def panels(self, address: Address, seconds: float | None) -> dict[Panel, Entry]:
        """The page's panels after at most so long a wait. With None, all are up to date."""
        record = self.record(address)
        if record:
            version: Hashable = (record.created, record.commits, record.status)
            is_live = record.status == RunStatus.RUNNING
        else:  # a query is run once
            version, is_live = (None, False) if address.page == "sql" else signature(self.database)
        found = {}
        with self._turn:
            for panel in catalogue.panels(address, record):
                query = (tuple(address.query.get(key, ())) for key in panel.keys)
                entry = found[panel] = self._entries.setdefault(
                    (address.path, panel.name, *query), Entry()
                )
                if version is None and time.monotonic() > entry.asked + _FORGOTTEN:
                    entry.made = None  # a query's rows are kept only while its page is open
                entry.asked, made = time.monotonic(), entry.made
                may_rest = made and is_live and seconds is not None and entry.asked < made.due
                is_current = made and made.version == version and (version or seconds is not None)
                if not (is_current or may_rest or (entry.job and not entry.job.done())):
                    pool, entry.progress = self._pools[panel.is_quick], 0.0
                    entry.job = pool.submit(self._make, panel, address, version, entry)
        awaited = [
            it for panel, it in found.items() if panel.is_quick or not it.made or seconds is None
        ]
        while wait([it.job for it in awaited if it.job], seconds or 1).not_done and seconds is None:
            for entry in awaited:
                entry.asked = time.monotonic()
        return found

    def _connection(self) -> Database:
        if not hasattr(self._local, "database"):
            self._local.database = self.database.another_reader()
            self._connections.append(self._local.database)
        database: Database = self._local.database
        return database

    def _make(self, panel: Panel, address: Address, version: Hashable, entry: Entry) -> None:
        def watch(share: float) -> None:
            entry.progress = share
            if self._is_closed or time.monotonic() > entry.asked + _FORGOTTEN:
                raise _Abandoned

        started = time.monotonic()
        try:
            watch(0.0)
            blocks = panel.blocks(Place(self._connection(), address, self._memory, watch))
        except _Abandoned:
            return
        except Exception as error:  # one panel's fault must not blank the page
            logging.getLogger("evodb").exception("The panel %r failed: %r", panel.name, error)
            blocks = [Text(f"This could not be shown: {error!r}", tone="warning")]
        html = rendered(blocks, lambda address: address, is_live=True)
        took, now = time.monotonic() - started, time.monotonic()
        rest = min(_QUICK_REST * took, 1.0) if panel.is_quick else max(_REST * took, _LEAST_REST)
        made = Made(blocks, html, version, now + rest)
        if entry.made and entry.made.html == html:
            made.stamp = entry.made.stamp
        entry.made = made
