"""What every request passes first: who may ask, and how much may wait."""

import asyncio
import hmac
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rung.serving import limits
from rung.serving.limits import Refusal

_OPEN_PATHS = ("/", "/health", "/page.css", "/page.js")  # These say nothing of the model.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guard:
    def __init__(self, app: ASGIApp, host: str, token: str | None) -> None:
        self.app, self.token = app, token
        self.hosts = {"127.0.0.1", "localhost", "::1", host}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._admit(Headers(scope=scope), scope["path"])
            return await self.app(scope, receive, with_headers)
        except Refusal as error:
            refusal = error
        except ClientDisconnect:
            return None
        except Exception as error:  # Its message and its traceback could hold a row's values.
            print(f"A request failed with {type(error).__name__}.", file=sys.stderr)
            refusal = Refusal(
                500, "Rung failed on this request. Try rung predict on the same rows."
            )
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(
            refusal.status
        )
        await JSONResponse({"detail": str(refusal)}, refusal.status, headers)(
            scope, receive, with_headers
        )

    def _admit(self, headers: Headers, path: str) -> None:
        if self.token:
            given = headers.get("authorization", "").removeprefix("Bearer ")
            if path not in _OPEN_PATHS and not hmac.compare_digest(
                given.encode("latin-1"), self.token.encode()
            ):
                raise Refusal(401, "Send the server's token, as in Authorization: Bearer TOKEN.")
            return
        # Another site's page could reach this port, by its own name or by the address.
        host = headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if name not in self.hosts or "@" in host:
            raise Refusal(400, "Unknown Host. Use 127.0.0.1, or start the server with --token.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Refusal(403, "Another site's page may not use this server.")


class Waiting:
    """The requests that are being received or graded. Only the event loop's thread counts them."""

    def __init__(self) -> None:
        self.requests = self.bytes = 0

    @asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        too_large = Refusal(
            413, f"The body may have {limits.BODY_BYTES // 10**6} MB at most. Send it in parts."
        )
        busy = Refusal(503, "Too many requests are waiting. Try again in a moment.")
        if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise too_large
        if self.requests >= limits.WAITING_REQUESTS:
            raise busy
        self.requests, size, pieces = self.requests + 1, 0, []
        try:
            try:
                async with asyncio.timeout(limits.SECONDS_FOR_A_BODY):
                    async for piece in request.stream():
                        size, self.bytes = size + len(piece), self.bytes + len(piece)
                        if size > limits.BODY_BYTES or self.bytes > limits.WAITING_BYTES:
                            raise too_large if size > limits.BODY_BYTES else busy
                        pieces.append(piece)
            except TimeoutError:
                raise Refusal(408, "The body took too long to arrive. Send it again.") from None
            body, pieces = b"".join(pieces), []
            yield body
        finally:
            self.requests, self.bytes = self.requests - 1, self.bytes - size
