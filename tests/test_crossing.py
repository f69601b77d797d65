"""Every pair of features, through every step of a model's life.

A new feature gets an entry in FEATURES. A pair then works, or is refused with its cause.
"""

import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import expects

import rung

FEATURES = {
    "weights": {"weights": "w"},
    "counts": {"counts": "n"},
    "groups": {"group": "patient"},
    "cases": {"per": "visit"},
    "time": {"time": "day"},
    "raters": {"item": "photo", "rater": "reader"},
    "targets": {"targets": "grade,band"},
    "formula": {"formula": "x + z + (1 | patient)"},
    "inputs": {"use": "x,z,note", "effort": "quick"},
    "outputs": {"score": "x", "learner": "outputs"},
    "trees": {"learner": "corn-trees", "effort": "quick"},  # With a category of many values.
    "referral": {"refer": 2},
    "intervals": {"coverage": 0.8},
    "hand-over": {"hand_over": 0.2},
}
REFUSALS = {
    ("weights", "formula"): "Random intercepts go with neither",
    ("targets", "inputs"): "not several inputs",
    ("formula", "trees"): "formula",
    ("targets", "outputs"): "--score does not work with --targets",
    ("formula", "outputs"): "the only inputs",
    ("inputs", "outputs"): "the only inputs",
    ("outputs", "trees"): "train nothing",
    ("formula", "inputs"): "A formula names all inputs",
}
COLUMNS = {
    "weights": ["w"],
    "counts": ["n"],
    "groups": ["patient"],
    "cases": ["visit"],
    "time": ["day"],
    "raters": ["photo", "reader"],
    "targets": ["band"],
    "formula": ["patient"],
    "inputs": ["note"],
    "trees": ["shop"],
}


def rows_for(cell, seed, patients=50):
    """Each patient has two visits of two photographs, and every row of a visit has one weight."""
    rng = np.random.default_rng(seed)
    photo = np.arange(4 * patients)
    patient = photo // 4
    visit = photo // 2
    frame = pd.DataFrame(
        {
            "photo": [f"F{seed}-{each}" for each in photo],
            "visit": [f"V{seed}-{each}" for each in visit],
            "patient": [f"P{seed}-{each}" for each in patient],
            "day": 1000 * seed + patient,
            "w": rng.choice([0.5, 1.5, 3.0], 2 * patients)[visit],
            "n": rng.integers(1, 3, len(photo)),
            "x": rng.normal(size=len(photo)).round(5),
            "z": rng.normal(size=len(photo)).round(5),
            "habit": rng.normal(0, 0.6, patients)[patient],
            "tone": rng.integers(3, size=len(photo)),
            "reader": "A",
        }
    )
    filler = rng.choice(["it", "looks", "to", "me", "quite", "so", "today"], (len(photo), 8))
    frame["note"] = frame["tone"].map({0: "calm ", 1: "fair ", 2: "grim "}) + list(
        map(" ".join, filler)
    )
    frame["shop"] = [f"S{each}" for each in np.random.default_rng(seed + 9).permutation(photo) % 70]
    if "raters" in cell:
        frame = pd.concat([frame, frame.assign(reader="B")]).sort_index(kind="stable")
    noise = rng.normal(0, 0.5, (2, len(frame)))
    score = 1.5 * frame["x"] + frame["habit"] + 0.3 * frame["tone"] + noise[0]
    frame["grade"] = np.digitize(score, [-1, 0.3, 1.6])
    frame["band"] = np.digitize(1.5 * frame["z"] + frame["habit"] + noise[1], [-0.7, 0.7])
    own = dict.fromkeys(name for feature in cell for name in COLUMNS.get(feature, ()))
    return frame[["x", "z", "grade", *own]].reset_index(drop=True)


def settings_for(cell):
    settings = {"learner": "linear", "target": "grade", "test_share": 0.25, "quiet": True}
    for feature in cell:
        settings |= FEATURES[feature]
    if "targets" in cell:
        del settings["target"]
        if "referral" in cell:
            settings["refer"] = "grade>=2,band<=0"
    return settings


def by_target(results):
    return results.get("targets") or {"grade": results}


def written_out(frame):
    return frame.loc[frame.index.repeat(frame["n"])].drop(columns="n").reset_index(drop=True)


def assert_same(found, expected, path=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), path
        for key in expected:
            assert_same(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, path)
    else:
        assert found == pytest.approx(expected, abs=1e-6), path


def assert_has_what_was_asked(cell, results, scored):
    """`scored` has each target's evaluation, out of `results`."""
    assert list(scored) == (["grade", "band"] if "targets" in cell else ["grade"])
    for own in scored.values():
        assert own["metrics"]["mae"] < 0.8
        assert ("raters" in own) == ("raters" in cell)
        assert ("per" in own) == ("cases" in cell)
        assert ("is_weighted" in own) == ("weights" in cell)
        assert ("coverage" in own["metrics"]) == ("intervals" in cell)
        assert ("hand_over" in own) == ("hand-over" in cell)
        assert sum(map(sum, own["confusion"])) == own["rows"]
    refer = results.get("refer") or scored["grade"].get("refer")
    assert bool(refer) == ("referral" in cell)


def assert_one_value_in_a_fit(results):
    for own in by_target(results).values():
        scored = own["evaluation"]
        assert own["test"] == scored["metrics"]
        assert own["rule"] == own["matched_rule"]
        matched = own["by_rule"]["matched"]
        assert_same(matched, {name: own["test"][name] for name in matched})
        (learner,) = own["learners"].values()
        assert learner["valid"] == own["valid"]


def assert_scores_are_those_of_the_predictions(cell, model, new, result):
    """An oracle: the figures again, from the table that a user gets."""
    table = model.predict_table(new, per="visit" if "cases" in cell else None)
    weights = new["w"] if "weights" in cell else pd.Series(1.0, new.index)
    truth = new.filter(["grade", "band"])
    if "cases" in cell:
        is_low = "targets" in cell and "referral" in cell
        pools = {"grade": "max", "band": "min" if is_low else "max"}
        truth = truth.groupby(new["visit"], sort=False).agg({name: pools[name] for name in truth})
        weights = weights.groupby(new["visit"], sort=False).mean()
    elif "counts" in cell:
        weights = weights * new["n"]
    truth = truth.reset_index(drop=True)
    weights = weights.to_numpy()
    for name, own in by_target(result).items():
        prefix = f"{name}_" if "targets" in cell else ""
        errors = (table[f"{prefix}prediction"] - truth[name]).abs()
        assert own["metrics"]["mae"] == pytest.approx(np.average(errors, weights=weights))
        reviewed = np.average(table["review"] != "", weights=weights)
        assert own["review"]["share"] == pytest.approx(reviewed)
        if "intervals" in cell:
            is_covered = truth[name].between(table[f"{prefix}lower"], table[f"{prefix}upper"])
            coverage = np.average(is_covered, weights=weights)
            assert own["metrics"]["coverage"] == pytest.approx(coverage)
            assert coverage > 0.6
        if "hand-over" in cell:
            # A formula's limit was set on known patients, and these are new and so harder.
            assert 0.05 < own["hand_over"]["share"] < (0.6 if "formula" in cell else 0.4)
    if "referral" in cell:
        is_case = (truth["grade"] >= 2) | (truth.get("band", 1) <= 0)
        caught = np.average(table["refer"], weights=weights * is_case)
        assert result["refer"]["sensitivity"] == pytest.approx(caught)
        assert caught > 0.8
        prefix = "grade_" if "targets" in cell else ""
        assert table["refer"][table[f"{prefix}prediction"] >= 2].all()


def assert_parts_are_graded_as_one_table(model, new, folder):
    (folder / "parts").mkdir()
    for place, part in enumerate((new[:77], new[:0], new[77:])):
        part.to_parquet(folder / f"parts/{place}.parquet")
    model.write_predictions(folder / "parts", folder / "graded")
    found = pd.read_parquet(folder / "graded")
    wanted = model.predict_table(new)
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, atol=1e-6)


def assert_ones_and_counts_change_nothing(cell, model, train, new, result):
    """The twin has weights of 1, and its rows written out, or else counts of 1."""

    def twin_of(frame):
        frame = written_out(frame) if "counts" in cell else frame.assign(n=1)
        return frame if "weights" in cell else frame.assign(w=1)

    counts = None if "counts" in cell else "n"
    twin = rung.fit(twin_of(train), **settings_for(cell) | {"weights": "w", "counts": counts})
    pd.testing.assert_frame_equal(twin.predict_table(new), model.predict_table(new))
    for name, own in by_target(model.results).items():
        for key in ("evaluation", "valid", "baseline", "referral", "coefficients", "rows"):
            assert_same(by_target(twin.results)[name][key], own[key], key)
    assert_same(twin.evaluate(twin_of(new)), result)


def assert_copies_add_no_confidence(model, new):
    """A group of each row alone, and then of that row three times."""
    once = new.assign(own=new.get("patient", new.index))
    thrice = pd.concat([once] * 3, ignore_index=True)
    sites = [model.calibrated(rows, group="own").results for rows in (once, thrice)]
    for name, single in by_target(sites[0]).items():
        copied = by_target(sites[1])[name]
        assert_same(copied["before"]["metrics"], single["before"]["metrics"])
        widths = [np.ptp(own["before"]["intervals"]["mae"]) for own in (single, copied)]
        assert widths[1] > 0.9 * widths[0]
    if sites[0]["referral"]:
        assert sites[1]["referral"]["cases"] <= sites[0]["referral"]["cases"] + 2
    return sites[0]


def assert_each_target_equals_its_own_fit(cell, train, new):
    """With given splits, since the first target's levels decide those that Rung makes."""
    # A large category is encoded from the labels of all targets, so that one is left out.
    parts = (train, rows_for(cell, 2), new)
    train, valid, new = (each.drop(columns="shop", errors="ignore") for each in parts)
    settings = settings_for(cell) | {"valid": valid, "test": new, "refer": None}
    together = rung.fit(train, **settings)
    for name, other in (("grade", "band"), ("band", "grade")):
        if name == "band" and "intervals" in cell:
            continue  # Rung still cuts the rows for the intervals.
        alone = rung.fit(train, name, **settings | {"targets": None, "drop": other})
        np.testing.assert_allclose(together.predict_proba(new)[name], alone.predict_proba(new))
        own = together.results["targets"][name]
        for key in ("test", "valid", "by_rule", "coefficients"):
            assert_same(own[key], alone.results[key], key)
    return alone


def pairs():
    """`make test` crosses each feature with half of the others, and `make test-all` with all."""
    return [
        pytest.param((one, other), marks=() if (i + j) % 2 else pytest.mark.slow)
        for (i, one), (j, other) in combinations(enumerate(FEATURES), 2)
    ]


@pytest.mark.parametrize("cell", pairs(), ids="+".join)
@expects(
    "Too few cases for --refer",
    "Intervals rest on too few",
    "of duplicate",
    "should get a person's review",
    "Left out of the calibration",
    "Clustered errors from",
    "--time has no effect",  # With given splits.
    "'note[3]' is collinear",
)
def test_a_pair_of_features(cell, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.report._page._encoded", lambda figure: "")  # Drawing is slow.
    if "trees" in cell:  # They gain from the other target, and so differ from a fit alone.
        monkeypatch.setattr("rung.runs.together.adjustment_if_it_pays", lambda *given: None)
    train = rows_for(cell, 0)
    new = rows_for(cell, 1)
    run = tmp_path / "run"
    if cause := REFUSALS.get(cell):
        with pytest.raises(rung.RungError, match=cause):
            rung.fit(train, **settings_for(cell))
        return
    fitted = rung.fit(train, out=run, **settings_for(cell))
    results = json.loads((run / "run.json").read_text())
    assert results == fitted.results
    evaluations = {name: own["evaluation"] for name, own in by_target(results).items()}
    assert_has_what_was_asked(cell, results, evaluations)
    assert_one_value_in_a_fit(results)
    page = (run / "report.html").read_text()
    for own in evaluations.values():
        assert f"off by {own['metrics']['mae']:.2f} levels" in page

    model = rung.load(run)
    assert_parts_are_graded_as_one_table(model, new, tmp_path)
    model.export(tmp_path / "model.onnx")
    exported = rung.load(tmp_path / "model.onnx")
    both = pd.concat([train[:20], new])  # Known patients, and new ones.
    predicted = fitted.predict_table(both)
    for other in (model, pickle.loads(pickle.dumps(model)), exported):
        pd.testing.assert_frame_equal(other.predict_table(both), predicted, atol=1e-4)

    result = model.evaluate(new)
    assert_has_what_was_asked(cell, result, by_target(result))
    assert_scores_are_those_of_the_predictions(cell, model, new, result)
    assert_ones_and_counts_change_nothing(cell, fitted, train, new, result)
    site = assert_copies_add_no_confidence(model, new)
    after = {name: own["after"] for name, own in by_target(site).items()}
    assert_has_what_was_asked(cell, site, after)

    other = (
        assert_each_target_equals_its_own_fit(cell, train, new) if "targets" in cell else exported
    )
    if "targets" in cell:
        (name,) = other.targets
        ours = model.with_rule(hand_over=0).targets[name]
        one_way = other.evaluate(new, against=model)["against"]["mae"]["difference"]
        other_way = ours.evaluate(new, against=other)["against"]["mae"]["difference"]
        assert "cases" in cell or one_way == pytest.approx(-other_way)
    for own in by_target(model.evaluate(new, against=exported)).values():
        assert own["against"]["mae"]["difference"] == own["comparison"]["grades"] == 0

    unlabelled = new.drop(columns=["grade", "band"], errors="ignore")
    assert model.drift(unlabelled)["shifted"] == []
    assert model.drift(unlabelled.assign(x=new["x"] + 2))["shifted"] == ["x"]

    reasons = model.explain(new[:3])
    prefix = "grade_" if "targets" in cell else ""
    base = reasons.attrs["base"]["grade"] if prefix else reasons.attrs["base"]
    explained = model.predict_table(new[:3], explain=True)
    total = base + reasons.filter(regex=f"^{prefix}").sum(axis=1)
    np.testing.assert_allclose(total, explained[f"{prefix}expected"], atol=1e-5)
    assert explained[f"{prefix}reasons"].str.contains("x = ").all()
