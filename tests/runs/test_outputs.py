"""Another model's outputs: calibrating them, scoring them, and the report of an evaluation."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, softmax
from support import WORDS, assert_exports, case, files_in, plant

import rung

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(Intervals rest on|Fewer than|person's review|Too few cases)"
)
COLUMNS = ["p1", "p2", "p3", "p4", "p5"]


def scored(rows, seed):
    """Probabilities that are far too sure, and scores of three kinds."""
    rng = np.random.default_rng(seed)
    place = rng.normal(3, 1.2, rows)
    true = np.diff(ndtr((np.arange(1.5, 5) - place[:, None]) / 0.6), prepend=0, append=1)
    frame = pd.DataFrame(softmax(4 * np.log(true + 1e-12), axis=1), columns=COLUMNS)
    frame["grade"] = rng.normal(place, 0.6).round().clip(1, 5).astype(int)
    scores = {"near": place, "risk": 1e9 - 1e3 * np.exp(place), "judge": (2 * place).round()}
    return frame.assign(**scores, **{f"true{k}": true[:, k] for k in range(5)})


def fit(frame, **settings):
    return rung.fit(frame, "grade", quiet=True, **settings)


def rps(frame, names):
    return rung.metrics.rps(frame["grade"] - 1, frame[names].to_numpy())


@pytest.mark.parametrize(
    "outputs", [{"probabilities": COLUMNS}, {"score": "risk"}, {"score": "judge"}], ids=str
)
def test_a_hundred_labels_come_near_the_true_probabilities(outputs, tmp_path):
    new = scored(3000, 1)
    model = fit(scored(100, 0), coverage=0.9, refer=4, out=tmp_path / "run", **outputs)
    found = model.evaluate(new)
    assert found["metrics"]["rps"] < 1.1 * rps(new, [f"true{k}" for k in range(5)])
    assert found["metrics"]["coverage"] > 0.84  # Its SD over draws of the labels is 0.03.
    assert found["metrics"]["width"] < 2.4
    assert found["refer"]["sensitivity"] > 0.9
    assert (model.results["rows"]["test"], model.results["interval_rows"]) == (100, 0)
    new.loc[0, [*COLUMNS, "risk", "judge"]] = np.nan
    table = rung.load(tmp_path / "run").predict_table(new[:50])
    pd.testing.assert_frame_equal(table, model.predict_table(new[:50]))
    assert "missing" in table["review"][0]
    assert table["p_3"][0] == pytest.approx((scored(100, 0)["grade"] == 3).mean(), abs=0.01)
    assert_exports(model, new[:50], tmp_path)


def test_the_model_as_it_came_stands_beside_the_calibrated_one(cli, tmp_path):
    frame = scored(200, 0)
    frame.to_csv(file := tmp_path / "scored.csv", index=False)
    flags = "--target", "grade", "--probabilities", ",".join(COLUMNS), "--out", tmp_path / "run"
    assert "As it came" in cli("fit", file, *flags).out
    assert "As it came" in (tmp_path / "run/report.html").read_text()
    results = json.loads((tmp_path / "run/run.json").read_text())
    assert results["as_given"]["rps"] == pytest.approx(rps(frame, COLUMNS))
    assert results["test"]["nll"] < 0.8 * results["as_given"]["nll"]
    near = fit(frame, score="near").results["as_given"]
    assert near["mae"] == (frame["near"].round().clip(1, 5) - frame["grade"]).abs().mean()
    assert fit(frame, score="risk").results["as_given"] is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"probabilities": COLUMNS[:4]}, "lists 4 columns, and the scale has 5"),
        ({"probabilities": COLUMNS[::-1]}, "Try --probabilities p1,p2,p3,p4,p5"),
        ({"probabilities": [*COLUMNS[:4], "near"]}, "no probabilities"),
        ({"probabilities": "p1"}, "A single number"),
        ({"score": "near", "probabilities": COLUMNS}, "not both"),
        ({"score": "word"}, "must hold a model's numbers"),
        ({"score": "absent"}, "no column 'absent' .--score"),
        ({"score": "near", "learner": "ridge"}, "train nothing"),
        ({"score": "near", "use": "p1"}, "the only inputs"),
        ({"learner": "outputs"}, "needs --probabilities or --score"),
    ],
)
@pytest.mark.filterwarnings("ignore::rung.RungWarning")
def test_mistakes_are_named(settings, message):
    with pytest.raises(rung.RungError, match=message):
        fit(scored(100, 0).assign(word=["a", "b"] * 50), **settings)


def test_columns_in_the_order_of_the_alphabet_are_refused():
    frame = pd.DataFrame({"grade": WORDS * 7, "p_high": 0.3, "p_low": 0.3, "p_medium": 0.4})
    with pytest.raises(rung.RungError, match="p_low,p_medium,p_high"):
        rung.score(frame, "grade", probabilities="p_high,p_low,p_medium")


def test_a_fraction_changes_neither_the_scale_nor_much_of_the_score():
    frame = scored(200, 0).assign(guess=lambda rows: rows["near"].round().clip(1, 5))
    plain = rung.score(frame, "grade", "guess")
    frame.loc[0, "guess"] = 1.5
    found = rung.score(frame, "grade", "guess")
    assert found["levels"] == [1, 2, 3, 4, 5]
    assert found["metrics"]["mae"] == pytest.approx(plain["metrics"]["mae"], abs=0.02)
    frame.loc[0, "guess"] = 0
    with pytest.raises(rung.RungError, match=r"row 1.*'0' is not on the scale.*--ignore-label 0"):
        rung.score(frame, "grade", "guess")


def test_a_regression_is_rounded_and_also_scored_as_it_is():
    found = rung.score(case("score-continuous-predictions/scores.csv"), "human", "system")
    assert [round(found["metrics"][name], 2) for name in ("mae", "qwk")] == [0.22, 0.95]
    assert round(found["unrounded"]["spearman_rho"], 2) == 0.96


def test_probabilities_are_scored_as_shares_or_percentages():
    frame = scored(200, 0)
    for factor in (1, 100):
        rows = frame.assign(**factor * frame[COLUMNS])
        found = rung.score(rows, "grade", probabilities=COLUMNS)
        assert found["metrics"]["rps"] == pytest.approx(rps(frame, COLUMNS))
        assert found["cuts"][0]["auc"] > 0.9


@pytest.mark.pictures
@pytest.mark.parametrize("command", ["evaluate", "score"])
def test_an_evaluation_writes_a_report_and_gives_its_figures(cli, tmp_path, command):
    scored(120, 1).to_csv(file := tmp_path / "new.csv", index=False)
    line = ["score", file, "--truth", "grade", "--probabilities", ",".join(COLUMNS)]
    if command == "evaluate":
        fit(scored(200, 0), score="near", coverage=0.8, refer=4).save(tmp_path / "model")
        line = ["evaluate", tmp_path / "model", file, "--against", tmp_path / "model"]
    out = tmp_path / "out"
    result = cli(*line, "--out", out, "--json").json
    assert json.loads((out / "evaluation.json").read_text())["evaluation"] == result
    page = (out / "report.html").read_text()
    assert f"off by {result['metrics']['mae']:.2f} levels" in page
    assert "Reliability" in page
    assert ("ROC curve" in page) == (command == "evaluate")
    assert cli("report", out).code == 0
    assert (out / "report.html").read_text() == page
    assert len(rung.report.figures.confusion(result, out).subfigs) == 2
    with pytest.raises(rung.RungError, match="nothing for learning_curves"):
        rung.report.figures.learning_curves(result)

    assert "--overwrite" in cli(*line, "--out", out).err
    theirs = plant(tmp_path / "theirs", ["report.html"])
    assert cli(*line, "--out", tmp_path / "theirs", "--overwrite").code == 2
    assert files_in(tmp_path / "theirs") == theirs


@pytest.mark.parametrize(("code", "scale"), [(-1, 100), (-1, 1), (999, 10)])
def test_a_mark_of_failure_is_no_score(code, scale):
    frame = scored(150, 0)
    frame["judge"] = (frame["near"].rank(pct=True) * scale).round(2)
    frame.loc[:3, "judge"] = code
    with pytest.raises(rung.RungError, match=f"--missing={code}"):
        fit(frame, score="judge")
    model = fit(frame, score="judge", missing=[str(code)])
    assert model.predict_table(frame[:5])["review"].ne("").tolist() == [True] * 4 + [False]


def test_a_scale_may_start_at_minus_one():
    frame = scored(150, 0)
    frame["judge"] = frame["near"].rank(pct=True).mul(3).round() - 1
    assert fit(frame, score="judge").predict(pd.DataFrame({"judge": [-1]})).tolist() == [1]


def test_the_inputs_are_in_the_order_of_the_levels():
    frame = scored(150, 0)
    model = fit(frame[frame.columns[::-1]], probabilities=COLUMNS)
    assert [each.name for each in model._parts.schema.inputs] == list(COLUMNS)
    assert model.predict_proba(frame) == pytest.approx(
        fit(frame, probabilities=COLUMNS).predict_proba(frame)
    )


def test_drift_gives_no_all_clear_after_few_labels():
    model = fit(scored(40, 0), score="near")
    assert "cannot tell" in model.drift(scored(2000, 1))["verdict"]
