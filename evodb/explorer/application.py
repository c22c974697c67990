"""The explorer's answers: each page, its panels as they change, its JSON twin, and downloads."""

import io
import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

from plotly.offline import get_plotlyjs
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from evodb.audit.answers import as_json
from evodb.audit.selecting import Selection
from evodb.audit.trials import Trials, listed_rows
from evodb.errors import EvodbError
from evodb.explorer.guard import Guard, is_from_elsewhere
from evodb.explorer.workshop import Workshop
from evodb.pages import catalogue
from evodb.pages.place import Address, NoSuchPage
from evodb.pages.rendering import templates
from evodb.store.reader import Reader
from evodb.tables.spreadsheets import write_csv

_CHUNK = 2000  # rows of a download
_PATIENCE = 0.3  # seconds that a request waits for panels, before it reports their progress


def _address(request: Request) -> Address:
    return Address.parse(f"/{request.path_params.get('path', '')}?{request.url.query}")


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value), status, {"Cache-Control": "no-store"}, "application/json")


@cache
def _script(name: str) -> bytes:
    if name == "plotly":
        return str(get_plotlyjs()).encode()
    return files("evodb.pages").joinpath(f"assets/{name}.js").read_bytes()


def application(workshop: Workshop, token: str | None) -> Starlette:
    def html(status: int = 200, **facts: Any) -> Response:
        usual = {"mark": "evodb", "is_live": True, "href": lambda address: address, "trouble": ""}
        usual |= {"database": workshop.database.label, "tabs": [], "pages": []}
        text = templates().get_template("page.html").render(usual | facts)
        return HTMLResponse(text.encode(errors="replace"), status)

    def page(request: Request) -> Response:
        address = _address(request)
        record, title = workshop.record(address), catalogue.title(address)
        if address.page == "sql" and "query" in address.query and is_from_elsewhere(request):
            # A link from another site shows its query, and the reader decides whether to run it.
            return RedirectResponse(address.changed(query=None, draft=address.text("query")))
        if address.page == "individuals" and address.text("format") == "csv":
            return download(address)
        panels = [(panel, ()) for panel in catalogue.PAGES[address.page]]
        shown = {"address": address.path, "number": 0, "title": title, "panels": panels}
        if not record:
            return html(heading=title, pages=[shown])
        return html(heading=record.name, tabs=catalogue.tabs(record), pages=[shown])

    def download(address: Address) -> Response:
        assert address.run is not None
        trials = Trials(Reader.by_id(workshop.database, address.run))
        selection = Selection(trials, address.text("where"))

        names = [*trials.names, *["formula"] * (trials.reader.genome.kind == "gep")]
        rows = (row for columns in selection.stretches() for row in listed_rows(columns))

        def chunks() -> Iterator[bytes]:
            header = names
            while (some := list(islice(rows, _CHUNK))) or header:
                stream, whole = io.StringIO(), trials.with_formulas(some)
                write_csv(stream, header, (as_json(list(row.values())) for row in whole))
                yield stream.getvalue().encode(errors="replace")
                header = []

        named = {"Content-Disposition": f'attachment; filename="run-{address.run}.csv"'}
        return StreamingResponse(chunks(), headers=named, media_type="text/csv")

    def panels(request: Request) -> Response:
        seen, found = request.headers.get("evodb-seen", "").split(","), {}
        try:
            entries = workshop.panels(_address(request), _PATIENCE)
        except EvodbError as error:  # the page stays, and says so
            return _json({"error": str(error)})
        for panel, entry in entries.items():
            made = entry.made
            found[panel.name] = {
                "stamp": made and made.stamp,
                "blocks": made.html if made and made.stamp not in seen else None,
                "progress": None if made else entry.progress,
            }
        return _json({"panels": found})

    def twin(request: Request) -> Response:
        address = _address(request)
        entries = workshop.panels(address, None).items()
        found = {panel.name: it.made.blocks for panel, it in entries if it.made}
        return _json(
            {"title": catalogue.title(address), "run": address.run, "panels": as_json(found)}
        )

    def script(request: Request) -> Response:
        if (name := request.path_params["name"]) not in ("plotly", "charts", "live"):
            raise NoSuchPage("there is no such script")
        kept = {"Cache-Control": "max-age=3600" if name == "plotly" else "no-cache"}
        return Response(_script(name), headers=kept, media_type="text/javascript")

    def trouble(request: Request, error: Exception) -> Response:
        status = 404 if isinstance(error, NoSuchPage) else 400
        if request.url.path.startswith("/api"):
            return _json({"error": str(error)}, status)
        return html(status, heading="Not found" if status == 404 else "Refused", trouble=str(error))

    routes = [
        Route("/assets/{name}.js", script),
        Route("/panels/{path:path}", panels),
        Route("/api", twin),
        Route("/api/{path:path}", twin),
        Route("/{path:path}", page),
    ]
    guard = Middleware(Guard, token=token)
    return Starlette(routes=routes, middleware=[guard], exception_handlers={EvodbError: trouble})
