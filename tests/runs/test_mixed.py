import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from serving.running import ask, encoded, served
from support import expects, picture, reviews, save

import rung


def visits(folder, rows, seed):
    """The grade is the sum of what a number, a text and two images show."""
    generator, texts = np.random.default_rng(seed), reviews(rows, seed + 1)
    dose, tone = generator.integers(2, size=(2, rows))
    frame = pd.DataFrame(
        {"dose": dose + generator.normal(0, 0.1, rows), "ward": generator.choice(["A", "B"], rows)}
    )
    for side in ("left", "right"):
        frame[side] = [
            str(
                save(
                    picture(3 * level, generator.integers(2**30)),
                    folder / f"{side}{seed}-{row}.png",
                )
            )
            for row, level in enumerate(tone)
        ]
    frame["note"] = ("it was " + texts["review"].str.split().str[-1]).mask(frame.index % 15 == 7)
    frame["right"] = frame["right"].mask(frame.index % 4 == 0)
    return frame.assign(grade=dose + tone + texts["stars"] // 3)


@pytest.fixture(scope="module")
@expects("highly imbalanced", "Intervals rest on too few")
def clinic(tmp_path_factory, vit):
    folder = tmp_path_factory.mktemp("clinic")
    visits(folder, 160, 0).to_csv(folder / "visits.csv", index=False)
    encoder = f"left={vit},right={vit},note=tfidf"
    settings = {
        "use": "all",
        "text": "note",
        "encoder": encoder,
        "coverage": 0.8,
        "refer": 2,
        "quiet": True,
    }
    model = rung.fit(folder / "visits.csv", "grade", out=folder / "run", **settings)
    return folder, model, visits(folder, 60, 5)


def test_every_input_counts_and_the_report_says_how_much(clinic):
    folder, model, new = clinic
    assert model.results["data"]["kind"] == "mixed"
    assert model.evaluate(new)["metrics"]["mae"] < 0.15
    assert model.results["learners"]["pool"]["valid"]["mae"] < 0.5
    inputs = model.results["inputs"]
    assert list(inputs["each"]) == ["the table's columns", "left", "right", "note"]
    assert min(each["alone"]["mae"] for each in inputs["each"].values()) > 0.3
    gains = {
        name: each["without"]["mae"] - inputs["all"]["mae"] for name, each in inputs["each"].items()
    }
    assert gains["note"] > 0.15 > gains["right"]
    page = (folder / "run/report.html").read_text()
    assert all(
        text in page
        for text in ("What each input adds", "Which way each column", "data:image/jpeg")
    )
    np.testing.assert_array_equal(
        rung.load(folder / "run").predict_proba(new), model.predict_proba(new)
    )


@expects("looks like another source")
def test_a_row_may_lack_any_input_and_is_reviewed_for_what_is_odd(clinic):
    _, model, new = clinic
    row = new.drop(columns="grade").iloc[1].to_dict()
    changes = {
        "": {"right": None, "note": "n/a"},
        "it lacks 'left', which training always had": {"left": ""},
        "in 'right', the image is blank": {"right": Image.new("RGB", (48, 48))},
        "in 'note', its words are unlike those of the training texts": {
            "note": "Das war ganz und gar nicht gut"
        },
        "the value of 'dose' is far outside": {"dose": 50},
        "every value is missing": dict.fromkeys(row),
    }
    found = model.predict_table(
        [*(row | each for each in changes.values()), row | {"left": "lost.png"}]
    )
    for reason, review in zip(changes, found["review"], strict=False):
        assert review.startswith(reason)
        assert bool(review) == bool(reason)
    assert found["prediction"].notna().tolist() == [True] * 6 + [False]
    assert found["error"].iloc[-1].startswith("left: ")
    np.testing.assert_allclose(
        model.predict_proba(row | changes[""]), found.filter(like="p_")[:1], atol=1e-5
    )
    with pytest.raises(rung.RungError, match="lacks inputs of the model: 'note'"):
        model.predict(new.drop(columns="note"))


@expects("Intervals rest on too few", "Too few cases for --refer")
def test_it_is_explained_and_calibrated(clinic, cli, tmp_path):
    folder, model, new = clinic
    parts = model.explain(new)
    assert list(parts) == ["dose", "ward", "left", "right", "note"]
    np.testing.assert_allclose(
        parts.sum(axis=1) + parts.attrs["base"], model.predict_table(new)["expected"], atol=1e-5
    )
    assert parts["note"][new["note"].str.endswith("superb", na=False)].min() > 0.3
    new[:3].to_csv(tmp_path / "new.csv", index=False)
    done = cli(
        "predict",
        folder / "run",
        tmp_path / "new.csv",
        "--explain",
        "--heatmaps",
        tmp_path / "maps",
    )
    assert pd.read_csv(io.StringIO(done.out))["reasons"].str.contains(r"(?:left|note) \([+-]").any()
    assert len(list((tmp_path / "maps").iterdir())) == 5
    assert model.calibrated(new).results["after"]["review"]["share"] < 0.1


@pytest.mark.slow
def test_it_is_exported_whole(clinic, tmp_path):
    _, model, new = clinic
    names = model.export(tmp_path / "model.onnx")["inputs"]
    assert names == [
        "numbers",
        "categories",
        "present",
        "pixels_0",
        "pixels_1",
        "input_ids_2",
        "attention_mask_2",
    ]
    about = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx").get_modelmeta().custom_metadata_map
    )
    assert [each["column"] for each in json.loads(about["rung"])["input"]["readers"]] == [
        "left",
        "right",
        "note",
    ]
    assert str(tmp_path.parent) not in str(about)
    new, loaded = (
        new.assign(left=new["left"].mask(new.index == 1)),
        rung.load(tmp_path / "model.onnx"),
    )
    pd.testing.assert_frame_equal(loaded.predict_table(new), model.predict_table(new), atol=1e-3)
    row = new.iloc[0].to_dict() | {
        "left": encoded(Path(new["left"][0]).read_bytes()),
        "right": None,
    }
    with served(loaded) as port:
        (found,) = ask(port, "/predict?heatmaps=true", {"rows": [row]}).json["predictions"]
    assert found["expected"] == pytest.approx(model.predict_table(new[:1])["expected"][0], abs=1e-3)
    assert [list(each) for each in found["pictures"]] == [["column", "image", "heat_map"]]


def test_no_label_leaks_through_the_stack():
    """A reader can learn these texts by heart, and they say nothing."""
    costs = [cost_of_noise(seed) for seed in range(3)]  # One draw varies by a few percent.
    assert max(costs) < 1.1
    assert np.mean(costs) < 1.05


def cost_of_noise(seed):
    generator = np.random.default_rng(seed)
    words = generator.choice([f"w{each}" for each in range(900)], (400, 12))
    frame = pd.DataFrame({"x": generator.normal(size=400), "noise": list(map(" ".join, words))})
    frame["grade"] = np.digitize(frame["x"] + generator.normal(0, 0.7, 400), [-0.6, 0.6])
    settings = {"learner": "boosting,linear", "quiet": True}
    alone = rung.fit(frame[:250], "grade", test=frame[250:], **settings).results
    both = rung.fit(
        frame[:250], "grade", test=frame[250:], use="all", encoder="tfidf", **settings
    ).results
    assert both["valid"]["mae"] > 0.9 * alone["valid"]["mae"]
    assert both["inputs"]["each"]["noise"]["alone"]["mae"] > 0.55
    return both["test"]["rps"] / alone["test"]["rps"]


def test_copies_in_any_input_stay_on_one_side(tmp_path):
    frame = visits(tmp_path, 40, 0).assign(note=lambda f: f["note"] + f.index.astype(str) * 40)
    frame.loc[1, "right"], frame.loc[3, "note"] = frame["left"][2], frame["note"][2].upper()
    frame.loc[10:20, "note"] = "Love it"
    duplicates = rung.inspect(frame, target="grade", use="all", text="note")["duplicates"]
    assert [[each["id"] for each in one] for one in duplicates["members"]] == [["2", "3", "4"]]


@expects("Fewer than", "highly imbalanced")
def test_use_picks_columns_and_the_warning_shows_it(tmp_path):
    frame = visits(tmp_path, 40, 0).rename(columns={"ward": "ward, old"})
    frame["note"] = reviews(40)["review"]

    def inspect(**settings):
        return rung.inspect(frame, target="grade", **settings)

    line = """--use 'left,dose,"ward, old",right,note'"""
    assert any(each.endswith(line) for each in inspect()["warnings"])
    assert (
        inspect(use='left,dose,"ward, old",right,note')["columns"] == inspect(use="all")["columns"]
    )
    kinds = [inspect(use=each)["kind"] for each in ("dose", "Note", "left", "left,right")]
    assert kinds == ["table", "text", "image", "mixed"]
    assert any(
        "--use dose,note" in each
        for each in rung.inspect(frame[["dose", "note", "grade"]], target="grade")["notes"]
    )
    for use, message in (("dose,grade", "holds the labels"), ("dos", "Did you mean 'dose'")):
        with pytest.raises(rung.RungError, match=message):
            inspect(use=use)
    for settings, message in (
        ({"tune": "full"}, "encoders stay frozen"),
        ({"encoder": "dose=x"}, "--encoder names 'dose'"),
    ):
        with pytest.raises(rung.RungError, match=message):
            rung.fit(frame, "grade", use="all", **settings)
    with pytest.raises(rung.RungError, match="have a value in 'note'"):
        rung.fit(frame[:22], "grade", use="dose,note", encoder="tfidf")


@pytest.mark.usefixtures("no_report")
@expects("highly imbalanced", "looks like the data that the model was trained on")
def test_texts_alone_get_two_base_models_each_and_run_in_a_study(bert, monkeypatch, tmp_path):
    monkeypatch.setattr("rung.encoders.text_backbone.DEFAULT_ENCODER", bert)
    first, second = reviews(120, 0), reviews(120, 1)
    frame = pd.DataFrame(
        {"a": first["review"], "b": second["review"], "stars": first["stars"] + second["stars"]}
    )
    settings = {"use": "all", "seeds": 1, "workers": 1, "epochs": 3, "folds": 2, "quiet": True}
    study = rung.compare(frame, "stars", methods="linear,corn", out=tmp_path / "study", **settings)
    assert study["failed"] == []
    for run in study["runs"]:
        model = rung.load(tmp_path / "study" / run["folder"])
        assert [each.settings.encoder for each in model._parts.shared.base_models] == [
            "tfidf",
            bert,
        ] * 2
        assert model.evaluate(frame)["metrics"]["mae"] < 0.5
