"""`rung.serve`."""

import ipaddress
import os
import socket
from pathlib import Path

from rung._core.errors import RungError, require
from rung._core.progress import say
from rung.model.model import Model, load

_SHORTEST_TOKEN = 8


def serve(
    model: Model | str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
) -> None:
    """Grade over HTTP, with a page for people who do not program, until Ctrl-C.

    Args:
        model: A model, or the folder or ONNX file of one.
        host: The IP address to listen on. Any that other machines can reach needs a token.
        port: The port. 0 takes any free one.
        token: A secret that clients must send. By default the variable RUNG_TOKEN.

    Examples:
        >>> rung.serve(model, port=8000)  # doctest: +SKIP
    """
    require("fastapi", "python_multipart", "uvicorn")
    from rung.serving.app import application
    from rung.serving.running import Server

    host, token = (
        "127.0.0.1" if host == "localhost" else host,
        token or os.environ.get("RUNG_TOKEN"),
    )
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise RungError(f"--host {host!r} is no IP address. Give one, such as 127.0.0.1.") from None
    if not (token or address.is_loopback):
        raise RungError(
            f"Other machines can reach {host}. Set a secret with --token or RUNG_TOKEN."
        )
    if token and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable())):
        raise RungError(f"The token needs {_SHORTEST_TOKEN} or more ASCII characters.")
    app = application((model if isinstance(model, Model) else load(model))._parts, host, token)
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise RungError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if address.version == 6 else host
        say(f"Open http://{name}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops.")
        Server(app).run_until_stopped(listener)
