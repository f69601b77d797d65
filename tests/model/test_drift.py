from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import essays, expects, picture, real, table

import rung

NEW = table(300, seed=1)
OLD = Path(__file__).parents[1] / "release/format-2"


@pytest.fixture(scope="module")
def model():
    return rung.fit(table(1500), "grade", learner="linear", quiet=True)


@pytest.mark.parametrize(
    ("change", "column", "words"),
    [
        ({"age": NEW["age"] + 10}, "age", "its median went from"),
        ({"age": 50 + 3 * (NEW["age"] - 50)}, "age", "nine in ten were"),
        ({"age": 50.0}, "age", "stuck at 50"),
        (
            {"size": NEW["size"].mask(NEW.index % 3 == 0)},
            "size",
            "missing values went from 0% to 33%",
        ),
        (
            {"age": NEW["age"].mask(NEW.index % 20 == 0, 999)},
            "age",
            "wild values went from 0% to 5%",
        ),
        ({"age": NEW["age"].mask(NEW.index % 20 == 0)}, "age", "missing values went from 0% to 5%"),
        ({"colour": "red"}, "colour", "every row has 'red'"),
        ({"colour": NEW["colour"].replace("red", "pink")}, "colour", "went from"),
    ],
)
@expects("values that training did not see")
def test_a_shift_is_named(model, change, column, words):
    found = model.drift(NEW.assign(**change).drop(columns="grade"))
    assert found["shifted"] == [column]
    assert words in found["columns"][column]["change"]


def test_ordinary_files_and_trifles_raise_no_alarm(model):
    assert sum(bool(model.drift(table(300, seed))["shifted"]) for seed in range(1, 41)) <= 2
    large = table(60_000, seed=1)
    assert model.drift(large.assign(age=large["age"] + 1))["shifted"] == []
    assert "cannot tell" in model.drift(NEW[:3])["verdict"]


def test_a_rare_value_that_has_vanished_is_a_stuck_column():
    frame = table(2000).assign(smoker=np.arange(2000) % 14 == 0)
    model = rung.fit(frame, "grade", learner="linear", quiet=True)
    assert model.drift(NEW.assign(smoker=False))["shifted"] == ["smoker"]
    assert model.drift(NEW[:20].assign(smoker=False))["shifted"] == []


def test_the_rows_of_a_group_count_as_one(model):
    repeated = pd.concat([NEW[:12]] * 50)
    assert model.drift(repeated)["shifted"]
    assert model.drift(repeated, group="id")["shifted"] == []


def test_the_command_shows_the_grades_also_for_an_exported_file(model, cli, tmp_path):
    model.export(tmp_path / "m.onnx")
    shifted = NEW.assign(size=NEW["size"] + 1)
    shifted.to_csv(tmp_path / "new.csv", index=False)
    found = cli("drift", tmp_path / "m.onnx", tmp_path / "new.csv", "--json").json
    assert found["shifted"] == ["size"]
    assert found["grades"]["shifted"]
    assert found["grades"]["now"][2] == pytest.approx((model.predict(shifted) == "high").mean())
    assert (
        "'size' has shifted, and so have"
        in cli("drift", tmp_path / "m.onnx", tmp_path / "new.csv").out
    )
    assert model.calibrated(shifted).drift(table(300, 5).eval("size = size + 1"))["shifted"] == []


@pytest.mark.parametrize("inputs", [{"text": "essay"}, {"use": "essay,age"}], ids=str)
@expects("learns from the texts alone")
def test_texts_drift(inputs):
    def aged(frame):
        return frame.assign(age=np.arange(len(frame)) % 7)

    model = rung.fit(aged(essays(300)), "grade", effort="quick", quiet=True, **inputs)
    assert model.drift(aged(essays(150, 1)))["shifted"] == []
    assert model.drift(aged(essays(150, 1, ("engine", "piston", "motor"))))["shifted"] == ["essay"]


def test_images_drift(vit):
    def pictures(start):
        return [picture(each % 3, start + each, 32) for each in range(90)]

    model = rung.fit(pictures(0), np.arange(90) % 3, learner="ridge", encoder=vit, quiet=True)
    assert model.drift(pictures(100))["shifted"] == []
    assert len(model.drift([each.convert("L") for each in pictures(100)])["shifted"]) == 1


@expects("highly imbalanced", "of duplicate")
def test_red_wine():
    wine = pd.read_csv(real("tables/wine/winequality-red.csv"), sep=";").sample(
        frac=1, random_state=0
    )
    model, new = rung.fit(wine[300:], "quality", learner="ridge", quiet=True), wine[:300]
    assert model.drift(new)["shifted"] == []
    assert model.drift(new.assign(alcohol=new["alcohol"] + wine["alcohol"].std()))["shifted"] == [
        "alcohol"
    ]


def test_a_model_of_1_1_says_what_it_lacks_and_gains_it_by_calibration():
    old, rows = rung.load(OLD / "blend"), table(200, seed=3).assign(seen="2024-01-01")
    for call in (
        lambda: old.drift(rows),
        lambda: old.with_rule(hand_over=0.1),
        lambda: old.with_rule(refer="<=low"),
    ):
        with pytest.raises(rung.RungError, match="rung calibrate"):
            call()
    new = old.calibrated(rows, refer="<=low", hand_over=0.1)
    assert new.drift(rows.assign(age=1))["shifted"] == ["age"]
