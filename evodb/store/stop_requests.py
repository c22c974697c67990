"""How another process, on any host, asks a live run to stop."""

from sqlalchemy import delete, insert, select

from evodb.store.database import Database
from evodb.store.schema import of_run, stop_requests

_WITHDRAW = delete(stop_requests).where(of_run(stop_requests))
_AT_ONCE = select(stop_requests.c.at_once).where(of_run(stop_requests))


def make(database: Database, run_id: int, at_once: bool) -> None:
    def work() -> None:
        withdraw(database, run_id)
        database.rows(insert(stop_requests), {"run_id": run_id, "at_once": int(at_once)})

    database.transact(work)


def withdraw(database: Database, run_id: int) -> None:
    database.rows(_WITHDRAW, {"run": run_id})


def look_up(database: Database, run_id: int) -> bool | None:
    """Whether the run is to stop at once; None if it is not asked to stop."""
    at_once = database.value(_AT_ONCE, {"run": run_id})
    return None if at_once is None else bool(at_once)
