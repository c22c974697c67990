"""Who may ask the explorer anything."""

import ipaddress
import secrets

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

_HEADERS = {
    # Plotly writes style elements, and turns a chart into a picture through a blob.
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; "
    "img-src data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_from_elsewhere(request: Request) -> bool:
    """Whether another site made the browser ask."""
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site")


class Guard(BaseHTTPMiddleware):
    """Without a `token`, the Host must be loopback, so that no site can rebind its name to us."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        super().__init__(app)
        self.token = token

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._refusal(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        if is_from_elsewhere(request) and request.url.path.startswith(("/api", "/panels")):
            return PlainTextResponse("Another site may not ask for this.", 403)
        if self.token is None:
            host = request.headers.get("host", "")
            name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
            return None if is_loopback(name) else PlainTextResponse("Ask for localhost.", 400)
        cookie = f"evodb-{self.token[:6]}"  # cookies are shared between a host's ports
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token")
        offered = given or bearer or request.cookies.get(cookie, "")
        if not secrets.compare_digest(offered.encode(), self.token.encode()):
            return PlainTextResponse("Use the explorer's whole address, with its token.", 403)
        if not given:
            return None
        # The token moves to a cookie, so that addresses can be sent without it.
        url = request.url.remove_query_params("token")
        response = RedirectResponse(f"/{url.path.lstrip('/')}?{url.query}".removesuffix("?"))
        response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
        return response
