"""Names that are planted in the data reach no model, export, or report without examples."""

import re
import zlib

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from support import case

import rung

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")

NAMES = [f"zq{first}{last}wyx" for first in "bcdfghjk" for last in "lmnprs"]
WITH_IDENTIFIERS = ("predictions.csv", "suspects.csv")


def visits():
    """Four for each patient. Some patients have a carer, whom nobody else has."""
    rng = np.random.default_rng(0)
    patient = np.arange(4 * len(NAMES)) // 4
    x = rng.normal(size=len(patient))
    y = np.digitize(x + rng.normal(size=len(NAMES))[patient] + rng.normal(size=len(x)), [-1, 1])
    names = np.array(NAMES)[patient]
    state = np.array(["poorly", "middling", "well"])[y]
    notes = [
        f"{name} came in. {name} is doing {how}." for name, how in zip(names, state, strict=True)
    ]
    carer = np.where(patient % 4, np.where(patient % 2, "spouse", "child"), names + "son")
    return pd.DataFrame({"patient": names, "x": x, "carer": carer, "note": notes, "y": y})


def spelt_in(folder, names):
    files = (path for path in folder.rglob("*") if path.is_file())
    contents = {path.name: path.read_bytes().lower() for path in files}
    return {
        file: name
        for file, content in contents.items()
        for name in names
        if file not in WITH_IDENTIFIERS and name.lower().encode() in content
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"text": "note", "effort": "quick"},
        {"use": "x,carer", "learner": "linear", "refer": 2, "coverage": 0.8},
        {"use": "x,carer", "learner": "boosting"},
        {"use": "x,carer,note", "text": "note", "encoder": "note=tfidf", "effort": "quick"},
        {"formula": "y ~ x + carer + (1|patient)"},
        {"formula": "y ~ x + carer", "group": "patient", "test_folds": None},
    ],
    ids=["text", "linear", "trees", "mixed", "intercept", "formula"],
)
def test_no_name_is_in_what_a_fit_without_examples_writes(settings, tmp_path):
    model = rung.fit(visits(), "y", out=tmp_path / "run", examples=False, quiet=True, **settings)
    if "formula" in settings:
        model.export(tmp_path / "model.onnx")
    assert not spelt_in(tmp_path, NAMES)
    arrays = [x for file in tmp_path.rglob("*.safetensors") for x in load_file(file).values()]
    hashes = [zlib.crc32(text.encode()) for name in NAMES for text in (name, name[:5])]
    assert not any(np.isin(hashes, each).any() for each in arrays if each.dtype.kind in "iu")


@pytest.mark.parametrize("settings", [{"text": "note", "effort": "quick"}, {"learner": "linear"}])
def test_a_column_of_names_need_not_group_the_split(settings, tmp_path):
    rows = visits().rename(columns={"patient": "name"})
    rung.fit(rows, "y", out=tmp_path, group="none", examples=False, quiet=True, **settings)
    assert not spelt_in(tmp_path, NAMES)


def test_hiding_a_value_changes_no_prediction():
    settings = {"use": "x,carer", "learner": "linear", "quiet": True}
    shown, hidden = (rung.fit(visits(), "y", examples=each, **settings) for each in (True, False))
    np.testing.assert_allclose(hidden.predict_proba(visits()), shown.predict_proba(visits()))


@pytest.mark.pictures
def test_a_known_patient_is_recognised_without_being_named(tmp_path):
    rows = visits()
    model = rung.fit(rows, formula="y ~ x + (1|patient)", out=tmp_path / "run", quiet=True)
    shared = tmp_path / "shared"
    model.save(shared / "model")
    rung.report.write(tmp_path / "run", out=shared / "report.html", examples=False, figures="svg")
    assert not spelt_in(shared, NAMES)
    known = rung.load(shared / "model").evaluate(rows)["metrics"]["rps"]
    assert known < 0.8 * model.evaluate(rows.assign(patient="new"))["metrics"]["rps"]


def test_a_name_in_one_note_sends_no_row_for_review(tmp_path):
    notes = pd.read_csv(case("names-in-the-model/notes.csv"))
    model = rung.fit(notes[:150], "y", text="note", effort="quick", quiet=True)
    assert (model.predict_table(notes[150:])["review"] != "").mean() < 0.2


def test_a_short_answer_that_many_people_give_is_learnt():
    answers = pd.DataFrame({"text": ["awful", "fine", "superb"] * 30, "y": [1, 2, 3] * 30})
    others = pd.DataFrame({"text": [f"item {n} it is" for n in range(60)], "y": [1, 2, 3] * 20})
    given = {"text": "text", "effort": "quick", "test_share": 0, "quiet": True}
    model = rung.fit(pd.concat([answers, others]), "y", **given)
    assert {"awful", "superb"} <= set(re.findall(r"\w+", model._parts.preprocessing.tokenizer))
