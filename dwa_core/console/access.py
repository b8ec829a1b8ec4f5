"""Decides who may read and who may change. Pages and their scripts hold no data, so only the API is guarded."""

import base64
import json
import os
from hmac import compare_digest
from typing import Protocol
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.hosting.azure_names import has_sign_in

EDITOR_TOKEN, READER_TOKEN = "DWA_CONSOLE_TOKEN", "DWA_CONSOLE_READER_TOKEN"
EDITOR_ROLE, READER_ROLE = "DWA.Editor", "DWA.Reader"
SIGNED_IN = "/signed-in"
"""In Azure the host wants a function key for /api, so those who have signed in reach it below this path."""
STATIC = "/static/"
MAX_BODY_BYTES = 2_000_000
MAX_UPLOAD_BODY_BYTES = 30_000_000
"""This is the limit for the calls that may carry a sample file, in Base64."""
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SHORTEST_TOKEN = 16
_READ_ONLY_POSTS = ("/api/layout", "/api/mapper", "/api/marts/draft")
"""These are posted, but change nothing."""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@frozen
class Caller:
    name: str
    may_edit: bool


class AccessDeniedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class Authenticator(Protocol):
    """Finds out who is calling."""

    def way_in(self, request: Request) -> str:
        """Return what a page must do to reach the API: `open`, `token`, `key`, `sign-in` or `signed-in`."""

    def admit(self, request: Request) -> Caller:
        """Return the caller, or raise AccessDeniedError."""


class LocalAuthenticator:
    """Admits anyone on the loopback address. Anywhere else, and wherever a token is set, it requires that token."""

    def __init__(self, address: str, user: str) -> None:
        self._user = user
        self._tokens = {name: token for name in (EDITOR_TOKEN, READER_TOKEN) if (token := os.environ.get(name))}
        needed = [EDITOR_TOKEN] if self._tokens or address not in LOOPBACK else []
        for name in (*needed, *self._tokens):
            if len(self._tokens.get(name, "")) < _SHORTEST_TOKEN:
                raise InvalidCallError(
                    f"The console can run SQL, so on {address} it needs a token. "
                    f"Set {name} to a secret of at least {_SHORTEST_TOKEN} characters."
                )

    def way_in(self, request: Request) -> str:
        return "token" if self._tokens else "open"

    def admit(self, request: Request) -> Caller:
        if not self._tokens:
            # Any web page can point a name of its own at this machine.
            if _host_name(request.headers.get("host", "")) not in LOOPBACK:
                raise AccessDeniedError(403, f"Open the console at localhost, or set {EDITOR_TOKEN}.")
            return Caller(self._user, may_edit=True)
        given = request.headers.get("authorization", "").removeprefix("Bearer ").encode()
        for name, token in self._tokens.items():
            if compare_digest(given, token.encode()):
                return Caller("the console", may_edit=name == EDITOR_TOKEN)
        raise AccessDeniedError(401, "The token is missing or wrong.")


class KeyAuthenticator:
    """Admits all who reach the function whose key the Functions host has checked already."""

    def way_in(self, request: Request) -> str:
        return "key"

    def admit(self, request: Request) -> Caller:
        return Caller(_signed_in_as(request) or "the API", may_edit=True)


class SignInAuthenticator:
    """Admits only those to whom Entra has given a role, for the function that takes no key."""

    def way_in(self, request: Request) -> str:
        return "signed-in" if _signed_in_as(request) else "sign-in" if has_sign_in() else "key"

    def admit(self, request: Request) -> Caller:
        if not (name := _signed_in_as(request)):
            raise AccessDeniedError(401, "Sign in, or call /api with a function key.")
        roles = _roles(request.headers.get("x-ms-client-principal", ""))
        if roles.isdisjoint((EDITOR_ROLE, READER_ROLE)):
            raise AccessDeniedError(403, f"{name} has no role here. Ask for {READER_ROLE} or {EDITOR_ROLE}.")
        return Caller(name, may_edit=EDITOR_ROLE in roles)


class Guard:
    """Checks access before every route, so that a new route is guarded without asking for it."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app, self._authenticator = app, authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if scope["path"].startswith(f"{SIGNED_IN}/api/"):
            scope = {**scope, "path": scope["path"].removeprefix(SIGNED_IN)}
        is_api, is_static = scope["path"].startswith("/api/"), scope["path"].startswith(STATIC)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                lasts = is_static and message["status"] == 200
                caching = "max-age=31536000, immutable" if lasts else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        answer = self._app
        try:
            if is_api:
                scope["caller"] = self._admit(Request(scope))
        except AccessDeniedError as refusal:
            answer = JSONResponse({"error": refusal.reason, "problems": []}, refusal.status)
        return await answer(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> Caller:
        caller, headers = self._authenticator.admit(request), request.headers
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
        # A browser knows best, also behind a proxy that changes Host. Older ones only send Origin.
        if headers.get("sec-fetch-site", "cross-site" if is_foreign else "none") not in ("same-origin", "none"):
            raise AccessDeniedError(403, "The request comes from another site. Use the console's own pages.")
        if request.method in ("GET", "HEAD"):
            return caller
        if not caller.may_edit and request.scope["path"] not in _READ_ONLY_POSTS:
            raise AccessDeniedError(403, "You may read but not change. Ask for an editor's access.")
        length = headers.get("content-length", "" if "transfer-encoding" in headers else "0")
        most = MAX_UPLOAD_BODY_BYTES if request.scope["path"].startswith("/api/samples/") else MAX_BODY_BYTES
        if not length.isdecimal() or int(length[:12]) > most:
            raise AccessDeniedError(413, f"Send at most {most:,} bytes, with a Content-Length.")
        return caller


def caller(request: Request) -> Caller:
    found: Caller = request.scope["caller"]
    return found


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _signed_in_as(request: Request) -> str | None:
    """Return the signed-in user's name. Anyone could send this header, so it counts only if sign-in is on."""
    return request.headers.get("x-ms-client-principal-name") if has_sign_in() else None


def _roles(header: str) -> set[str]:
    try:
        principal = json.loads(base64.b64decode(header))
        return {claim["val"] for claim in principal["claims"] if claim["typ"] in ("roles", principal.get("role_typ"))}
    except (ValueError, KeyError, TypeError):
        return set()
