import numpy as np
import pandas as pd
import pytest
from support import WORDS, expects, table

import rung

EYES = table(60, 1).assign(patient=[f"P{row % 25}" for row in range(60)])


@pytest.fixture(scope="module")
def model(table_run):
    return rung.load(table_run).with_rule(refer="high", sensitivity=0.8)


@pytest.mark.parametrize("pool", [None, "lowest", "mean"])
def test_a_case_gets_one_row(model, pool, monkeypatch):
    monkeypatch.setattr("rung.reading.grids.chunk_rows", lambda width: 7)
    rows = model.predict_table(EYES).assign(patient=EYES["patient"])
    cases, groups = (
        model.predict_table(EYES, per="Patient", pool=pool),
        rows.groupby("patient", sort=False),
    )
    assert cases["patient"].tolist() == EYES["patient"][:25].tolist()
    names = [f"p_{word}" for word in WORDS]
    chosen = groups["expected"].idxmin() if pool else groups["expected"].idxmax()
    np.testing.assert_allclose(
        cases[names], groups[names].mean() if pool == "mean" else rows.loc[chosen, names], atol=1e-6
    )
    if not pool:
        assert cases["refer"].tolist() == groups["refer"].any().tolist()

    true = EYES["grade"].map(WORDS.index).groupby(EYES["patient"], sort=False)
    true = np.floor(true.agg({None: "max", "lowest": "min", "mean": "mean"}[pool]) + 0.5).to_numpy()
    scored = model.evaluate(EYES, per="patient", pool=pool)
    assert scored["rows"] == 25
    assert scored["metrics"]["mae"] == pytest.approx(
        abs(cases["prediction"].map(WORDS.index) - true).mean()
    )


def test_a_case_carries_its_rows_reviews_and_reasons(model):
    eyes = [{"size": -3, "age": None, "colour": "red"}, {"size": 2.5, "age": 50, "colour": "red"}]
    (case,) = model.predict_table(
        pd.DataFrame(eyes).assign(who="A"), per="who", explain=True
    ).to_dict("records")
    assert case["prediction"] == "high"
    assert "lacks 'age'" in case["review"]
    assert case["reasons"].startswith("size = 2.5")


@expects("Cases were graded without")
def test_an_unreadable_image_sends_its_case_for_review(image_run, photos):
    files = [photos / "high/high0.png", "gone.png", "lost.png"]
    frame = pd.DataFrame({"image": map(str, files), "patient": [1, 1, 2]})
    both, none = rung.load(image_run).predict_table(frame, per="patient").to_dict("records")
    assert (both["prediction"], both["error"]) == ("high", "")
    assert both["review"] == "one of its images could not be read"
    assert pd.isna(none["prediction"])
    assert "lost.png" in none["error"]


def test_a_row_of_no_case_is_refused(model):
    with pytest.raises(rung.RungError, match="row 4, column 'patient' is empty"):
        model.predict(EYES.assign(patient=EYES["patient"].mask(EYES.index == 3)), per="patient")
    with pytest.raises(rung.RungError, match="--pool needs --per"):
        model.predict(EYES, pool="mean")
