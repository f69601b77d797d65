"""Clients that leave, stall or send too much, and the ways in which a server is run."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
from contextlib import contextmanager

import pytest
from serving.running import ask, png, served
from support import picture, table, wait_for

import rung
from rung.serving.grader import Grader

ROW = {"size": "1.5", "age": 60, "colour": "red"}


@pytest.fixture(scope="module")
def model():
    return rung.fit(table(), "grade", learner="linear", quiet=True)


def sent(port, row, missing_bytes=0):
    body, client = json.dumps({"rows": [row]}), socket.create_connection(("127.0.0.1", port))
    head = (
        f"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body) + missing_bytes}"
    )
    client.sendall(f"{head}\r\n\r\n{body}".encode())
    return client


def test_no_request_is_graded_once_its_client_has_left(model, monkeypatch):
    entered, go_on, answer, graded = threading.Event(), threading.Event(), Grader.answer, []

    def slow(self, rows, *flags):
        entered.set()
        go_on.wait(60)
        found = answer(self, rows, *flags)
        graded.append(rows[0].cells["age"])
        return found

    monkeypatch.setattr(Grader, "answer", slow)
    with served(model) as port:
        with sent(port, ROW | {"age": 1}), sent(port, ROW | {"age": 2}):
            assert entered.wait(60)
            ask(port, "/health")
        for _ in range(3):  # By then the server has seen both leave.
            ask(port, "/health")
        go_on.set()
        assert ask(port, "/predict", {"rows": [ROW]}).status == 200
    assert graded == [60]


@pytest.mark.parametrize(
    "request_",
    [
        {"content": b'{"rows": [' + b"{}," * 2_000_000 + b"{}]}"},
        {"files": {"new.json": b"[" + b'{"a":1},' * 1_100_000 + b"{}]"}},
        {"files": {"new.csv": b"size,age,colour\n" + b",,\n" * 1_100_000 + b"1,2,red\n"}},
    ],
    ids=["body", "json", "csv"],
)
def test_millions_of_empty_rows_are_refused_before_they_are_parsed(model, request_):
    with served(model) as port:
        tracemalloc.start()
        status = ask(port, "/predict", **request_).status
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert status == 413
    assert peak < 90e6


def test_head_and_any_case_of_bearer_are_understood_and_the_token_is_described(model):
    with served(model, "secret-token") as port:
        assert [ask(port, path, method="HEAD").status for path in ("/health", "/", "/model")] == [
            200,
            200,
            401,
        ]
        openapi = ask(port, "/openapi.json", Authorization="bearer secret-token").json
    assert openapi["components"]["securitySchemes"] == {
        "token": {"type": "http", "scheme": "bearer"}
    }
    assert openapi["paths"]["/predict"]["post"]["security"] == [{"token": []}]
    assert openapi["paths"]["/health"]["get"]["security"] == []


def test_one_upload_is_not_two_patients_and_none_vanishes(image_run):
    low, high = png(picture(0, 1)), png(picture(4, 2))
    rows = {"list.csv": b"image\npatientA/left.png\npatientB/left.png\n"}
    with served(rung.load(image_run)) as port:
        unclear = ask(port, "/predict", files=rows | {"left.png": low, "spare.png": high}).json
        clear = ask(
            port, "/predict", files=rows | {"patientB/left.png": high, "patientA/left.png": low}
        ).json
    assert [each["prediction"] for each in unclear["predictions"]] == [None, None]
    assert "'patientA/left.png' or 'patientB/left.png'" in unclear["predictions"][0]["error"]
    assert unclear["warnings"] == ["No row names 1 uploaded file, which got no grade: spare.png."]
    assert [each["prediction"] for each in clear["predictions"]] == ["low", "high"]


def test_one_file_on_disk_is_not_two_patients(image_run, tmp_path):
    picture().save(tmp_path / "left.png")
    (tmp_path / "list.csv").write_text("image\npatientA/left.png\npatientB/left.png\n")
    errors = rung.load(image_run).predict_table(tmp_path / "list.csv")["error"]
    assert "'patientA/left.png' and 'patientB/left.png' both lead to" in errors[1]


@contextmanager
def started(model, folder, code):
    model.save(folder / "model")
    log = folder / "log"
    with log.open("w") as file:
        server = subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=folder,
            stderr=file,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        wait_for(lambda: "browser" in log.read_text() or server.poll())
        yield server, int(re.search(r":(\d+)/", log.read_text())[1])
    finally:
        server.kill()
        server.wait()


def test_a_stalled_client_does_not_delay_the_end(model, tmp_path):
    code = "import rung; rung.serve('model', host='127.0.0.1', port=0)"
    with (
        started(model, tmp_path, code) as (server, port),
        sent(port, ROW, missing_bytes=9) as client,
    ):
        assert ask(port, "/health").status == 200
        server.terminate()
        assert client.recv(12) == b"HTTP/1.1 503"
        server.wait(30)


def test_it_serves_from_within_a_running_loop(model, tmp_path):
    code = """
import asyncio, rung
async def cell():
    rung.serve("model", host="127.0.0.1", port=0)
asyncio.new_event_loop().run_until_complete(cell())
"""
    with started(model, tmp_path, code) as (server, port):
        assert ask(port, "/predict", {"rows": [ROW]}).json["predictions"][0]["prediction"]
        server.send_signal(signal.SIGINT)
        server.wait(30)
