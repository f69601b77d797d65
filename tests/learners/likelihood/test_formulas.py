import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import assert_exports, expects, plant

import rung
from rung.report import figures

MIXED = "x + arm * z + (1 | site)"


@pytest.fixture
def frame():
    return pd.read_csv(Path(__file__).parent / "r/repeated.csv")


def fit(frame, formula, **settings):
    return rung.fit(frame, "y", formula=formula, quiet=True, **settings)


def estimator(frame, formula, **settings):
    return rung.LinearClassifier(formula=formula, **settings).fit(frame.drop(columns="y"), frame.y)


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "I(open({path!r}, 'w').close())",
        "{{open({path!r}, 'w')}}",
        "C(x, ref=open({path!r}, 'w'))",
        "log(x.to_csv({path!r}))",
        "I([open({path!r}, 'w') for _ in 'a'])",
        "(1 | open({path!r}, 'w'))",
    ],
)
def test_a_formula_never_runs_code(frame, tmp_path, code):
    with pytest.raises(rung.RungError, match="formula"):
        fit(frame, "x + " + code.format(path=str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("x + wrd", {}, "'wrd'.*ward"),
        ("x + y", {}, "holds the labels"),
        ("x + (x | site)", {}, "random slope"),
        ("x + (1 | arm)", {"learner": "forest"}, "linear alone"),
        ("x + (1 | site)", {"option": "scale=z"}, "neither the option scale"),
        ("(1 | site) + (1 | reader)", {"option": "points=5"}, "one grouping"),
        ("x", {"option": "points=5"}, "for a random intercept"),
        ("log(z)", {}, r"log\(z\)"),
        ("sqrt(arm)", {}, "needs numbers"),
        ("bs(ward, df=5)", {}, "different values"),
        ("*".join(f"c{each}" for each in range(40)), {}, "fewer interactions"),
        ("x +* z", {}, "Cannot use the formula"),
    ],
)
def test_what_cannot_be_fitted_is_named(frame, formula, settings, message):
    with pytest.raises(rung.RungError, match=message):
        fit(frame, formula, **settings)


def test_a_zero_variance_few_groups_and_no_convergence_are_named(frame):
    twice = pd.concat([frame.assign(copy=each) for each in range(3)])
    with pytest.warns(rung.RungWarning) as caught:
        found = estimator(twice, "x + (1 | copy)").summary()
    assert found["random"][0]["sd"] == found["random"][0]["lower"] == 0
    assert {"The variance", "Too few"} <= {" ".join(str(x.message).split()[:2]) for x in caught}
    with pytest.raises(rung.RungError, match="Too few groups"):
        estimator(frame.assign(site=frame.site % 2), "x + (1 | site)")
    with pytest.warns(rung.RungWarning, match="did not converge"):
        estimator(frame.assign(y=frame.site % 4), "x + (1 | site)")


def test_a_known_group_has_its_own_effect_and_a_new_one_is_averaged_over(frame):
    fitted = estimator(frame, "x + (1 | site)")
    (random,), cuts = fitted.summary()["random"], fitted.thresholds_.estimate.to_numpy()
    effect = next(each["effect"] for each in random["effects"] if each["value"] == "3")
    edges = cuts - 2 * fitted.coefficients_.estimate["x"]
    draws = np.random.default_rng(0).normal(0, random["sd"], (400_000, 1))
    rows = frame.drop(columns="y").iloc[:2].assign(x=2.0, site=[3, 99])
    known, new = fitted.predict_proba(rows).cumsum(1)[:, :-1]
    assert known == pytest.approx(expit(edges - effect), abs=1e-6)
    assert new == pytest.approx(expit(edges - draws).mean(0), abs=2e-3)
    assert random["icc"] == pytest.approx(random["sd"] ** 2 / (random["sd"] ** 2 + np.pi**2 / 3))
    assert random["lower"] < random["sd"] < random["upper"]
    assert pickle.loads(pickle.dumps(fitted)).predict_proba(rows) == pytest.approx(
        fitted.predict_proba(rows)
    )


def test_a_score_says_whether_its_groups_were_known(frame, cli, tmp_path):
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    arguments = ("fit", path, "--target", "y", "--formula", "x + (1 | site)", "--out")
    assert "for known groups of 'site'" in cli(*arguments, tmp_path / "a").out
    done = cli(*arguments, tmp_path / "b", "--group", "site", "--test-share", "0.25")
    assert "for new groups of 'site'" in done.out


def test_effects_and_reasons_go_through_the_original_columns(frame):
    frame["treated"] = (frame.arm == "b").astype(int)
    model = fit(frame, "treated * z + poly(x, 2)", calibrate=False)
    linear = model.results["linear"]
    assert [(each["column"], each["df"]) for each in linear["tests"]] == [
        ("treated", 1),
        ("z", 1),
        ("poly(x, 2)", 2),
        ("treated:z", 1),
    ]

    def level(**values):
        return model.predict_table(frame.assign(**values))["expected"].mean()

    effects = {each["term"]: each["effect"] for each in linear["marginal_effects"]}
    assert effects["treated"] == pytest.approx(level(treated=1) - level(treated=0), abs=1e-3)
    assert effects["x"] == pytest.approx(
        (level(x=frame.x + 0.05) - level(x=frame.x - 0.05)) * 10, abs=5e-3
    )
    assert {"treated", "z", "x"} <= set(model.explain(frame[:2]).columns)


def test_a_hand_made_interaction_is_named(frame):
    with pytest.warns(rung.RungWarning, match="'xz' is 'x' times 'z'"):
        estimator(frame[["x", "z", "y"]].assign(xz=(frame.x * frame.z).round(3)), None)


@pytest.mark.parametrize("formula", [None, "arm + `my x`"])
def test_a_categoricals_first_level_is_the_reference(frame, formula):
    table = pd.DataFrame({"arm": pd.Categorical(frame.arm, ["c", "a", "b"]), "my x": frame.x})
    terms = estimator(table.assign(y=frame.y), formula).coefficients_.index
    assert list(terms) == ["arm: a", "arm: b", "my x"]


@pytest.mark.parametrize(
    ("formula", "option"),
    [("bs(x, df=4) + arm * z + (1 | site/ward)", {}), ("log(x) + arm", {"scale": "z"})],
)
@expects("looks like another source")
def test_a_formula_is_saved_as_data_and_exports(frame, tmp_path, formula, option):
    model = fit(frame, formula, option=option, test_share=0)
    rows = frame[:30].assign(site=[1, 77, 2] * 10, x=np.linspace(0.1, 9, 30))
    model.save(tmp_path / "model")
    loaded = rung.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict_table(rows), model.predict_table(rows))
    assert_exports(model, rows, tmp_path)


@pytest.mark.pictures
def test_the_report_leads_with_the_estimates_and_the_table_is_written(frame, tmp_path):
    frame = frame.rename(columns={"z": "=<z>_&"})
    fit(frame, "x + arm * `=<z>_&` + (1 | site)", out=(run := tmp_path / "run"))
    page, tables = (run / "report.html").read_text(), run / "tables"
    assert page.index("Estimates with") < page.index("Predicted prob") < page.index("MAE")
    assert "t-SNE" not in page
    table = pd.read_csv(tables / "estimates.csv", index_col="Term")
    assert (
        table.Estimate["x"]
        == json.loads((run / "run.json").read_text())["coefficients"][0]["estimate"]
    )
    assert {"'=<z>_&", "SD of site", "Threshold 0|1"} <= set(table.index)
    for suffix, name in (
        ("md", r"=\<z\>\_\&"),
        ("tex", r"\textgreater{}\_\&"),
        ("html", "=&lt;z&gt;_&amp;"),
    ):
        text = (tables / f"estimates.{suffix}").read_text()
        assert name in text
        assert "quadrature with 15 points" in text
    assert len(pd.read_csv(tables / "groups.csv")) == 12
    assert figures.probabilities(run).axes[0].collections  # The bands.


def test_tables_are_replaced_and_a_users_own_are_kept(frame, tmp_path):
    fit(frame, MIXED, out=tmp_path, test_share=0)
    fit(frame, MIXED, out=tmp_path, test_share=0, overwrite=True, examples=False)
    assert not (tmp_path / "tables/groups.csv").exists()  # It names the groups.
    plant(tmp_path, ["tables/groups.csv"])
    rung.fit(frame, "y", learner="ridge", out=tmp_path, overwrite=True, quiet=True)
    assert [each.name for each in (tmp_path / "tables").iterdir()] == ["groups.csv"]


@pytest.mark.parametrize(
    ("small", "large", "df", "problem"),
    [
        ("x + arm", "arm * x", 2, None),
        ("x", "bs(x, df=4)", 3, None),
        ("x", "x + (1 | site)", 1, None),
        ("log(x)", "poly(x, 2)", None, "not nested"),
        ("x + (1 | site)", "x + z + arm", None, "not nested"),
        ("x + (1 | site)", "x + (1 | site/ward)", None, "points=1"),
        ("x + (1 | place) + (1 | arm)", "x + (1 | site/ward) + (1 | arm)", 1, None),
        ("x", "x + gappy", None, "other rows"),
    ],
)
@expects("Too few groups", "estimated as zero", "estimates leave out")
def test_fits_are_tested_only_where_one_contains_the_other(
    frame, cli, tmp_path, small, large, df, problem
):
    from scipy.stats import chi2

    frame["place"] = frame.site.astype(str) + frame.ward.astype(str)
    frame["gappy"] = frame.z.mask(frame.index < 5)
    first, second = (
        fit(frame, each, test_share=0, out=tmp_path / name).results["linear"]
        for name, each in (("a", small), ("b", large))
    )
    done = cli("report", tmp_path / "b", tmp_path / "a", "--out", tmp_path / "both.html", "--json")
    found = json.loads(done.out)["linear"][1]
    assert (found["run"], found["aic"], found["df"]) == ("b", second["aic"], df)
    assert "Linear fits compared" in (tmp_path / "both.html").read_text()
    if problem:
        assert problem in found["problem"]
    else:
        p = chi2.sf(2 * (second["log_likelihood"] - first["log_likelihood"]), df)
        assert found["p"] == pytest.approx(p / 2 if "|" in large else p, rel=1e-6, abs=0)


def test_a_curve_is_the_mean_prediction_over_all_rows(frame):
    frame = pd.concat([frame] * 3, ignore_index=True)
    fitted = estimator(frame, "x + as.factor(arm)")
    (curve,) = (each for each in fitted.summary()["curves"] if each["column"] == "arm")
    predicted = fitted.predict_proba(frame[["x"]].assign(arm=curve["values"][0]))
    np.testing.assert_allclose(np.array(curve["probability"])[:, 0], predicted.mean(0), atol=1e-5)


def test_a_varying_spread_has_no_odds_ratios(frame, tmp_path):
    found = fit(frame, "x + arm", option={"scale": "arm"}, test_share=0, out=tmp_path).results
    assert {each["odds_ratio"] for each in found["coefficients"]} == {None}
    assert "Odds ratio" not in (tmp_path / "tables/estimates.md").read_text()


def test_a_left_side_that_is_not_y_is_refused(frame):
    with pytest.raises(rung.RungError, match="left side is 'z'"):
        estimator(frame, "z ~ x")
