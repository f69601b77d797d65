"""Referrals and intervals, over repeated draws from a model whose chances are known."""

import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import ROOT, expects, scored_of, table, uneven

import rung
from rung._core.arrays import softmax
from rung._core.cut import Cut
from rung.decisions.decider import Decider
from rung.decisions.referral import OperatingCurves
from rung.decisions.scored import Decisions


def referral_of(probs, true, units):
    curves = OperatingCurves.fit([scored_of(true, probs, groups=units)], True)
    return curves.referral(Cut(2), probs.shape[1], 0.9)


def drawn(rows, seed, copies=1):
    generator = np.random.default_rng(seed)
    centres = generator.normal(1.3, 1.1, (rows // copies, 1))
    probs = softmax(-((np.arange(5) - centres) ** 2) / 1.2 + np.log([1, 0.3, 1, 1, 1]))
    true = (generator.random((len(probs), 1)) > probs.cumsum(1)).sum(1)
    return probs.repeat(copies, 0), true.repeat(copies), np.arange(len(true)).repeat(copies)


EVERYONE = drawn(40_000, 999)


@pytest.mark.parametrize(
    ("rows", "copies", "least"), [(150, 1, 0.92), (2000, 1, 0.92), (600, 4, 0.92), (30, 1, 0.6)]
)
def test_the_sensitivity_is_reached_as_often_as_stated(rows, copies, least):
    referrals = [referral_of(*drawn(rows, seed, copies)) for seed in range(300)]
    cases = EVERYONE[0][EVERYONE[1] >= 2]
    reached = np.mean(
        [each.refers(Decisions(cases, cases.argmax(1))).mean() >= 0.9 for each in referrals]
    )
    stated = np.mean([each.confidence for each in referrals])
    assert stated - 0.04 <= reached <= stated + 0.06
    assert stated >= least


def test_intervals_hold_for_each_level_and_are_no_wider_than_that_needs():
    plain = Decider(rule="median", counts=(1,) * 5)

    def coverage(seed, per_level):
        probs, true, _ = drawn(1200, seed)
        decider = plain.with_intervals([scored_of(true, probs)], 0.85, per_level)
        lower, upper = decider.decide(EVERYONE[0]).bounds
        true = EVERYONE[1]
        return np.bincount(true, (lower <= true) & (true <= upper)) / np.bincount(true)

    assert np.mean([coverage(seed, True) for seed in range(20)], 0) == pytest.approx(
        [0.85] * 5, abs=0.025
    )
    assert coverage(0, False).min() < 0.7


@pytest.fixture(scope="module")
@expects("highly imbalanced", "Too few held-out")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screening") / "run"
    rung.fit(
        uneven(1500, 0),
        "grade",
        learner="linear",
        refer=2,
        coverage_per_level=True,
        out=folder,
        quiet=True,
    )
    return folder


def test_a_fit_keeps_both_promises_and_reports_their_cost(run, tmp_path):
    model, new = rung.load(run), uneven(6000, 1)
    found, scored = model.predict_table(new), model.evaluate(new)
    assert list(found)[-6:] == ["lower", "upper", "review", "refer", "doubt", "error"]
    assert found["refer"][new["grade"] >= 2].mean() == scored["refer"]["sensitivity"] > 0.9
    assert (~found["refer"])[new["grade"] < 2].mean() == scored["refer"]["specificity"] > 0.5
    assert min(each["coverage"] for each in scored["grades"]) > 0.75
    page = (run / "report.html").read_text()
    assert all(
        text in page
        for text in (
            "Referring 2 or higher",
            "0.9 or more with 95% confidence",
            "Sent for review",
            "The error that remains",
        )
    )
    scores = page.split("How well it predicts")[-1]
    assert scores.index("Never predicted: the level") < scores.index("<table")

    model.export(tmp_path / "model.onnx")
    numbers = new.drop(columns="grade").to_numpy(np.float32)
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["lower", "upper", "refer"], {"numbers": numbers}
    )
    np.testing.assert_array_equal(
        np.transpose(outputs), found[["lower", "upper", "refer"]].astype(int)
    )


def test_the_operating_point_can_be_set_afterwards(run, cli, tmp_path):
    uneven(3000, 1).to_csv(new := tmp_path / "new.csv", index=False)
    rates = [
        cli("evaluate", run, new, "--json", *flags).json["refer"]
        for flags in ([], ["--sensitivity", 0.6], ["--refer", 1])
    ]
    assert 0.55 < rates[1]["sensitivity"] < 0.8 < rates[0]["sensitivity"]
    assert rates[1]["specificity"] > rates[0]["specificity"]
    assert rates[2]["at_least"] == 1
    done = cli("predict", run, new, "--refer", 4)
    assert "Too few cases for --refer" in done.err
    assert "needs 29" in done.err
    assert pd.read_csv(io.StringIO(done.out))["refer"].dtype == bool
    rung.load(run).with_rule(sensitivity=0.6).save(tmp_path / "model")
    assert rung.load(tmp_path / "model").evaluate(new)["refer"] == rates[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"refer": 0}, "would refer every row"),
        ({"refer": "severe"}, "not on the scale"),
        ({"sensitivity": 0.9}, "needs --refer"),
        ({"refer": 5, "order": range(6)}, "No held-out row has the level 5"),
    ],
)
@expects("Fewer than", "No row has the level", "highly imbalanced")
def test_an_impossible_operating_point_is_refused(settings, message):
    with pytest.raises(rung.RungError, match=message):
        rung.fit(uneven(200, 0), "grade", learner="linear", quiet=True, **settings)


def elsewhere(rows, seed):
    """Another instrument, and sicker people."""
    frame = uneven(4 * rows, seed)
    frame = frame[(frame["grade"] > 0) | (frame.index % 4 == 0)][:rows]
    return frame.assign(x0=frame["x0"] - 1.5, x3=frame["x3"] + 6)


@expects("looks like another source")
def test_calibrating_restores_the_promises_at_a_new_site(run, cli, tmp_path):
    elsewhere(300, 1).to_csv(labelled := tmp_path / "site.csv", index=False)
    done = cli("calibrate", run, labelled, "--out", tmp_path / "site", "--json")
    assert done.json["after"]["metrics"]["nll"] < done.json["before"]["metrics"]["nll"]
    before, after = (
        rung.load(each).evaluate(elsewhere(3000, 2)) for each in (run, tmp_path / "site")
    )
    assert after["metrics"]["nll"] < 0.8 * before["metrics"]["nll"]
    assert before["metrics"]["coverage"] < 0.83 < 0.86 < after["metrics"]["coverage"]
    assert before["refer"]["sensitivity"] < 0.8 < 0.9 < after["refer"]["sensitivity"]
    assert after["review"]["share"] < 0.03 < 0.5 < before["review"]["share"]
    new = rung.load(tmp_path / "site")
    assert new.predict_table({"x0": 90, "x1": 0, "x2": 0, "x3": 6})["review"][0]
    counts = np.array(new._parts.shared.decisions.counts)
    np.testing.assert_allclose(counts, done.json["counts"], atol=1)

    assert "under the 90% that was asked" in cli("evaluate", run, labelled).out
    assert "was calibrated on" in cli("evaluate", tmp_path / "site", labelled).err
    assert "already exists" in cli("calibrate", run, labelled, "--out", tmp_path / "site").err
    assert cli("calibrate", run, labelled, "--out", run, "--overwrite").code == 2
    flags = "--overwrite", "--coverage", 0.6, "--no-coverage-per-level"
    assert (
        "Before  After" in cli("calibrate", run, labelled, "--out", tmp_path / "site", *flags).out
    )
    assert rung.load(tmp_path / "site").evaluate(elsewhere(3000, 2))["metrics"]["coverage"] < 0.75
    with pytest.raises(rung.RungError, match="5 labelled rows cannot calibrate"):
        new.calibrated(elsewhere(5, 1))


@expects("Left out of the calibration")
def test_a_few_strays_neither_switch_off_a_review_nor_bend_the_calibration():
    model = rung.fit(table(400), "grade", learner="linear", increasing="size", quiet=True)
    clean, new = table(100, 1), table(300, 2)
    strays = table(3, 3).assign(size=9999.0, grade="low")
    site = model.calibrated(pd.concat([clean, strays]))
    assert any("3 rows that would go for review" in each for each in site.results["warnings"])
    assert "far outside" in site.predict_table(new[:1].assign(size=999))["review"][0]
    np.testing.assert_allclose(
        site.predict_proba(new), model.calibrated(clean).predict_proba(new), atol=0.01
    )


@expects("looks like another source")
def test_rows_of_weight_0_count_for_nothing_at_a_new_site(run):
    site = elsewhere(150, 1).assign(w=np.arange(150) % 3)
    model = rung.load(run)
    whole, weighty = (model.evaluate(each, weights="w") for each in (site, site[site["w"] > 0]))
    assert whole == weighty | {"skipped": 50}
    with pytest.raises(rung.RungError, match="4 labelled rows cannot calibrate"):
        model.calibrated(site.assign(w=1 * (np.arange(150) < 4)), weights="w")
    with pytest.raises(rung.RungError, match="no labelled rows with a weight above 0"):
        model.evaluate(site.assign(w=0), weights="w")


@expects("None of these rows has", "Too few cases for --refer")
def test_a_model_of_format_1_gains_review_and_refer_by_calibrating():
    folder = ROOT / "tests/release/format-1"
    old, rows = rung.load(folder / "table-corn"), pd.read_csv(folder / "rows.csv")
    assert "review" not in old.predict_table(rows)
    with pytest.raises(rung.RungError, match="rung calibrate"):
        old.with_rule(refer=old.levels[1])
    labelled = pd.concat([rows] * 8).assign(label=lambda frame: old.predict(frame))
    new = old.calibrated(labelled, target="label", refer=old.levels[1])
    assert list(new.predict_table(rows))[-4:] == ["review", "refer", "doubt", "error"]
