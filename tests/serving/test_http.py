import json
import os
import re
import signal
import subprocess
import sys
import threading
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from serving.running import ask, encoded, png, served
from support import expects, files_in, picture, table, wait_for

import rung
from rung.serving import limits
from rung.serving.grader import Grader
from rung.serving.requests import rows_of_json

ROW = {"size": 1.5, "age": 60, "colour": "Red"}


@pytest.fixture(scope="module")
@expects("Intervals rest on too few")
def model():
    frame = table().assign(colour=lambda f: f["colour"].str.title())
    return rung.fit(
        frame, "grade", learner="boosting,ridge", coverage=0.8, refer="high", quiet=True
    )


@pytest.fixture(scope="module")
def port(model):
    with served(model) as port:
        yield port


def predictions(port, rows, query=""):
    answer = ask(port, f"/predict{query}", {"rows": rows})
    assert answer.status == 200
    return answer.json["predictions"]


def assert_same(found, expected):
    if "error" not in found[0]:  # A table's row has that key only if it failed.
        assert (expected["error"] == "").all()
        expected = expected.drop(columns="error")
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected, check_dtype=False, atol=1e-6)


@expects("looks like another source")
def test_rows_get_the_predictions_file_whichever_way_they_are_read(model, port):
    generator, frame = np.random.default_rng(0), table(60, 1).drop(columns="grade").astype(object)
    frame = frame.mask((generator.random(frame.shape) < 0.15) & (frame.columns != "id"), None)
    frame.loc[:9, "colour"], frame.loc[10, "size"] = [" RED", "n/a"] * 5, 1e12
    rows, expected = frame.to_dict("records"), model.predict_table(frame)
    assert Grader(model._parts).quick_answer(
        rows_of_json(model._parts.shared.columns, json.dumps({"rows": rows}).encode())
    )
    assert_same(predictions(port, rows), expected)
    assert_same([predictions(port, [row])[0] for row in rows[:12]], expected[:12])
    as_text = [
        {
            name.upper() if name != "id" else name: None if each is None else str(each)
            for name, each in row.items()
        }
        for row in rows
    ]
    assert_same(predictions(port, as_text), expected)
    saved = frame.to_csv(index=False, sep=";").replace(".", ",").encode("utf-16")
    assert_same(ask(port, "/predict", files={"new.csv": saved}).json["predictions"], expected)
    assert predictions(port, []) == []
    assert predictions(port, [ROW], "?explain=true")[0]["reasons"].startswith("size = 1.5 (+")


def test_a_bad_row_fails_alone(port):
    bad = {
        "size: 'big' is not a usable number": ROW | {"size": "big"},
        "size: 'True' is not a usable number": ROW | {"size": True},
        "size: '1e+200' is not a usable number": ROW | {"size": 1e200},
        "size: 'inf' is not": ROW | {"size": float("inf")},
        "age: '1000000": ROW | {"age": 10**400},
        "age: give a single number": ROW | {"age": [1]},
        "This row lacks 'age'": {"size": 1, "colour": "red"},
        "A row must be an object": 7,
    }
    found = predictions(port, [ROW | {"age": "60.0"}, *bad.values(), ROW | {"colour": "\ud800"}])
    for reason, each in zip(bad, found[1:], strict=False):
        assert (each["error"][: len(reason)], each["prediction"], each["refer"]) == (
            reason,
            None,
            None,
        )
    assert found[0] == pytest.approx(predictions(port, [ROW])[0])
    assert (found[-1]["row"], found[-1]["prediction"]) == (10, "high")


def test_all_rows_of_a_request_are_read_in_one_way(port):
    def sized(*texts):
        return predictions(port, [ROW | {"size": each} for each in texts])

    point, comma = sized("1.5", "1,5")
    assert (point["prediction"], comma["prediction"]) == ("high", None)
    assert comma["error"].endswith("Write it like 1234.5.")
    assert sized("1,5")[0]["expected"] == pytest.approx(point["expected"])
    thousands, _ = sized("-1,750", "2,5")
    assert thousands["expected"] == pytest.approx(sized("-1.75")[0]["expected"])
    many = sized(*["2", "1,750"] * 300)
    assert [bool(each.get("error")) for each in many] == [False, True] * 300


def test_doubts_about_a_request_are_said(port):
    saved = "size,age,colour\n1.5,60,grün\n".encode("cp1252")
    assert "not UTF-8" in ask(port, "/predict", files={"new.csv": saved}).json["warnings"][0]
    assert ask(port, "/predict?explain=yes", {"rows": [ROW]}).status == 422


def test_the_model_describes_itself(port):
    assert ask(port, "/health").json == {"status": "ok"}
    about = ask(port, "/model").json
    assert about["levels"] == ["low", "medium", "high"]
    assert about["columns"][2] == {
        "name": "colour",
        "kind": "category",
        "values": ["Blue", "Green", "Red"],
    }
    operation = ask(port, "/openapi.json").json["paths"]["/predict"]["post"]
    row = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]["rows"][
        "items"
    ]
    assert row["required"] == ["size", "age", "colour"]
    answer = operation["responses"]["200"]["content"]["application/json"]["schema"]
    assert (
        predictions(port, [ROW])[0].keys()
        <= answer["properties"]["predictions"]["items"]["properties"].keys()
    )
    assert ask(port, "/docs").status == 404
    assert "default-src 'none'" in ask(port, "/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"content": b"{"}, 400),
        ({"content": b"[" * 100_000}, 400),
        ({"content": [ROW]}, 422),
        ({"content": {"rows": [{}] * 10_001}}, 413),
        ({"content": b"{}", "Content-Length": str(10**9)}, 413),
        ({"content": b"junk", "Content-Type": "multipart/form-data"}, 400),
        ({"files": {"new.csv": b"size,colour\n1,red\n"}}, 422),
        ({"files": {"new.csv": b"size,age,colour\n" + b"1,2,red\n" * 10_001}}, 413),
        ({"files": {"a.png": b""}}, 422),
        ({"content": {"rows": [ROW]}, "Host": "rebound.invalid"}, 400),
        ({"content": {"rows": [ROW]}, "Origin": "http://other.invalid"}, 403),
    ],
)
def test_a_wrong_request_is_refused_with_a_reason(port, request_, status):
    answer = ask(port, "/predict", **request_)
    assert answer.status == status
    assert "--" not in answer.json["detail"] or "Host" in request_


def test_a_token_is_needed_where_one_is_set(model):
    with served(model, "secret-token") as port:
        assert [ask(port, path).status for path in ("/", "/health", "/model", "/openapi.json")] == [
            200,
            200,
            401,
            401,
        ]
        statuses = [
            ask(port, "/predict", {"rows": [ROW]}, Authorization=f"Bearer {each}").status
            for each in ("wröng", "secret-token")
        ]
        assert statuses == [401, 200]


def test_any_other_address_is_refused_without_a_token_before_it_is_bound(model, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it would listen"))
    monkeypatch.delenv("RUNG_TOKEN", raising=False)
    with pytest.raises(rung.RungError, match="Set a secret with --token"):
        rung.serve(model, host="0.0.0.0")


def test_images_come_as_files_and_leave_no_trace(image_run, photos, tmp_path, monkeypatch):
    model, images = rung.load(image_run), [picture(0, 7001), picture(4, 7002)]
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "tempfile.SpooledTemporaryFile.rollover", lambda file: pytest.fail("on disk")
    )
    monkeypatch.setattr(limits, "PIXELS", 10**6)
    with served(model) as port:
        cells = [
            encoded(png(images[0])),
            "data:image/png;base64," + encoded(png(images[1])),
            str(photos / "low/low0.png"),
            "http://127.0.0.1/a.png",
            None,
            encoded(png(images[0])[:200]),
            encoded(png(Image.new("1", (2000, 2000)))),
        ]
        found = predictions(port, [{"image": each} for each in cells], "?heatmaps=true")
        files = {"a.png": png(images[0]), "b.png": png(images[1]), "c.png": b"x" * 2_000_000}
        uploaded = ask(port, "/predict", files=files).json["predictions"]
        listing = f"image\nphotos/B.png\n{photos / 'low/low0.png'}\n".encode()
        listed = ask(port, "/predict", files=files | {"list.csv": listing}).json["predictions"]
    assert files_in(tmp_path) == {}
    assert [each["prediction"] for each in found] == ["low", "high", *[None] * 5]
    assert all(each["error"] for each in found[2:])
    assert "Paths and URLs are not read" in found[3]["error"]
    assert "over 1 megapixels" in found[-1]["error"]
    assert found[0]["pictures"][0].keys() == {"column", "image", "heat_map"}
    assert_same(
        uploaded[:2],
        model.predict_table(images)
        .drop(columns="row")
        .assign(image=["a.png", "b.png"])[list(uploaded[0])],
    )
    assert [(each["prediction"], each["error"]) for each in listed] == [
        ("high", ""),
        (None, "image: no uploaded file has this name."),
    ]


def test_health_answers_and_a_full_queue_is_refused_while_it_grades(model, monkeypatch, capfd):
    entered, go_on, answer = threading.Event(), threading.Event(), Grader.answer

    def slow(self, rows, *flags):
        entered.set()
        go_on.wait(60)
        return answer(self, rows, *flags) if len(rows) == 1 else {}[rows[0].cells["colour"]]

    monkeypatch.setattr(Grader, "answer", slow)
    monkeypatch.setattr(limits, "WAITING_REQUESTS", 1)
    row = ROW | {"colour": "private"}
    with served(model) as port, ThreadPoolExecutor() as pool:
        first = pool.submit(predictions, port, [row])
        assert entered.wait(60)
        assert ask(port, "/health").status == 200
        refused = ask(port, "/predict", {"rows": [row]})
        go_on.set()
        assert (
            refused.status,
            refused.headers["retry-after"],
            first.result()[0]["prediction"],
        ) == (503, "1", "high")
        assert ask(port, "/predict", {"rows": [row, row]}).status == 500
    assert capfd.readouterr().err == "A request failed with KeyError.\n"


# Everything that `rung-slim[serve]` lacks.
_ABSENT = (
    "torch transformers lightning timm scipy sklearn matplotlib pyarrow onnx ndonnx jinja2 optuna"
)


def test_the_command_serves_an_exported_file_with_the_slim_libraries_alone(model, tmp_path):
    model.export(tmp_path / "model.onnx")
    code = f"import sys; sys.modules |= dict.fromkeys({_ABSENT.split()}); "
    code += "from rung.__main__ import main; sys.exit(main())"
    command, frame = [sys.executable, "-c", code], table(30, 1).drop(columns="grade")
    frame.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [
                *command,
                "serve",
                tmp_path / "model.onnx",
                "--host",
                "127.0.0.1",
                "--port",
                "0",
                "--sensitivity",
                "0.7",
            ],
            stdout=log,
            stderr=log,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        wait_for(lambda: "browser" in (tmp_path / "log").read_text() or server.poll())
        port = int(re.search(r":(\d+)/", (tmp_path / "log").read_text())[1])
        found = ask(port, "/predict", files={"new.csv": (tmp_path / "new.csv").read_bytes()})
        assert_same(
            found.json["predictions"], model.with_rule(sensitivity=0.7).predict_table(frame)
        )
        assert (
            "private"
            in ask(port, "/predict", {"rows": [ROW | {"colour": "private"}]}).json["warnings"][0]
        )
    finally:
        os.kill(server.pid, signal.SIGINT)
        assert server.wait(60) == 0
    assert "private" not in (tmp_path / "log").read_text()
    fit = subprocess.run(
        [*command, "fit", "new.csv", "--out", "run"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (fit.returncode, fit.stderr) == (
        2,
        "Error: This needs scipy, which is not installed. Install rung-slim[tables].\n",
    )


def test_the_slim_distribution_asks_for_what_the_whole_one_does():
    root = Path(rung.__file__).parents[2]
    whole, slim = (
        tomllib.loads((root / each / "pyproject.toml").read_text())["project"]
        for each in (".", "packaging/slim")
    )
    del slim["optional-dependencies"]["losses"]  # They work with an older torch than the rest.
    asked = {each for extra in slim["optional-dependencies"].values() for each in extra}
    assert {each for each in asked if not each.startswith("rung-slim")} <= {
        *whole["dependencies"],
        *whole["optional-dependencies"]["heic"],
        *whole["optional-dependencies"]["onnx"],
    }
    assert "dependencies" not in slim


def test_the_slim_wheel_is_built_from_its_sdist(tmp_path):
    slim = Path(__file__).parents[2] / "packaging/slim"
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, slim]
    subprocess.run(command, check=True, capture_output=True)
    (wheel,) = tmp_path.glob(f"rung_slim-{rung.__version__}-*.whl")
    assert {"rung/__init__.py", "rung/serving/page/main.js"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
