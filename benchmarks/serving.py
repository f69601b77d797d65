"""The server and the slim install.

python benchmarks/serving.py slim      # a new environment, beside the full install
python benchmarks/serving.py latency   # one row, beside an empty FastAPI route
python benchmarks/serving.py load      # 32 clients for a minute; reads memory from Linux's /proc
"""

import http.client
import io
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import images
import numpy as np
import pandas as pd
import tables
from common import CEMENT, DATA, HERE, OUT, race, show

import rung

EMPTY = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/predict")
async def predict(): return {}
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[-1]), log_level="error", access_log=False)
"""


def exported(kind):
    """A default model's folder and file, and new rows for it."""
    folder = OUT / "serving" / kind
    promises = {"coverage": 0.9, "refer": 3, "test_share": 0, "quiet": True}
    if kind == "table":
        frame, target, settings = pd.read_csv(CEMENT), tables.LABEL, {}
    elif kind == "text":
        frame = pd.read_csv(DATA / "mixed/clothing/reviews.csv")[
            ["Review Text", "Rating"]
        ].dropna()[:400]
        target, settings = "Rating", {}
    else:
        frame, target = images.idrid("Training")[["image", "grade"]], "grade"
        settings = {"image_column": "image", "fundus": True}
    count = 12 if kind == "image" else 100
    if not (folder / "model.onnx").exists():
        model = rung.fit(frame[count:], target, **promises, **settings)
        model.save(folder / "model", overwrite=True)
        model.export(folder / "model.onnx")
    frame[:count].drop(columns=target).to_csv(folder / "new.csv", index=False)
    return folder


def slim():
    with tempfile.TemporaryDirectory() as place:
        subprocess.run([sys.executable, "-m", "venv", place], check=True)
        wanted = f"{HERE.parent / 'packaging/slim'}[serve]"
        subprocess.run([f"{place}/bin/pip", "install", "--quiet", wanted], check=True)
        size = sum(each.lstat().st_size for each in Path(place).rglob("*"))
        rows = []
        for kind in ("table", "text", "image"):
            folder = exported(kind)
            command = [f"{place}/bin/rung", "predict", folder / "model.onnx", folder / "new.csv"]
            printed = subprocess.check_output(command, env={})
            found = pd.read_csv(io.BytesIO(printed), keep_default_na=False)
            expected = rung.load(folder / "model").predict_table(folder / "new.csv")
            names = ["prediction", "lower", "upper", "review", "refer"]
            same = (found[names] == expected[names]).all(axis=1).sum()
            gap = np.abs(found.filter(regex="^p_") - expected.filter(regex="^p_")).max(axis=None)
            rows.append([kind, f"{same} of {len(found)}", f"{gap:.0e}"])
    print(f"The environment has {size / 1e6:.0f} MB.\n")
    show(["", "The same decisions", "Largest difference in probability"], rows)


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
        yield port, process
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
    folder, rows = exported("table"), []
    content = {"rows": pd.read_csv(folder / "new.csv")[:1].to_dict("records")}
    single = rung.fit(CEMENT, tables.LABEL, learner="ridge", coverage=0.9, refer=3, quiet=True)
    single.save(folder / "ridge", overwrite=True)
    for name in ("model", "model.onnx", "ridge"):
        with server("-c", EMPTY) as (empty, _), served(folder / name) as (own, _):
            calls = [
                lambda ask=each, content=content: ask("/predict", content)
                for each in map(client, (empty, own))
            ]
            base, mine = race(calls, rounds=61, calls=25)
        rows.append([name, 1000 * base, 1000 * mine, mine / base])
    show(["", "Empty route, ms", "One row, ms", "Ratio"], rows)


def megabytes(process):
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
    )


def load(clients=32, seconds=60):
    from base64 import b64encode

    folder = exported("table")
    frame = pd.read_csv(folder / "new.csv")
    expected, rows = (
        rung.load(folder / "model").predict_table(frame)["expected"],
        frame.to_dict("records"),
    )

    def busy(number):
        ask, faults, count = client(port), 0, 0
        while time.monotonic() < end:
            place, count = (7 * count + number) % len(rows), count + 1
            # Some clients send text, which takes the slow way.
            row = (
                {name: str(each) for name, each in rows[place].items()}
                if number % 8 == 0
                else rows[place]
            )
            status, answer = ask("/predict", {"rows": [row]})
            faults += (
                status != 200 or abs(answer["predictions"][0]["expected"] - expected[place]) > 1e-4
            )
        return count, faults

    with served(folder / "model.onnx") as (port, process), ThreadPoolExecutor(clients) as pool:
        end = time.monotonic() + seconds
        work, memory = pool.map(busy, range(clients)), []
        for _ in range(6):
            time.sleep(seconds / 6.1)
            memory.append(round(megabytes(process)))
        count, faults = np.sum(list(work), 0)
    print(f"{count} requests, {faults} failed or wrong. Memory every ten seconds, MB: {memory}")

    folder = exported("image")
    rows = [
        {"image": b64encode(Path(each).read_bytes()).decode()}
        for each in pd.read_csv(folder / "new.csv")["image"]
    ]
    with served(folder / "model.onnx") as (port, _), ThreadPoolExecutor(1) as pool:
        grading, ask, waits = (
            pool.submit(client(port), "/predict", {"rows": rows}),
            client(port),
            [],
        )
        while not grading.done():
            start = time.perf_counter()
            ask("/health")
            waits.append(time.perf_counter() - start)
            time.sleep(0.1)
        assert grading.result()[0] == 200
    print(f"While {len(rows)} images were graded, /health took up to {1000 * max(waits):.0f} ms.")


if __name__ == "__main__":
    {"slim": slim, "latency": latency, "load": load}[sys.argv[1]]()
