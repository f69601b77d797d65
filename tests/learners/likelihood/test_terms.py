"""A formula's terms: as R builds them, as the user wrote them, and beyond the training rows."""

import numpy as np
import pandas as pd
import pytest
from support import case, expects

import rung

BY_R = pd.read_csv(case("formulas-against-r/clm.tsv"), sep="\t", index_col="formula")
WORDING = case("formula-wording/data.csv")


def fit(data, formula, **settings):
    return rung.fit(data, formula=formula, test_share=0, quiet=True, **settings)


@pytest.mark.parametrize("formula", BY_R.index)
@expects("Not estimated", "estimates leave out", "is x itself")
def test_the_values_of_clm(formula):
    results = fit(case("formulas-against-r/data.csv"), formula, target="y").results
    expected = BY_R.loc[formula]
    assert results["linear"]["log_likelihood"] == pytest.approx(
        expected["log_likelihood"], abs=1e-3
    )
    assert results["linear"]["parameters"] == expected["parameters"]
    estimates = [each["estimate"] for each in results["coefficients"] if each["problem"] is None]
    assert estimates == pytest.approx(list(map(float, expected["estimates"].split())), abs=2e-3)


def test_a_natural_spline_goes_on_straight(tmp_path):
    model = fit(case("spline-outside/train.csv"), "y ~ ns(age, df=3)")
    model.export(tmp_path / "model.onnx")
    for each in (model, rung.load(tmp_path / "model.onnx")):
        table = each.predict_table(pd.DataFrame({"age": [30, 70, 85]}))
        np.testing.assert_allclose(table["expected"], [0.05, 2.08, 2.81], atol=0.01)
        assert table["p_3"][2] == pytest.approx(0.84, abs=0.01)


@pytest.mark.parametrize(
    ("term", "column", "inside", "outside"),
    [
        ("bs(age, df=4)", "age", [40.1, 69.9], [39, 71]),
        ("log(crp)", "crp", [0.001, 5], [0, -0.5]),
        ("sqrt(crp)", "crp", [0, 5], [-0.1]),
    ],
)
@expects("is undefined")
def test_a_value_that_a_term_cannot_take_goes_for_review(term, column, inside, outside, tmp_path):
    train = pd.read_csv(case("spline-outside/train.csv"))
    model = fit(train, f"y ~ {term}")
    model.export(tmp_path / "model.onnx")
    for each in (model, rung.load(tmp_path / "model.onnx")):
        reviews = each.predict_table(pd.DataFrame({column: inside + outside}))["review"]
        is_named = reviews.str.contains(f"cannot take its value of '{column}'")
        assert is_named.tolist() == [False] * len(inside) + [True] * len(outside)
        assert not each.predict_table(train)["review"].str.contains("cannot take").any()


def test_a_power_outside_i_is_named_and_not_reported_as_fitted(tmp_path):
    with pytest.warns(rung.RungWarning, match=r"week \+ I\(week\^2\)"):
        fit(WORDING, "y ~ x + week^2", group="none", out=tmp_path)
    assert "with the terms x + week." in (tmp_path / "tables/estimates.md").read_text()


@pytest.mark.parametrize("left", ["y", "factor(y)", "ordered(y)", "as.factor(y)"])
def test_the_users_own_spelling(left):
    results = fit(WORDING, f"{left} ~ (x + arm)^2 + I(week^2)", group="none").results
    assert results["data"]["target"] == "y"
    assert "I(week^2)" in [each["term"] for each in results["coefficients"]]


def test_a_function_of_r_that_rung_lacks_is_named():
    with pytest.raises(rung.RungError, match=r"it has no as\.numeric"):
        fit(WORDING, "y ~ x + as.numeric(income)")
