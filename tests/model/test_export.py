import io
import json
import runpy

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from support import ROOT, assert_exports, every_method, expects, quick_fit, reviews, table

import rung
from rung.decisions import intervals

# The other methods differ from one of these only in their loss, which is not exported.
OWN_GRAPHS = (
    *("ce", "corn", "coral", "oe", "clm", "regression", "unimodal-net"),
    *("binomial-head", "poisson-head", "gaussian-head"),
)
example = runpy.run_path(str(ROOT / "examples/onnx_runtime.py"))


@pytest.mark.parametrize("method", every_method(OWN_GRAPHS))
@expects("is undefined", "looks like another source")
def test_every_method_exports(method, tmp_path):
    rows = table(30, seed=1).assign(size=lambda frame: frame["size"] * np.geomspace(1, 300, 30))
    model = quick_fit(method=method, balance="weights", optimize="amae", folds=1)
    assert_exports(model, rows, tmp_path)


@pytest.mark.parametrize("columns", [["size", "age"], ["colour"]])
@expects("is undefined", "of duplicate")
def test_tabm_exports_with_one_kind_of_column(columns, tmp_path):
    rows = table()[[*columns, "grade"]]
    assert_exports(quick_fit(rows, encoder="tabm", folds=1, optimize="qwk"), rows, tmp_path)


@expects("should get a person's review", "values that training did not see")
def test_intervals_and_metadata_are_in_the_file(table_run, tmp_path):
    model, rows = rung.load(table_run), table(50, seed=1)
    rows.loc[0, ["age", "colour"]] = [np.nan, "mauve"]
    assert_exports(model, rows, tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["rung"])
    bounds = session.run(["lower", "upper"], example["table_inputs"](about["input"], rows))
    assert (
        np.array(about["levels"])[np.stack(bounds, 1)].tolist()
        == model.predict_table(rows)[["lower", "upper"]].to_numpy().tolist()
    )
    assert str(ROOT).encode() not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize("kind", [pytest.param("frozen", marks=pytest.mark.slow), "tuned"])
@expects("is undefined")
def test_images_export(kind, image_run, photos, tmp_path):
    model = (
        rung.load(image_run)
        if kind == "frozen"
        else rung.fit(photos, encoder="test_resnet", pretrained=False, epochs=2)
    )
    paths = sorted(photos.rglob("*1.png"))
    assert_exports(model, paths, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lstm", "transformer"])
@expects("should get a person's review")
def test_text_exports(kind, bert, tmp_path):
    if kind == "lstm" and torch.__version__ < "2.10":
        pytest.skip("this torch cannot export an LSTM for texts of any length")
    model = rung.fit(reviews(), "stars", encoder="lstm" if kind == "lstm" else bert, epochs=2)
    texts = ["", "superb " * 300, *reviews(5)["review"]]
    assert_exports(model, texts, tmp_path)


def test_a_wrong_graph_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("rung.storage.export._TOLERANCE", -1)
    with pytest.raises(rung.RungError, match="differs from the model"):
        quick_fit().export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@expects("Intervals rest on too few")
def test_a_loaded_file_reads_raw_rows_and_keeps_the_documented_outputs(cli, tmp_path):
    days = pd.date_range("2021-01-01", periods=240).strftime("%d.%m.%Y")
    frame = table().assign(day=days, stamp=1e12 + np.arange(240) % 50)
    model = rung.fit(frame, "grade", learner="forest,linear", coverage=0.8, quiet=True)
    path = tmp_path / "m.onnx"
    assert model.export(path)["outputs"] == [
        "probabilities",
        "grade",
        "lower",
        "upper",
    ]
    assert len(onnxruntime.InferenceSession(path).get_outputs()) == 4
    assert [each.version for each in onnx.load(path).opset_import if not each.domain] == [21]
    frame.assign(age=frame["age"].mask(frame.index == 3)).to_csv(
        new := tmp_path / "new.csv", index=False
    )
    found = pd.read_csv(
        io.StringIO(cli("predict", path, new, "--explain", "--refer", "high").out),
        dtype={"id": str, "error": str},
    )
    expected = model.with_rule(refer="high").predict_table(new, explain=True)
    pd.testing.assert_frame_equal(found.fillna(""), expected, atol=1e-5, check_dtype=False)
    assert found["review"][3].startswith("it lacks 'age'")
    with pytest.raises(rung.RungError, match="came from an ONNX file"):
        rung.load(path).save(tmp_path / "model")

    older = onnx.load(path)
    del older.metadata_props[1:]
    onnx.save(older, path)
    assert "written by Rung 1.0" in cli("predict", path, new).err
    path.write_bytes(path.read_bytes()[:999])
    assert "no whole ONNX file" in cli("predict", path, new).err


@expects("Intervals rest on too few")
def test_wrong_intervals_and_a_vast_model_are_not_written(tmp_path, monkeypatch):
    model, bounds = rung.fit(table(), "grade", learner="linear", coverage=0.8), intervals.bounds

    def wrong_in_the_graph(probs, *others):
        lower, upper = bounds(probs, *others)
        return lower, upper + int(not isinstance(probs, np.ndarray))

    monkeypatch.setattr(intervals, "bounds", wrong_in_the_graph)
    with pytest.raises(rung.RungError, match="in its intervals"):
        model.export(tmp_path / "m.onnx")
    monkeypatch.setattr("rung.storage.export._MOST_BYTES", 10)
    with pytest.raises(rung.RungError, match="holds 2 GB at most"):
        model.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
