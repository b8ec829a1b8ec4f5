"""Masks the paths in every answer of the API, so that a new route is masked without asking for it."""

from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dwa_core.project.resolve.folders import PathMask

_PROJECT_ROUTES = ("/api/project/", "/api/text", "/api/mapper", "/api/sql")
"""These give what users have written, which they may save again."""


class MaskedPaths:
    def __init__(self, app: ASGIApp, mask: Callable[[], PathMask | None]) -> None:
        self._app, self._mask = app, mask

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] != "http"
            or not scope["path"].startswith("/api/")
            or scope["path"].startswith(_PROJECT_ROUTES)
        ):
            return await self._app(scope, receive, send)
        held: list[Message] = []

        async def send_masked(message: Message) -> None:
            # The mask is asked for only now, when the route has read the project.
            if not (mask := self._mask()) and not held:
                return await send(message)
            held.append(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                text = b"".join(piece["body"] for piece in held[1:]).decode(errors="surrogateescape")
                body = (mask(text) if mask else text).encode(errors="surrogateescape")
                MutableHeaders(scope=held[0])["Content-Length"] = str(len(body))
                await send(held[0])
                await send({"type": "http.response.body", "body": body})
            return None

        return await self._app(scope, receive, send_masked)
