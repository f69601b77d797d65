"""Categories of many values, which are encoded from the labels."""

import numpy as np
import pandas as pd
import pytest
from support import assert_exports, expects

import rung

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(duplicate rows|different values in|is undefined)"
)

NETWORK = {"learner": "network", "epochs": 8}


def orders(rows, seed, products=400, strength=1.0):
    """Each product has its own effect, and none is common."""
    rng = np.random.default_rng(seed)
    product = rng.integers(products, size=rows)
    shop = rng.integers(60, size=rows)
    effects = np.random.default_rng(99).normal(size=products + 60)
    price = rng.normal(size=rows).round(4)
    score = strength * (effects[product] + 0.5 * effects[products + shop]) + 0.3 * price
    return pd.DataFrame(
        {
            "product": [f"P{each}" for each in product],
            "price": price,
            "colour": rng.choice(["red", "blue"], rows),
            "store type": [f"S{each}" for each in shop],
            "stars": np.digitize(score + rng.normal(0, 0.4, rows), [-1, -0.3, 0.3, 1]),
        }
    )


def fit(frame, **settings):
    return rung.fit(frame, "stars", quiet=True, **{"learner": "ridge"} | settings)


def error(model, frame):
    return (model.predict_table(frame, keep_index=True)["prediction"] - frame["stars"]).abs().mean()


@pytest.mark.parametrize(
    ("settings", "use"),
    [
        ({"learner": "corn-trees,linear"}, "product"),
        ({"learner": "corn-trees,linear"}, "all"),
        (NETWORK, "product"),
        pytest.param(NETWORK, "all", marks=pytest.mark.slow),
    ],
)
def test_every_value_counts_and_is_saved_and_exported(settings, use, tmp_path):
    model = fit(orders(4000, 0), use=use, out=tmp_path / "run", group="none", **settings)
    new = orders(1000, 1)
    rarer = ~new["product"].isin(orders(4000, 0)["product"].value_counts().index[:200])
    assert error(model, new[rarer]) < (0.55 if use == "all" else 0.75)  # Without them it is 1.1.
    new.loc[0, "product"] = "unheard of"
    table = model.predict_table(new)
    pd.testing.assert_frame_equal(rung.load(tmp_path / "run").predict_table(new), table)
    with expects("should get a person's review"):
        assert_exports(model, new, tmp_path)
    assert model.explain(new[:50])["product"].abs().mean() > 0.5
    assert model.results["valid"]["mae"] == pytest.approx(error(model, new), abs=0.09)


@pytest.mark.parametrize("folds", [1, 5])
def test_no_row_learns_from_its_own_label(folds):
    noise = orders(3000, 0, products=1000, strength=0).drop(columns="price")
    noise["stars"] = np.random.default_rng(7).integers(5, size=len(noise))
    results = fit(noise, learner="corn-trees,ridge", folds=folds, group="none").results
    assert min(results["valid"]["mae"], results["test"]["mae"]) > 1.1  # Guessing gives 1.2.


def test_a_value_that_one_group_has_tells_nothing_of_its_other_rows():
    frame = orders(3000, 0).assign(patient=lambda each: each["product"])
    results = fit(frame.drop(columns=["store type", "price"]), group="patient").results
    assert results["valid"]["mae"] > 0.9 * results["baseline"]["metrics"]["mae"]


def test_rows_of_little_weight_teach_little():
    honest, lying = orders(3000, 0), orders(3000, 1)
    lying["stars"] = 4 - lying["stars"]
    frame = pd.concat([honest.assign(w=1), lying.assign(w=0.001)])
    assert error(fit(frame, weights="w"), orders(1000, 2)) < 0.6


def test_each_target_has_effects_of_its_own():
    frame = orders(3000, 0)
    frame["speed"] = frame["product"].str[1:].astype(int) % 3
    frame.loc[::7, "stars"] = None
    model = rung.fit(frame, targets="stars,speed", learner="ridge", quiet=True)
    assert model.results["targets"]["speed"]["test"]["mae"] < 0.15
    assert model.results["targets"]["stars"]["test"]["mae"] < 0.65


@pytest.mark.parametrize(
    ("name", "is_input"), [("product_id", True), ("sku", True), ("visit_id", False)]
)
def test_codes_that_recur_are_inputs(name, is_input):
    frame = orders(60_000, 0, products=11_000, strength=0.2).rename(columns={"product": name})
    assert (name in rung.inspect(frame, target="stars")["columns"]) == is_input


def test_no_examples_leaves_out_the_value_of_one_row(tmp_path):
    frame = orders(2000, 0)
    frame.loc[:40, "product"] = [f"Quentin {each}" for each in range(41)]
    hidden = fit(frame, examples=False, out=tmp_path / "run")
    hidden.export(tmp_path / "model.onnx")
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert not [each for each in files if b"quentin" in each.read_bytes().lower()]
    shown = fit(frame)
    np.testing.assert_allclose(
        hidden.predict_table(frame)["expected"], shown.predict_table(frame)["expected"]
    )


def test_the_plain_linear_model_still_estimates_each_value():
    frame = orders(3000, 0).drop(columns="product")
    terms = [each["column"] for each in fit(frame, learner="linear").results["coefficients"]]
    assert terms.count("store type") == 59


def test_a_new_value_is_the_reference_and_needs_no_review():
    frame = orders(4000, 0, products=80, strength=0.6).rename(columns={"product": "product_id"})
    model = fit(frame)
    assert not [each for each in model.results["warnings"] if "--group" in each]
    new = frame[:40].assign(product_id=["P7"] * 30 + ["unheard of"] * 10)
    assert (model.predict_table(new)["review"] == "").all()
    reasons = model.explain(new)["product_id"]
    assert (reasons[30:].abs() < 1e-6).all()  # Some processors round each row of a batch apart.
    assert (reasons[:30].abs() > 1e-4).all()
