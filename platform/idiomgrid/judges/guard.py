"""Who may call the service. Decided from the headers, before any of the body is read."""

import secrets

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from idiomgrid.errors import InputError
from idiomgrid.models.endpoint.http import is_loopback, read_secret
from idiomgrid.spec.judges import Judges

OPEN_PATHS = ("/health", "/docs", "/openapi.json")


def token_for(host: str, judges: Judges) -> str | None:
    token = read_secret(judges.token_env)
    if token is None and not is_loopback(host):
        raise InputError(f"serving on {host!r} needs a bearer token: put a long random one in {judges.token_env}")
    return token


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"].removeprefix(scope["root_path"]) not in OPEN_PATHS
        refusal = self._refusal(HTTPConnection(scope)) if is_guarded else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> JSONResponse | None:
        if self._token is None:
            # A web page can point a name of its own at this machine's loopback.
            if is_loopback(request.url.hostname or ""):
                return None
            return JSONResponse({"detail": "without a token, the service answers only as localhost"}, 403)
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(offered.encode(), self._token.encode()):
            return None
        return JSONResponse({"detail": "a valid bearer token is needed"}, 401, {"WWW-Authenticate": "Bearer"})
