"""Suspects, and validation by time, by weights and by folds."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score
from support import ROOT, WORDS, expects, plant, table

import rung
from rung.report import figures
from rung.runs.suspects import label_doubt

pytestmark = pytest.mark.usefixtures("no_report")


def fit(frame, folder=None, **settings):
    return rung.fit(frame, "grade", out=folder, **{"learner": "linear", "quiet": True, **settings})


def splits_in(folder, frame):
    found = pd.read_csv(folder / "suspects.csv", dtype={"id": str}).set_index("id")["split"]
    return frame["id"].map(found).fillna("other")


@expects("Intervals rest on too few", "of duplicate")
def test_wrong_labels_lead_the_suspects_and_an_empty_row_does_not(tmp_path):
    frame = table(300).assign(colour=lambda f: f["colour"].str.upper(), noise=np.arange(300) % 7)
    wrong = frame["size"].nlargest(4).index
    frame.loc[wrong, "grade"] = "low"
    frame.loc[:5, ["size", "age", "colour", "noise"]], frame.loc[:5, "grade"] = None, "high"
    frame.loc[wrong[0], ["size", "colour"]] = 1.5, "RED"
    fit(frame, tmp_path / "run", learner="boosting,linear", coverage=0.8)
    suspects = pd.read_csv(tmp_path / "run/suspects.csv", dtype={"id": str})
    assert list(suspects)[:4] == ["id", "truth", "prediction", "score"]
    assert sorted(suspects["id"]) == frame["id"].tolist()
    assert suspects["score"].is_monotonic_decreasing
    assert set(suspects["id"][:4]) == set(frame["id"][wrong])
    assert set(suspects["id"][-6:]) == set(frame["id"][:6])
    shown = json.loads((tmp_path / "run/diagnostics.json").read_text())["mistakes"]
    assert [each["id"] for each in shown[:4]] == [f"id {each}" for each in suspects["id"][:4]]
    assert all(
        next(iter(each["cells"])) == "size" and each["cells"]["colour"].isupper()
        for each in shown[:4]
    )


def test_the_error_falls_as_the_least_certain_rows_go_to_a_person(tmp_path):
    whole = fit(table(600), tmp_path / "run").results["test"]["mae"]
    errors = figures.remaining_error(tmp_path / "run").axes[0].lines[0].get_ydata()
    assert errors[0] == pytest.approx(whole)
    assert errors[10] < whole / 3


def test_a_far_label_is_more_doubtful_than_a_near_one_of_the_same_chance():
    doubts = label_doubt(np.array([[0.92, 0.02, 0.02, 0.02, 0.02]] * 5), np.arange(5))
    assert (np.diff(doubts) > 0).all()


@expects("Separation")
def test_a_users_suspects_beside_a_run_of_format_1_are_not_replaced(tmp_path):
    (run, *_) = (ROOT / "tests/release/format-1/study/runs").iterdir()
    folder = shutil.copytree(run, tmp_path / "run")
    plant(folder, ["suspects.csv"])
    with pytest.raises(rung.RungError, match="csv, but did not write"):
        fit(table(60), folder, overwrite=True)
    (folder / "suspects.csv").unlink()
    for _ in range(2):
        fit(table(60), folder, overwrite=True)


@pytest.mark.parametrize(
    "spell",
    [
        lambda month: month,
        lambda month: f"28.{1 + month % 12:02d}.{2019 + month // 12}",
        lambda month: f"{2019 + month // 12}-{1 + month % 12}",
        lambda month: pd.Timestamp("2019-01-01") + pd.DateOffset(months=month),
    ],
)
@expects("Intervals rest on too few")
def test_the_latest_rows_are_held_out(spell, tmp_path):
    months = np.random.default_rng(0).permutation(200) // 5
    frame = table(200).assign(when=list(map(spell, months.tolist())))
    model = fit(frame, tmp_path / "run", time="when", coverage=0.8)
    splits = splits_in(tmp_path / "run", frame)
    assert set(months[splits == "test"]) == set(range(32, 40))
    assert set(months[splits == "interval"]) == set(range(27, 32))
    assert len(model.predict(table(3))) == 3


@pytest.mark.parametrize("is_panel", [False, True])
@expects("rows are not used", "test set has")
def test_time_and_groups_both_hold(is_panel, tmp_path):
    rows = np.arange(400)
    frame = table(400).assign(firm=rows // 5, year=rows % 5 + (0 if is_panel else rows // 20))
    results = fit(frame, tmp_path / "run", time="year", group="firm").results
    splits = splits_in(tmp_path / "run", frame)
    test, valid = frame[splits == "test"], frame[splits == "valid"]
    assert valid["year"].max() < test["year"].min()
    assert not set(test["firm"]) & set(valid["firm"])
    assert len(test) > 25
    assert len(valid) > 200
    assert any(
        f"{(splits == 'other').sum()} of 400 rows are not used" in each
        for each in results["warnings"]
    )


@pytest.mark.parametrize(
    ("settings", "cell", "message"),
    [
        ({"time": "x"}, "", "row 8, column 'x' is empty. --time needs"),
        ({"weights": "x"}, "heavy", "row 8, column 'x' is 'heavy'. --weights needs"),
        ({"weights": "x"}, "-1", "row 8, column 'x' is '-1'"),
        ({"time": "x", "test_folds": 3}, "1", "Pass one of them"),
        ({"test": table(9), "test_folds": 3}, "1", "makes its own test sets"),
    ],
)
def test_bad_times_weights_and_folds_are_refused(settings, cell, message):
    frame = table(60).assign(x=[cell if row == 7 else str(row) for row in range(60)])
    with pytest.raises(rung.RungError, match=message):
        fit(frame if "test" not in settings else table(60), **settings)


def test_a_weight_counts_as_so_many_copies(tmp_path):
    flipped = table(240, 2).assign(size=lambda f: -f["size"], w=0.01)
    frame = pd.concat([table().assign(w=2), flipped, table(5).assign(w=0)]).drop(columns="id")
    model = fit(frame, weights="w", learner="boosting")
    assert model.results["data"]["rows"] == 480
    assert model.results["test"]["mae"] < 0.3 < fit(frame, drop="w").results["test"]["mae"]
    assert model.results["valid"]["mae"] < 0.3

    new = table(150, 3).assign(w=np.arange(150) % 4)
    weighted, copied = (
        model.evaluate(new),
        model.evaluate(new.loc[new.index.repeat(new["w"])].drop(columns="w")),
    )
    assert weighted["metrics"] == pytest.approx(copied["metrics"])
    assert weighted["cuts"][0]["auc"] == pytest.approx(copied["cuts"][0]["auc"])
    # Copies are one unit too, so neither interval is narrower than the distinct rows allow.
    assert weighted["intervals"]["mae"] == pytest.approx(copied["intervals"]["mae"], abs=0.02)
    rescaled = model.evaluate(new.assign(other=1e6 * new["w"]), weights="other")
    assert rescaled["intervals"]["mae"] == pytest.approx(weighted["intervals"]["mae"])
    scored = rung.score(new.assign(said=model.predict(new)), "grade", "said", weights="w")
    assert scored["metrics"]["mae"] == pytest.approx(weighted["metrics"]["mae"])

    study = rung.compare(
        frame, "grade", weights="w", methods="linear,forest", seeds=1, workers=1, quiet=True
    )
    outcome = study["sets"]["DataFrame"]
    means = [outcome["summary"][name]["test"]["mae"]["mean"] for name in ("forest", "linear")]
    assert outcome["differences"]["forest"]["difference"] == pytest.approx(means[0] - means[1])


@expects("is undefined", "of duplicate", "refers nearly every row")
def test_test_folds_score_every_row_once_and_then_fit_on_all(tmp_path):
    generator = np.random.default_rng(0)
    noise = pd.DataFrame(generator.normal(size=(50, 8))).add_prefix("x")
    frame = pd.concat([noise.assign(grade=generator.integers(3, size=50), patient=range(50))] * 3)
    model = fit(frame, tmp_path / "run", learner="forest", group="patient", test_folds=4, refer=1)
    found = pd.read_csv(tmp_path / "run/predictions.csv").query("split == 'test'")
    assert found["row"].tolist() == list(range(1, 151))
    assert model.results["rows"]["test"] == 150
    assert model.results["test"]["accuracy"] == (found["truth"] == found["prediction"]).mean() < 0.6
    whole = fit(frame, learner="forest", group="patient", test_share=0)
    np.testing.assert_array_equal(model.predict_proba(frame), whole.predict_proba(frame))
    assert len(pd.read_csv(tmp_path / "run/suspects.csv")) == 150


def test_two_raters_are_compared(cli, tmp_path):
    first, second = table(120)["grade"], table(120)["grade"].mask(np.arange(120) % 3 == 0, "high")
    pd.DataFrame({"a": first, "b": second}).to_csv(path := tmp_path / "raters.csv", index=False)
    scored = cli("score", path, "--truth", "a", "--predicted", "b", "--json").json
    a, b = first.map(WORDS.index), second.map(WORDS.index)
    expected = {
        "kappa": cohen_kappa_score(a, b),
        "linear_kappa": cohen_kappa_score(a, b, weights="linear"),
        "spearman_rho": spearmanr(a, b).statistic,
    }
    for name, value in expected.items():
        assert (
            scored["metrics"][name] == getattr(rung.metrics, name)(a, b, 3) == pytest.approx(value)
        )
        assert scored["intervals"][name][0] < value < scored["intervals"][name][1] < 1
    assert "Spearman's rho" in cli("score", path, "--truth", "a", "--predicted", "b").out
