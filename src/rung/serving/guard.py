"""What every request passes first: who may ask."""

import hmac
import re
import sys
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rung.serving.limits import Refusal
from rung.serving.page_files import PAGE_FILES

OPEN_PATHS = ("/health", *PAGE_FILES)  # These say nothing of the model.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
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
            if scope["method"] == "HEAD":  # The server leaves out the body.
                scope = {**scope, "method": "GET"}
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
            given = re.sub("(?i)^bearer +", "", headers.get("authorization", ""))
            if path not in OPEN_PATHS and not hmac.compare_digest(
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
