import warnings

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from safetensors.numpy import load_file
from support import expects, picture, reviews, save, table

import rung


def ledger(rows=300, seed=0):
    frame = table(rows, seed)
    noise = np.random.default_rng(seed + 9).normal(0, 1, (2, rows))
    return frame.assign(months=(12 * frame["age"] + 10 * noise[0]).round(), debt=np.exp(noise[1]))


@pytest.fixture(scope="module")
def model():
    return rung.fit(ledger(), "grade", learner="boosting", quiet=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (dict.fromkeys(["size", "age", "colour", "months", "debt"]), "every value is missing"),
        (dict.fromkeys(["size", "age", "months", "debt"]), "every number is missing"),
        ({"age": None}, "it lacks 'age', which training always had"),
        ({"colour": ""}, "it lacks 'colour', which training always had"),
        ({"colour": "mauve"}, "training never saw its value of 'colour'"),
        ({"size": 40}, "the value of 'size' is far outside training's range, -"),
        ({"age": 35, "months": 800}, "its numbers together are unlike the training data"),
    ],
)
@expects("values that training did not see")
def test_a_strange_row_is_told_why(model, change, reason):
    usual = {"size": 0.1, "age": 50, "colour": "red", "months": 600, "debt": 1}
    ordinary, strange = model.predict_table([usual, usual | change])["review"]
    assert ordinary == ""
    assert strange.startswith(reason)


def test_few_new_rows_are_flagged_and_python_warns_of_them(model):
    new = ledger(2000, 1)
    flagged = model.predict_table(new)["review"] != ""
    assert 0 < flagged.mean() < 0.03
    with pytest.warns(
        rung.RungWarning, match=f"{flagged.sum()} of 2000 rows should get a person's"
    ):
        model.predict(new)
    with warnings.catch_warnings(action="error"):
        model.predict(new[~flagged])


def test_another_source_is_said_once_whatever_the_chunks(model, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.reading.grids.chunk_rows", lambda width: 20)
    model.save(tmp_path / "model")
    ledger(100, 1).assign(debt=lambda f: 1e4 * f["debt"]).to_csv(tmp_path / "new.csv", index=False)
    for command in ("predict", "evaluate"):
        said = cli(command, tmp_path / "model", tmp_path / "new.csv").err
        assert said.count("100 of 100 rows need review, so this looks like another source") == 1
        assert "rung calibrate" in said


@expects("estimates leave out")
def test_later_dates_and_usual_gaps_are_not_strange():
    frame = ledger().assign(day=pd.date_range("2020-01-01", periods=300))
    frame["age"] = frame["age"].mask(frame.index % 5 == 0)
    model = rung.fit(frame, "grade", learner="linear", quiet=True)
    later = frame.assign(day=pd.Timestamp("2031-05-05"))
    assert (model.predict_table(later)["review"] != "").mean() < 0.03


def test_the_model_keeps_no_row(model, tmp_path):
    model.save(tmp_path / "model")
    kept = [
        each
        for name, each in load_file(tmp_path / "model/weights.safetensors").items()
        if name.startswith("review.")
    ]
    assert max(each.size for each in kept) <= 16
    debts = ledger()["debt"].to_numpy()
    assert not np.isclose(
        np.concatenate([each.ravel() for each in kept])[:, None], [debts.min(), debts.max()], 1e-6
    ).any()


def grainy(seed):
    grain = np.random.default_rng(seed).normal(1, 0.15, (48, 48, 1))
    return Image.fromarray(np.uint8((picture(1, seed) * grain).clip(0, 255)))


@pytest.mark.parametrize("settings", [{}, {"tune": "full", "epochs": 2}], ids=["frozen", "tuned"])
@expects("is undefined")
def test_spoilt_images_are_told_why(settings, vit, tmp_path):
    for seed in range(180):
        save(grainy(seed), tmp_path / f"photos/{seed % 3}/{seed}.png")
    rung.fit(tmp_path / "photos", encoder=vit, quiet=True, **settings).save(tmp_path / "model")
    model, sound = rung.load(tmp_path / "model"), grainy(1000)
    stripes = np.zeros((48, 48, 3), np.uint8) + np.uint8([250, 250, 0])
    stripes[np.arange(48) % 8 < 4] = 0, 0, 250
    spoilt = {
        "": sound,
        "the image is blank": Image.new("RGB", (48, 48)),
        "the image is too dark": sound.point(lambda value: value // 8),
        "the image is too blurred": sound.filter(ImageFilter.GaussianBlur(8)),
        "the image is unlike the training images": Image.fromarray(stripes),
    }
    for _ in ("computed", "cached"):
        assert model.predict_table(list(spoilt.values()))["review"].tolist() == list(spoilt)
    fresh = [grainy(1000 + seed) for seed in range(60)]
    assert (model.predict_table(fresh)["review"] != "").mean() <= 0.1
    (tmp_path / "bad.png").write_text("no image")
    (failed,) = model.predict_table([tmp_path / "bad.png"]).to_dict("records")
    assert (failed["review"], bool(failed["error"])) == ("", True)


def test_empty_and_foreign_texts_are_told_why():
    model = rung.fit(reviews(), "stars", learner="ridge", encoder="tfidf", quiet=True)
    found = model.predict_table(["the plot was superb", " ", "Der Film war wirklich sehr gut"])
    assert found["review"].tolist() == [
        "",
        "the text is empty",
        "its words are unlike those of the training texts",
    ]
