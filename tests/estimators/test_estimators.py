import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import WORDS, table

import rung

FRAME = table()
X, Y = FRAME[["size", "age"]], FRAME["grade"]
SMALL = {"hidden": [16], "folds": 2, "epochs": 15, "batch_size": 32}
NETWORK = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Repeating a row changes the folds and batches; a weight does not."
    )
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (lambda: rung.CornClassifier(LogisticRegression(), rule="mode"), {}),
        (lambda: rung.OrdinalClassifier(rule="mode", **SMALL), NETWORK),
    ],
    ids=["corn", "network"],
)
def test_scikit_learns_checks(estimator, expected):
    results = check_estimator(estimator(), expected_failed_checks=expected, on_fail=None)
    assert {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    } == {}
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == expected.keys()


def test_a_data_frame_with_categories_in_a_grid_search():
    features = FRAME[["size", "age", "colour"]]
    search = GridSearchCV(rung.OrdinalClassifier(**SMALL), {"method": ["corn", "clm"]}, cv=2).fit(
        features, Y
    )
    assert search.best_score_ > 0.75
    best = search.best_estimator_
    assert (best.levels_.tolist(), best.classes_.tolist()) == (WORDS, sorted(WORDS))
    assert (
        best.classes_[best.predict_proba(features).argmax(1)] == best.predict(features)
    ).mean() > 0.9


@pytest.mark.parametrize(
    "make",
    [lambda: rung.OrdinalClassifier(**SMALL), lambda: rung.CornClassifier(LogisticRegression())],
)
def test_sample_weights_count(make):
    both = pd.concat([X, X]), np.r_[Y, Y.map({"low": "high", "medium": "medium", "high": "low"})]
    for weights, labels in (([1, 0.01], Y), ([0.01, 1], both[1][240:])):
        assert make().fit(*both, sample_weight=np.repeat(weights, 240)).score(X, labels) > 0.7


@pytest.mark.parametrize("absent", ["low", "medium", "high"])
def test_corn_copes_with_an_absent_level(absent):
    kept = absent != Y
    model = rung.CornClassifier(HistGradientBoostingClassifier(max_iter=10), order=WORDS).fit(
        X[kept], Y[kept]
    )
    probs = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    assert (probs >= 0).all(axis=None)
    assert probs[absent].max() == 0
    np.testing.assert_allclose(probs.sum(axis=1), 1)


@pytest.mark.parametrize(
    "rule", ["median", "mean", "balanced-mode", "balanced-median", "thresholds"]
)
def test_corn_takes_the_rules(rule):
    assert (
        make_pipeline(StandardScaler(), rung.CornClassifier(LogisticRegression(), rule=rule))
        .fit(X, Y)
        .score(X, Y)
        > 0.75
    )


def test_costs_move_the_predictions():
    wary = rung.CornClassifier(LogisticRegression(), costs=[[0, 1, 2], [1, 0, 1], [99, 99, 0]]).fit(
        X, Y
    )
    assert (wary.predict(X)[Y == "high"] == "high").all()


def test_an_unknown_order_is_refused():
    with pytest.raises(rung.RungError, match="Pass order="):
        rung.CornClassifier(LogisticRegression()).fit(X, FRAME["colour"])
