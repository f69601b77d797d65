import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator
from support import WORDS, assert_exports, expects, table

import rung
from rung.report import figures


def survey(rows=400, seed=0, bend=0.0):
    """With a bend, `size` raises the odds of the top level far more than those of the middle."""
    frame, generator = table(rows, seed).drop(columns="id"), np.random.default_rng(seed + 50)
    frame["colour"] = frame["colour"].str.title()
    score = 0.8 * frame["size"] + 0.5 * (frame["colour"] == "Red") + generator.logistic(size=rows)
    level = (score > -0.8).astype(int) + ((score > -0.8) & (score + bend * frame["size"] > 0.8))
    return frame.assign(grade=np.array(WORDS)[level])


def fit(frame, **settings):
    return rung.fit(
        frame, "grade", **{"learner": "linear", "test_share": 0, "quiet": True, **settings}
    )


def by_term(model):
    return {each["term"]: each for each in model.results["coefficients"]}


@pytest.mark.pictures
def test_the_table_is_printed_stored_and_drawn(cli, tmp_path):
    frame = survey().rename(columns={"age": "<b>age"})
    frame.loc[:9, "size"] = np.nan
    frame.to_csv(path := tmp_path / "survey.csv", index=False)
    done = cli("fit", path, "--target", "grade", "--learner", "linear", "--out", tmp_path / "run")
    fitted = rung.fit(path, "grade", learner="linear", out=tmp_path / "run", resume=True).results
    linear, size = fitted["linear"], fitted["coefficients"][0]
    assert list(size)[:7] == ["term", "estimate", "se", "odds_ratio", "lower", "upper", "p"]
    assert size["lower"] < np.exp(0.8) < size["upper"]
    assert size["odds_ratio"] == pytest.approx(np.exp(size["estimate"]))
    assert linear["rows"] + linear["rows_left_out"]["incomplete"] == 320
    assert linear["rows_left_out"]["held_out"] == 80
    assert "missing value, in 'size'" in done.err
    page = (tmp_path / "run/report.html").read_text()
    for text in (
        f"from {linear['rows']} of 400 rows",
        "colour: Red",
        "references are colour: Blue",
    ):
        assert text in done.out
        assert text in page
    assert "Average marginal effects" in page
    assert "<b>age" not in page
    ticks = figures.coefficients(tmp_path / "run").axes[0].get_yticklabels()
    assert [each.get_text() for each in ticks][1:] == [
        "<b>age (+10)",
        "colour: Green",
        "colour: Red",
    ]


def test_estimates_are_in_the_columns_own_units_and_against_the_named_reference():
    frame = survey()
    plain = by_term(fit(frame))
    moved = by_term(
        fit(frame.assign(size=1e9 + 1000 * frame["size"]), option="reference=Colour:red")
    )
    assert 1000 * moved["size"]["estimate"] == pytest.approx(plain["size"]["estimate"])
    assert moved["colour: Blue"]["estimate"] == pytest.approx(-plain["colour: Red"]["estimate"])
    with pytest.raises(rung.RungError, match="'pink' is no value of 'colour'"):
        fit(frame, option={"reference": {"colour": "pink"}})


@pytest.mark.parametrize(
    "option", [{"link": "probit"}, {"link": "cloglog", "relax": "size,colour"}]
)
def test_marginal_effects_are_those_of_the_predictions(option, tmp_path):
    frame = survey()
    model = fit(frame, option=option)
    effects = {each["term"]: each for each in model.results["linear"]["marginal_effects"]}

    def mean(**columns):
        return model.predict_proba(frame.assign(**columns)).mean(0)

    steps = {
        "size": (mean(size=frame["size"] + 0.01) - mean(size=frame["size"] - 0.01)) / 0.02,
        "colour: Red": mean(colour="Red") - mean(colour="Blue"),
    }
    for term, step in steps.items():
        assert [each["effect"] for each in effects[term]["levels"]] == pytest.approx(step, abs=1e-4)
        assert effects[term]["effect"] == pytest.approx(step @ [0, 1, 2], abs=1e-4)
    model.save(tmp_path / "model")
    assert_exports(rung.load(tmp_path / "model"), frame, tmp_path)


def test_errors_and_tests_are_right_over_repeated_samples():
    summaries = []
    for seed in range(40):
        frame = survey(250, seed)
        frame = pd.concat([frame] * 3)  # Only clustered errors see through the copies.
        estimator = rung.LinearClassifier().fit(
            frame.iloc[:, :3], frame["grade"], groups=frame.index
        )
        summaries.append(estimator.summary())
    for key, value in (("coefficients", "estimate"), ("marginal_effects", "effect")):
        for place in (0, -1):
            values, errors = np.array(
                [[each[key][place][name] for name in (value, "se")] for each in summaries]
            ).T
            assert errors.mean() == pytest.approx(values.std(), rel=0.25)
    assert np.mean([each["tests"][1]["wald_p"] < 0.05 for each in summaries]) < 0.15
    assert np.mean([each["proportional_odds"][-1]["score_p"] < 0.05 for each in summaries]) < 0.15
    assert np.mean([each["proportional_odds"][-1]["p"] < 0.05 for each in summaries]) > 0.3


@expects("looks like another source", "thresholds cross")
def test_a_column_that_breaks_proportional_odds_is_found_and_can_be_relaxed():
    frame = survey(800, bend=1.0)
    strict, relaxed = fit(frame), fit(frame, option="relax=size")
    tests = {each["column"]: each for each in strict.results["linear"]["proportional_odds"]}
    assert max(tests[name][key] for name in ("size", None) for key in ("p", "score_p")) < 1e-3
    assert tests["age"]["p"] > 0.01
    low, high = (
        by_term(relaxed)[f"size at {cut}"]["estimate"] for cut in ("low|medium", "medium|high")
    )
    assert high > low + 0.4
    assert (relaxed.predict_proba(frame.assign(size=50 * frame["size"])) > 0).all()


@pytest.mark.parametrize(
    ("columns", "term", "said"),
    [
        (
            lambda f: {"twice": 2 * f["size"] - f["age"]},
            "twice",
            "'twice' is collinear with 'size', 'age'",
        ),
        (lambda f: {"same": 3.5}, "same", "'same' has one value only"),
        (
            lambda f: {"colour": f["colour"].mask((f["grade"] == "high") & (f.index < 20), "Teal")},
            "colour: Teal",
            "no finite estimate for 'colour: Teal'\\.",
        ),
    ],
)
def test_what_cannot_be_estimated_is_named(columns, term, said):
    frame = survey()
    with pytest.warns(rung.RungWarning, match=said):
        model = fit(frame := frame.assign(**columns(frame)))
    terms = by_term(model)
    assert (terms[term]["estimate"], terms[term]["se"], terms[term]["p"]) == (None, None, None)
    assert terms["size"]["estimate"] == pytest.approx(0.8, abs=0.25)
    assert model.predict_proba(frame).max() < 0.995


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@expects("alone gives the label")
def test_complete_separation_gives_no_numbers_and_still_predicts(link):
    frame = survey(90).assign(grade=lambda f: np.digitize(f["size"], [-0.5, 0.5]))
    with pytest.warns(rung.RungWarning, match="Separation.*'size'"):
        model = fit(frame, option={"link": link})
    assert {each["estimate"] for each in model.results["coefficients"]} == {None}
    assert (model.predict(frame) == frame["grade"]).mean() > 0.9


def test_near_collinearity_and_many_missing_values_are_named():
    frame = survey().assign(months=lambda f: (12 * f["age"]).round())
    with pytest.warns(rung.RungWarning, match="Nearly collinear: 'age', 'months'"):
        fit(frame)
    with pytest.warns(rung.RungWarning, match="Most rows have a missing value, in 'age' .300."):
        model = fit(survey().assign(age=lambda f: f["age"].where(f.index % 4 == 0)))
    assert model.results["linear"]["rows"] == 400
    assert "age: missing" in by_term(model)


def test_a_penalty_or_a_blend_gives_no_estimates():
    for settings in ({"option": {"penalty": 1}}, {"learner": "linear,forest"}):
        assert fit(survey(100), **settings).results["coefficients"] is None
    with pytest.raises(rung.RungError, match="with no penalty"):
        fit(survey(100), option={"penalty": 1, "link": "probit"})


def test_the_estimator_is_the_learner():
    frame = survey().assign(w=lambda f: 1 + f.index % 3)
    X, y = frame[["size", "age", "colour"]], frame["grade"]
    estimator = rung.LinearClassifier("probit", relax=["age"], reference={"colour": "Red"})
    estimator.fit(X, y, sample_weight=frame["w"])
    model = fit(
        frame, weights="w", option={"link": "probit", "relax": "age", "reference": "colour:Red"}
    )
    assert estimator.summary()["coefficients"] == model.results["coefficients"]
    assert estimator.coefficients_.loc["size", "se"] == by_term(model)["size"]["se"]
    assert list(estimator.thresholds_.index) == ["low|medium", "medium|high"]
    assert (estimator.predict(X) == model.predict(X)).all()


@expects("Not estimated", "Separation")
def test_it_passes_the_checks_of_scikit_learn():
    results = check_estimator(rung.LinearClassifier(rule="mode"), on_fail=None, on_skip=None)
    failed = [each["check_name"] for each in results if each["status"] == "failed"]
    # Its rows are separated, and the weak prior counts rows, whatever their weights' scale.
    assert failed == ["check_sample_weight_equivalence_on_dense_data"]


def test_scorers_count_distances_in_the_declared_order():
    frame = survey(90).replace({"grade": {"low": "b", "medium": "c", "high": "a"}})
    X, y, order = frame[["size"]], frame["grade"], ["b", "c", "a"]
    fitted = KNeighborsClassifier().fit(X, y)
    true, predicted = (pd.Index(order).get_indexer(each) for each in (y, fitted.predict(X)))
    assert rung.scorer("mae", order)(fitted, X, y) == -abs(true - predicted).mean()
    assert rung.scorer("qwk", order)(fitted, X, y) == rung.metrics.qwk(true, predicted, 3)
    probs = fitted.predict_proba(X)[:, [1, 2, 0]]
    assert rung.scorer("rps", order)(fitted, X, y) == pytest.approx(-rung.metrics.rps(true, probs))
    assert rung.scorer("mae", order)(fitted, X, y, sample_weight=true == predicted) == 0
    with pytest.raises(rung.RungError, match="order of the labels is not known"):
        rung.scorer("mae")(fitted, X, y)
    own = rung.LinearClassifier(order=order)
    scores = [
        cross_val_score(own, X, y, cv=3, scoring=rung.scorer("mae", each)) for each in (None, order)
    ]
    np.testing.assert_array_equal(*scores)


@expects("Clustered errors from")
def test_few_groups_are_warned_of():
    results = rung.fit(
        table().assign(clinic=np.arange(240) % 20),
        "grade",
        learner="linear",
        group="clinic",
        quiet=True,
    ).results
    assert any("Clustered errors from 16 groups" in each for each in results["warnings"])


def test_relax_may_be_repeated():
    options = ["relax=age", "relax=size"]
    model = rung.fit(table(), "grade", learner="linear", option=options, quiet=True)
    terms = [each["term"] for each in model.results["coefficients"]]
    assert [sum(each.startswith(name) for each in terms) for name in ("age", "size")] == [2, 2]
