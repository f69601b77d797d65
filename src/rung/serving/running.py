"""The server's life: its loop, and its end."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI

_SECONDS_TO_FETCH_AN_ANSWER = 2


class Server(uvicorn.Server):
    """When told to stop, it finishes the requests that have arrived, and waits for no client."""

    def __init__(self, app: FastAPI) -> None:
        settings = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FETCH_AN_ANSWER,
        )
        super().__init__(settings)
        self._waiting = app.state.waiting

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiting.close()
        while self._waiting.requests and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)

    def run_until_stopped(self, listener: socket.socket) -> None:
        if not _has_running_loop():
            self.run([listener])
            return
        # A notebook's thread runs a loop already, and a thread can run only one.
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(self.run, [listener]).result()
            finally:
                self.should_exit = True


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
