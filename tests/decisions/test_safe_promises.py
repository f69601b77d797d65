"""Promises under weights, for known and for new patients, and beside the model's own grades."""

import numpy as np
import pandas as pd
import pytest
from support import case, expects

import rung

LINEAR = {"learner": "linear", "quiet": True}


@expects("Intervals rest on too few", "of duplicate")
def test_both_promises_follow_the_weights():
    train = case("weighted-promises/train.csv")
    model = rung.fit(train, "y", weights="w", refer=2, coverage=0.9, **LINEAR)
    population = model.evaluate(case("weighted-promises/population.csv"))
    assert population["refer"]["sensitivity"] >= 0.9
    assert population["metrics"]["coverage"] >= 0.89
    shown = model.results["evaluation"]["refer"]["sensitivity_interval"]
    assert shown[0] < population["refer"]["sensitivity"]


@expects("of duplicate")
def test_a_promise_whose_whole_interval_is_missed_has_failed(cli, tmp_path):
    train = pd.read_csv(case("weighted-promises/train.csv")).drop(columns="w")
    rung.fit(train, "y", refer=2, sensitivity=0.9, coverage=0.9, **LINEAR).save(tmp_path / "model")
    population = case("weighted-promises/population.csv")
    scored = cli("evaluate", tmp_path / "model", population, "--json").json
    assert scored["refer"]["finding"] == scored["coverage"]["finding"] == "failed"
    text = cli("evaluate", tmp_path / "model", population).out
    assert text.count("The promise has failed") == 2
    assert "may be chance" not in text
    few = pd.read_csv(population).query("y >= 2")
    is_caught = rung.load(tmp_path / "model").predict_table(few)["refer"].to_numpy()
    pd.concat([few[is_caught][:17], few[~is_caught][:3]]).to_csv(tmp_path / "few.csv", index=False)
    assert "That may be chance" in cli("evaluate", tmp_path / "model", tmp_path / "few.csv").out


@pytest.mark.parametrize("sensitivity", [0.8, None])
@expects("Intervals rest on too few", "refers nearly every row")
def test_the_referral_holds_for_new_patients(sensitivity):
    model = rung.fit(
        case("refer-new-patients/train.csv"),
        formula="y ~ x + (1|pat)",
        refer=2,
        sensitivity=sensitivity,
        coverage=0.8,
        quiet=True,
    )
    scored = model.evaluate(case("refer-new-patients/new.csv"))
    assert scored["refer"]["sensitivity"] >= (sensitivity or 0.9)
    assert scored["metrics"]["coverage"] >= 0.77
    assert scored["review"]["share"] < 0.05
    assert model.results["evaluation"]["refer"]["sensitivity"] >= (sensitivity or 0.9)


def visits(patients, each, prefix="P"):
    rng = np.random.default_rng(len(prefix))
    patient = np.arange(patients).repeat(each)
    x = rng.normal(size=len(patient))
    score = x + rng.normal(0, 1.5, patients)[patient] + rng.logistic(size=len(patient))
    names = [f"{prefix}{number}" for number in patient]
    return pd.DataFrame({"pat": names, "x": x, "y": np.digitize(score, [-1, 0.5, 2])})


@pytest.mark.parametrize(
    ("train", "settings", "unproven"),
    [(visits(120, 4), {"group": "pat"}, "known"), (visits(12, 40), {}, "new")],
    ids=["known", "new"],
)
def test_a_kind_of_patient_that_backs_no_promise_goes_for_review(
    train, settings, unproven, tmp_path
):
    plain = rung.fit(train, formula="y ~ x + (1|pat)", test_share=0, quiet=True, **settings)
    rows = pd.DataFrame({"pat": ["P1", "stranger", ""], "x": 0})
    assert not plain.predict_table(rows)["review"].any()
    plain.with_rule(refer=2).export(tmp_path / "model.onnx")
    reviews = rung.load(tmp_path / "model.onnx").predict_table(rows)["review"]
    expected = [True, False, False] if unproven == "known" else [False, True, True]
    assert reviews.str.contains(f"its 'pat' is a {unproven} one").tolist() == expected


@expects("refers nearly every row")
def test_calibrating_on_known_patients_holds_for_new_ones():
    train = pd.read_csv(case("refer-new-patients/train.csv"))
    model = rung.fit(train[::2], formula="y ~ x + (1|pat)", test_share=0, quiet=True)
    site = model.calibrated(train[1::2], refer=2, sensitivity=0.8)
    assert site.evaluate(case("refer-new-patients/new.csv"))["refer"]["sensitivity"] >= 0.8


def clear(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = np.digitize(x + rng.normal(0, 0.05, rows), [-1, 0, 1])
    return pd.DataFrame({"x": x, "y": y, "other": np.digitize(x + rng.normal(size=rows), [1])})


@pytest.mark.parametrize(
    ("settings", "prefix"),
    [
        ({"target": "y", "drop": "other", "refer": 2}, ""),
        ({"targets": "y,other", "refer": "y>=2"}, "y_"),
    ],
)
@expects("highly imbalanced")
def test_a_row_that_is_graded_as_a_case_is_referred(settings, prefix, tmp_path):
    def passed_over(model):
        table = model.predict_table(clear(3000, 1))
        return ((table[f"{prefix}prediction"] >= 2) & ~table["refer"]).sum()

    model = rung.fit(clear(3000, 0), **settings, **LINEAR)
    model.export(tmp_path / "model.onnx")
    site = model.calibrated(clear(1000, 2))
    for each in (model, rung.load(tmp_path / "model.onnx"), model.with_rule("mode"), site):
        assert passed_over(each) == 0
    given = rung.fit(clear(3000, 0), sensitivity=0.9, **settings, **LINEAR)
    for each in (given, model.with_rule(sensitivity=0.9), given.calibrated(clear(1000, 2))):
        assert passed_over(each) > 30
    referral = model.results["referral"]
    new = model.evaluate(clear(3000, 1))["refer"]
    assert referral["specificity"] == pytest.approx(new["specificity"], abs=0.02)


def test_no_threshold_rests_on_the_test_rows():
    frame = clear(1000, 0).drop(columns="other").assign(day=np.arange(1000))
    other_test = frame.assign(y=np.where(frame["day"] < 800, frame["y"], 3 - frame["y"]))
    tables = []
    for rows in (
        frame,
        other_test.assign(x=np.where(frame["day"] < 800, frame["x"], 0.01 * frame["x"])),
    ):
        model = rung.fit(rows, "y", time="day", hand_over=0.2, **LINEAR)
        model = model.with_rule(refer=2, sensitivity=0.7)
        tables.append(model.predict_table(clear(500, 1)))
    pd.testing.assert_frame_equal(*tables)


def test_several_targets_hand_over_the_asked_share_together():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.normal(size=(3000, 5))).add_prefix("x")
    labels = np.digitize(2 * inputs + rng.logistic(size=inputs.shape), [-1, 1])
    frame = inputs.join(pd.DataFrame(labels).add_prefix("y"))
    model = rung.fit(frame[:1500], targets="y0,y1,y2,y3,y4", test_folds=2, hand_over=0.2, **LINEAR)
    assert {own["rows"]["test"] for own in model.results["targets"].values()} == {1500}
    for each, share in ((model, 0.2), (model.with_rule(hand_over=0.5), 0.5)):
        reviews = each.predict_table(frame[1500:])["review"]
        assert reviews.str.contains("in doubt").mean() == pytest.approx(share, abs=0.05)


@expects("of duplicate")
def test_one_target_against_several():
    train, new = (case(f"against-several-targets/{name}.csv") for name in ("train", "new"))
    one = rung.fit(train, "y", drop="y2", **LINEAR)
    scored = one.evaluate(new, against=rung.fit(train, targets="y,y2", **LINEAR))
    assert scored["metrics"]["mae"] == pytest.approx(0.63, abs=0.01)
    assert scored["comparison"]["grades"] == 0


def test_drift_with_a_random_intercept():
    train, new = (case(f"drift-random-intercept/{name}.csv") for name in ("train", "new"))
    found = rung.fit(train, formula="y ~ x + (1|pat)", quiet=True).drift(new)
    assert found["shifted"] == []
    assert found["columns"]["x"]["gap"] == pytest.approx(0.05, abs=0.01)


@expects("Not estimated")
def test_an_empty_category_drifts_as_missing():
    train, new = (case(f"drift-empty-category/{name}.csv") for name in ("train", "new"))
    change = rung.fit(train, "grade", **LINEAR).drift(new)["columns"]["town"]["change"]
    assert change == "the share of missing values went from 0% to 9%"


@expects("of duplicate")
def test_drift_follows_the_weights():
    train = pd.read_csv(case("weighted-promises/train.csv"))
    population = case("weighted-promises/population.csv")
    weighted = rung.fit(train, "y", weights="w", **LINEAR)
    assert weighted.drift(population)["shifted"] == weighted.drift(train)["shifted"] == []
    assert weighted.drift(train.drop(columns="w"))["columns"]["x"]["gap"] > 0.05
