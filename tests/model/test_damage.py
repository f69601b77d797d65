"""A damaged or edited model is refused, and never grades."""

import json
import shutil

import numpy as np
import onnx
import pytest
from support import ROOT, expects, table

import rung
from rung.grading import graph

FORMAT_2 = ROOT / "tests/release/format-2"


@pytest.fixture(scope="module")
@expects("Intervals rest on too few rows")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    model = rung.fit(table(), "grade", learner="ridge", coverage=0.8, refer="high", quiet=True)
    model.save(folder / "model")
    model.export(folder / "model.onnx")
    return folder


def edited(source, folder, path, value):
    shutil.copytree(source, folder)
    content = inner = json.loads((folder / "model.json").read_text())
    for step in path[:-1]:
        inner = inner[step]
    inner[path[-1]] = value
    (folder / "model.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("decisions", "calibration", "bias", 0), 3.0),
        (("decisions", "rule"), "mode"),
        (("decisions", "referral", "threshold"), 0.99),
        (("preprocessing", "centre", 0), 1.5),
        (("levels",), ["high", "medium", "low"]),
        (("format_version",), 2),
        (("sha256",), None),
    ],
)
def test_any_edit_that_could_change_a_grade_is_refused(path, value, saved, tmp_path):
    with pytest.raises(rung.RungError, match=r"model\.json is damaged \(it was changed"):
        rung.load(edited(saved / "model", tmp_path / "m", path, value))


def test_other_spaces_and_line_ends_are_no_edit(saved, tmp_path):
    file = shutil.copytree(saved / "model", tmp_path / "m") / "model.json"
    text = json.dumps(json.loads(file.read_text()), indent=4, ensure_ascii=False)
    file.write_text(text, encoding="utf-8", newline="\r\n")
    expected = rung.load(saved / "model").predict_proba(table())
    np.testing.assert_array_equal(rung.load(file.parent).predict_proba(table()), expected)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("decisions", "calibration", "floor"), -1),
        (("decisions", "calibration", "sharpness"), -1),
        (("decisions", "counts", 0), -5),
        (("decisions", "thresholds", 0), 99),
        (("decisions", "interval_bar"), 7),
        (("decisions", "referral", "threshold"), 2),
        (("learners", "ridge", "calibration", "floor"), -1),
        (("preprocessing", "spread", 0), 0),
        (("preprocessing", "centre", 0), float("nan")),
        (("preprocessing", "centre"), [1.0]),
    ],
)
def test_a_model_with_no_checksum_is_validated(path, value, tmp_path):
    with pytest.raises(rung.RungError, match=r"model\.json is damaged"):
        rung.load(edited(FORMAT_2 / "blend", tmp_path / "m", path, value))


def test_probabilities_that_are_not_finite_are_no_grade(saved, monkeypatch):
    model = rung.load(saved / "model")
    monkeypatch.setattr(
        "rung.decisions.calibration.Calibration.apply", lambda self, probs: probs * np.nan
    )
    with pytest.raises(rung.RungError, match="not finite"):
        model.predict(table(3))


def test_an_exported_file_with_any_byte_changed_is_refused(saved, tmp_path):
    content, file = (saved / "model.onnx").read_bytes(), tmp_path / "m.onnx"
    places = np.random.default_rng(0).integers(len(content), size=40)
    for place in [*places, *range(len(content) - 82, len(content), 3)]:
        file.write_bytes(content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :])
        with pytest.raises(rung.RungError, match=r"damaged|no whole ONNX file"):
            rung.load(file)


def test_an_exported_file_may_pass_through_the_onnx_library(saved, tmp_path):
    onnx.save(onnx.load(saved / "model.onnx"), tmp_path / "m.onnx")
    assert rung.load(tmp_path / "m.onnx").levels == ["low", "medium", "high"]


def test_an_exported_file_with_no_checksum_must_agree_with_itself(tmp_path):
    model = onnx.load(FORMAT_2 / "exported.onnx")
    (entry,) = (each for each in model.metadata_props if each.key == "rung.model")
    content = json.loads(entry.value)
    content["decisions"]["calibration"]["bias"][0] += 1
    entry.value = json.dumps(content)
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(rung.RungError, match="give different probabilities"):
        rung.load(tmp_path / "m.onnx")


def test_a_graph_that_fails_is_no_raw_exception(saved, monkeypatch):
    model = rung.load(saved / "model.onnx")

    def fail(*_):
        raise RuntimeError("indices element out of data bounds")

    monkeypatch.setattr("onnxruntime.InferenceSession.run", fail)
    with pytest.raises(rung.RungError, match="export it again"):
        model.predict(table(3))


def test_onnxruntime_keeps_to_the_cores_of_the_process(saved, monkeypatch):
    monkeypatch.setattr("rung._core.threads.cores", lambda: 1)
    session = graph.session_of((saved / "model.onnx").read_bytes())
    assert session.get_session_options().intra_op_num_threads == 1
