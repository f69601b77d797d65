"""The time to grade one row over HTTP, beside an empty FastAPI route."""

import http.client
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pandas as pd
import tables
from common import CEMENT, OUT, race, show

import rung

EMPTY = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/predict")
async def predict(): return {}
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[-1]), log_level="error", access_log=False)
"""


def exported():
    """A folder with the default model of cement, its ONNX file, and new rows for it."""
    folder, frame = OUT / "serving", pd.read_csv(CEMENT)
    model = rung.fit(frame[100:], tables.LABEL, coverage=0.9, refer=3, test_share=0, quiet=True)
    model.save(folder / "model", overwrite=True)
    model.export(folder / "model.onnx", overwrite=True)
    frame[:100].drop(columns=tables.LABEL).to_csv(folder / "new.csv", index=False)
    return folder


@contextmanager
def server(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments), "--port", str(port)], stderr=subprocess.DEVNULL
    )
    try:
        while process.poll() is None:
            with socket.socket() as attempt:
                if not attempt.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.2)
        yield port
    finally:
        process.terminate()
        process.wait()


def served(model):
    return server("-m", "rung", "serve", model, "--host", "127.0.0.1")


def client(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(path, content=None):
        connection.request(
            "POST" if content else "GET", path, content and json.dumps(content).encode()
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read())

    return ask


def latency():
    folder, rows = exported(), []
    content = {"rows": pd.read_csv(folder / "new.csv")[:1].to_dict("records")}
    single = rung.fit(CEMENT, tables.LABEL, learner="ridge", coverage=0.9, refer=3, quiet=True)
    single.save(folder / "ridge", overwrite=True)
    for name in ("model", "model.onnx", "ridge"):
        with server("-c", EMPTY) as empty, served(folder / name) as own:
            calls = [
                lambda ask=each, content=content: ask("/predict", content)
                for each in map(client, (empty, own))
            ]
            base, mine = race(calls, rounds=61, calls=25)
        rows.append([name, 1000 * base, 1000 * mine, mine / base])
    show(["", "Empty route, ms", "One row, ms", "Ratio"], rows)


if __name__ == "__main__":
    latency()
