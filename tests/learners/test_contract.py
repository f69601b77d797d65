"""What every learner must do. A new entry of the registry is tested by this alone."""

import json

import numpy as np
import pandas as pd
import pytest
from support import assert_exports, expects, reviews, table

import rung
from rung.learners.registry import LEARNERS

NAMES = [
    *(
        name
        for name, kind in LEARNERS.items()
        if not (kind.needs_base_models or kind.reads_patches or kind.reads_tokens)
        if name != "outputs"  # It learns from another model's outputs alone.
    ),
    "ridge,boosting,network",
]
SMALL_NETWORK = {"encoder": "mlp", "hidden": [16], "epochs": 12, "batch_size": 16}
NEW = table(200, seed=1)
NEW.loc[:4, "age"], NEW.loc[5, "colour"], NEW.loc[6, "size"] = np.nan, "mauve", 1e20

pytestmark = pytest.mark.parametrize("learner", NAMES)


def fit(learner, data=None, **settings):
    own = SMALL_NETWORK if "network" in learner else {}
    data = table() if data is None else data
    return rung.fit(data, "grade", learner=learner, quiet=True, **{**own, **settings})


@pytest.mark.pictures
@expects(
    "Intervals rest on too few",
    "estimates leave out",
    "should get a person's review",
    "values that training did not see",
)
def test_it_learns_is_saved_whole_and_exports(learner, tmp_path):
    holes = table().assign(age=lambda frame: frame["age"].mask(frame.index % 20 == 0))
    model = fit(learner, holes, coverage=0.8, out=tmp_path / "run")
    scored, probs = model.evaluate(NEW)["metrics"], model.predict_proba(NEW)
    assert scored["mae"] < 0.25
    assert scored["coverage"] > 0.7
    np.testing.assert_allclose(probs.sum(1), 1)
    np.testing.assert_array_equal(rung.load(tmp_path / "run").predict_proba(NEW), probs)
    np.testing.assert_allclose(model.predict_proba(NEW[7:8]), probs[7:8], atol=1e-5)
    assert_exports(model, NEW, tmp_path)

    run = json.loads((tmp_path / "run/run.json").read_text())
    assert list(run["learners"]) == learner.split(",")
    assert sum(each["weight"] for each in run["learners"].values()) == pytest.approx(1)
    assert all(each["valid"]["mae"] < 0.3 for each in run["learners"].values())
    history = pd.read_csv(tmp_path / "run/history.csv")
    assert list(history) == ["epoch", "train_loss", "valid_loss", "valid_mae", "valid_rps"]
    assert history["epoch"][run["best_epoch"] - 1] == run["best_epoch"]
    page = (tmp_path / "run/report.html").read_text()
    assert all(title in page for title in ("relies on", "mistakes"))
    assert ("t-SNE" in page) == (learner != "linear")
    assert ("Learning curves" in page) == (len(history) > 1)


@expects("should get a person's review", "values that training did not see")
def test_the_seed_decides_the_result(learner):
    first, same, other = (fit(learner, seed=seed).predict_proba(NEW) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, same)
    assert not np.allclose(first, other)


@expects("should get a person's review", "values that training did not see")
def test_weights_decide_which_rows_count(learner):
    good, wrong = table(), table(seed=2).assign(size=lambda frame: -frame["size"])
    both, columns = pd.concat([good, wrong]), ["size", "age", "colour"]
    own = SMALL_NETWORK if "network" in learner else {}
    accuracies = [
        rung.OrdinalClassifier(learner=learner, **own)
        .fit(both[columns], both["grade"], sample_weight=np.repeat(weights, 240))
        .score(NEW[columns], NEW["grade"])
        for weights in ([1, 0.01], [0.01, 1])
    ]
    assert accuracies[0] > 0.7 > 0.45 > accuracies[1]


@expects("Separation", "is undefined", "of duplicate")
def test_no_group_is_validated_on_what_it_taught(learner):
    generator = np.random.default_rng(0)
    patients = pd.DataFrame(generator.normal(size=(60, 30))).add_prefix("x")
    patients = patients.assign(grade=generator.integers(3, size=60), patient=range(60))
    results = fit(learner, pd.concat([patients] * 4), group="patient", test_share=0).results
    assert results["valid"]["accuracy"] < 0.65


@expects("highly imbalanced", "should get a person's review", "values that training did not see")
def test_balancing_is_undone_and_any_rule_applies(learner):
    rare = table(600)
    rare = rare[(rare["grade"] == "low") | (rare.index % 4 == 0)]
    plain, balanced = (
        fit(learner, rare, balance=each, calibrate=False) for each in ("none", "weights")
    )
    assert not np.allclose(plain.predict_proba(rare), balanced.predict_proba(rare), atol=1e-3)
    share = (rare["grade"] == "low").mean()
    assert balanced.predict_proba(rare)[:, 0].mean() == pytest.approx(share, abs=0.08)
    wary = plain.with_rule(costs=[[0, 1, 2], [9, 0, 1], [99, 9, 0]])
    assert (wary.predict(NEW) == "low").sum() < (plain.predict(NEW) == "low").sum()


@pytest.mark.parametrize("case", ["absent levels", "two levels", "nothing to learn", "few rows"])
@expects(
    "Fewer than",
    "No row has the level",
    "Not estimated",
    "Separation",
    "alone gives the label",
    "is undefined",
    "looks like another source",
    "of duplicate",
    "should get a person's review",
    "test set has",
    "values that training did not see",
)
def test_odd_data_gives_probabilities(learner, case):
    data, order = table(60), None
    if case == "absent levels":
        order = ["none", "low", "medium", "odd", "high", "top"]
    elif case == "two levels":
        data = data[data["grade"] != "medium"]
    elif case == "nothing to learn":
        data = data.assign(size=1.0, age=2.0, colour="red")
    else:
        data = data.groupby("grade").head(3).drop(columns="id")
    probs = fit(learner, data, order=order).predict_proba(NEW)
    assert (probs > 0).all()
    np.testing.assert_allclose(probs.sum(1), 1)


@pytest.mark.parametrize("kind", ["image", "text"])
def test_it_reads_frozen_features(learner, kind, photos, vit, bert, tmp_path):
    data, target, encoder = (photos, None, vit) if kind == "image" else (reviews(), "stars", bert)
    rate = {"lr": 0.01, "epochs": 8} if "network" in learner else {}
    model = rung.fit(data, target, learner=learner, encoder=encoder, quiet=True, **rate)
    assert model.results["valid"]["mae"] < 0.5  # The median alone has 0.67.
    model.save(tmp_path / "m")
    new = sorted(photos.rglob("*1.png")) if kind == "image" else list(reviews(5)["review"])
    loaded = rung.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-5)
    if "," in learner:  # Exporting an encoder takes long, and is the same for all.
        assert_exports(loaded, new, tmp_path)


def test_it_is_tuned_and_compared(learner):
    name = learner.replace(",", "+")
    own = {**SMALL_NETWORK, "epochs": 3} if "network" in learner else {}
    study = rung.compare(
        table(100), "grade", methods=[name], seeds=1, trials=2, workers=1, quiet=True, **own
    )
    first, second = study["sets"]["DataFrame"]["tuning"][name]["trials"]
    assert first["values"] != second["values"]
    assert (study["winner"], study["failed"]) == (name, [])


@expects("is undefined")
def test_validation_finds_nothing_in_noise(learner):
    generator = np.random.default_rng(0)
    noise = pd.DataFrame(generator.normal(size=(150, 30))).add_prefix("x")
    noise["grade"] = generator.integers(5, size=150)
    assert fit(learner, noise, optimize="qwk", test_share=0).results["valid"]["qwk"] < 0.25
