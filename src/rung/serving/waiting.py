"""The requests that are being received or graded: how many may wait, and for how long."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from rung._core.progress import Stopped, until
from rung.serving import limits
from rung.serving.limits import Refusal

_CLOSING = "The server is stopping. Send the request again."


class Waiting:
    """The requests that are in progress. Only the event loop's thread may use it."""

    def __init__(self) -> None:
        self.requests = self._bytes = 0
        self._is_closed = False
        self._deadlines: set[asyncio.Timeout] = set()  # Of the bodies that are still arriving.
        self._worker = ThreadPoolExecutor(1)  # One request at a time already keeps all cores busy.

    def close(self) -> None:
        """Take no further request, and give up on those that have not fully arrived."""
        self._is_closed = True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    @asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """The request counts as waiting until the block ends."""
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
            async with self._in_time():
                async for piece in request.stream():
                    size, self._bytes = size + len(piece), self._bytes + len(piece)
                    if size > limits.BODY_BYTES:
                        raise too_large
                    if self._bytes > limits.WAITING_BYTES:
                        raise busy
                    pieces.append(piece)
            body, pieces = b"".join(pieces), []
            yield body
        finally:
            self.requests, self._bytes = self.requests - 1, self._bytes - size

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        if self._is_closed:
            raise Refusal(503, _CLOSING)
        try:
            async with asyncio.timeout(limits.SECONDS_FOR_A_BODY) as deadline:
                self._deadlines.add(deadline)
                yield
        except TimeoutError:
            if self._is_closed:
                raise Refusal(503, _CLOSING) from None
            raise Refusal(408, "The body took too long to arrive. Send it again.") from None
        finally:
            self._deadlines.discard(deadline)

    async def in_turn(self, request: Request, work: Callable[[], Response]) -> Response:
        """Do the work after that of earlier requests, unless the client leaves first."""
        stop = threading.Event()

        def stoppable() -> Response:
            try:
                with until(stop):
                    return work()
            except Stopped:
                raise ClientDisconnect from None

        answer = asyncio.get_running_loop().run_in_executor(self._worker, stoppable)
        departure = asyncio.ensure_future(request.receive())  # After the body, nothing else comes.
        try:
            either: list[asyncio.Future[Any]] = [answer, departure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise ClientDisconnect
            return answer.result()
        finally:
            stop.set()
            answer.cancel()
            departure.cancel()
