"""A server on a free port of 127.0.0.1, in a thread of this process."""

import base64
import http.client
import io
import json
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn
from support import wait_for

from rung.serving.app import application


@contextmanager
def served(model, token=None, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(
            uvicorn.Config(application(model._parts, "127.0.0.1", token), log_level="error")
        )
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def ask(port, path, content=None, files=None, method=None, **headers):
    body = content if isinstance(content, bytes) else content and json.dumps(content).encode()
    if files:
        start = '--edge\r\nContent-Disposition: form-data; name="files"; filename="{}"\r\n\r\n'
        body = (
            b"".join(start.format(name).encode() + each + b"\r\n" for name, each in files.items())
            + b"--edge--\r\n"
        )
        headers["Content-Type"] = "multipart/form-data; boundary=edge"
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        response = connection.getresponse()
        text = response.read().decode()
    finally:
        connection.close()
    is_json = text and response.headers["content-type"] == "application/json"
    return SimpleNamespace(
        status=response.status, headers=response.headers, json=json.loads(text) if is_json else text
    )


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def encoded(content):
    return base64.b64encode(content).decode()
