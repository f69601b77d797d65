import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import WORDS, expects, table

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
        pytest.param(
            lambda: rung.OrdinalClassifier(rule="mode", **SMALL), NETWORK, marks=pytest.mark.slow
        ),
    ],
    ids=["corn", "network"],
)
@expects("SCIPY_ARRAY_API")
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


def out_of_fold(estimator, y, **keywords):
    return cross_val_predict(estimator, X, y, cv=2, method="predict_proba", **keywords)


@pytest.mark.parametrize("order", [None, WORDS, ["none", *WORDS]])
@pytest.mark.parametrize(
    "probabilities",
    [
        out_of_fold,
        lambda each, y: VotingClassifier([("a", each)], voting="soft").fit(X, y).predict_proba(X),
        lambda each, y: StackingClassifier([("a", each)], cv=2).fit(X, y).transform(X),
        lambda each, y: BaggingClassifier(each, 2, bootstrap=False).fit(X, y).predict_proba(X),
    ],
    ids=["cross_val_predict", "voting", "stacking", "bagging"],
)
def test_tools_that_number_the_labels_by_the_alphabet_keep_their_order(probabilities, order):
    by_words = probabilities(rung.CornClassifier(LogisticRegression(), order=order), Y)
    by_numbers = probabilities(rung.CornClassifier(LogisticRegression()), Y.map(WORDS.index))
    np.testing.assert_allclose(by_words[:, [1, 2, 0]], by_numbers, atol=1e-6)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_order_reaches_other_workers(backend):
    # With more jobs than joblib starts at once, since it makes the rest in another thread.
    def probabilities(n_jobs):
        corn = rung.CornClassifier(LogisticRegression())
        stack = StackingClassifier([("a", corn)], cv=2, n_jobs=n_jobs)
        return [
            cross_val_predict(corn, X, Y, cv=8, method="predict_proba", n_jobs=n_jobs),
            stack.fit(X, Y).transform(X),
            BaggingClassifier(corn, 2, n_jobs=n_jobs, random_state=0).fit(X, Y).predict_proba(X),
        ]

    with parallel_config(backend):
        np.testing.assert_allclose(probabilities(2), probabilities(None))


@pytest.mark.parametrize(
    ("name", "lost"), [("LabelEncoder", type("Renamed", (), {})), ("_CROSS_VAL_PREDICT", None)]
)
def test_labels_whose_numbering_cannot_be_read_are_refused(name, lost, monkeypatch):
    monkeypatch.setattr(f"rung.estimators.encoded.{name}", lost)
    with pytest.raises(rung.RungError, match="their order is lost"):
        out_of_fold(rung.CornClassifier(LogisticRegression()), Y)


def test_a_fitted_clone_forgets_the_numbering():
    voting = VotingClassifier([("a", rung.CornClassifier(LogisticRegression()))]).fit(X, Y)
    assert voting.estimators_[0].fit(X, Y.map(WORDS.index)).levels_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("as_array", [False, True])
@expects("looks like the data that the model was trained on")
def test_the_winner_of_a_search_is_a_model_with_the_users_labels(as_array, tmp_path):
    inputs = np.asarray(X) if as_array else FRAME[["size", "colour"]]
    grid = {"learner": ["linear", "ridge"]}
    winner = GridSearchCV(rung.OrdinalClassifier(), grid, cv=2).fit(inputs, Y).best_estimator_
    winner.model_.save(tmp_path / "model")
    model = rung.load(tmp_path / "model")
    assert model.levels == WORDS
    assert model.predict(inputs).tolist() == winner.predict(inputs).tolist()
    assert model.explain(inputs).shape == inputs.shape
    assert as_array or model.evaluate(FRAME)["metrics"]["mae"] < 0.5
    assert not hasattr(rung.OrdinalClassifier(), "model_")


def test_positions_are_not_taken_for_words():
    with pytest.raises(rung.RungError, match="not in order"):
        rung.CornClassifier(LogisticRegression(), order=WORDS).fit(X, Y.map(WORDS.index))


def test_corn_passes_weights_to_the_end_of_a_pipeline():
    weights = np.random.default_rng(0).exponential(size=len(Y))
    plain, piped = (
        rung.CornClassifier(each).fit(X, Y, sample_weight=weights).predict_proba(X)
        for each in (LogisticRegression(), make_pipeline("passthrough", LogisticRegression()))
    )
    np.testing.assert_allclose(piped, plain)
