"""Serving the explorer."""

import secrets
import socket
import threading
from typing import Self

import uvicorn

from evodb.errors import EvodbError
from evodb.explorer.application import application
from evodb.explorer.guard import is_loopback
from evodb.explorer.workshop import Workshop
from evodb.store.connecting import connect
from evodb.store.database import Location

PORT = 8737


class Explorer:
    """It serves from a thread of its own at `url`, until it is closed."""

    def __init__(self, db: Location | None, host: str, port: int | None, token: str | None) -> None:
        self._database = connect(db)
        try:
            listener = _listening(host, port)
        except BaseException:
            self._database.close()
            raise
        self._workshop = Workshop(self._database)
        config = uvicorn.Config(
            application(self._workshop, token),
            log_config=None,
            access_log=False,
            lifespan="off",
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        bound, port, *_ = listener.getsockname()
        name = socket.gethostname() if bound in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
        self.url += f"?token={token}" if token else ""
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self._server.should_exit = True
        self._workshop.close()
        self._thread.join()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Explorer at {self.url}>"


def _listening(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:  # another explorer may have the usual one
            return _listening(host, 0)
        reason = (error.strerror or "").partition(" (while")[0].lower()
        raise EvodbError(f"cannot listen on {host}, port {port}: {reason}") from None


def explore(
    db: Location | None = None, *, port: int | None = None, host: str = "127.0.0.1"
) -> Explorer:
    """Serve a database's runs to a browser, in the background. Port 0 picks a free one.

    On any `host` but loopback, the address has a token, without which nothing is shown.
    """
    return Explorer(db, host, port, None if is_loopback(host) else secrets.token_urlsafe(24))
