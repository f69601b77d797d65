"""Rung around another estimator: its calibration, and CORN in one copy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from support import WORDS, reviews, table

import rung

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")


def rows(count=240, seed=0):
    frame = table(count, seed)
    return frame[["size", "age"]].set_axis(frame.index + 5), frame["grade"].to_numpy()


def error(estimator):
    return -rung.scorer("mae", WORDS)(estimator, *rows(1000, 9))


@pytest.mark.parametrize("inner", [LogisticRegression(), LinearSVC(), Ridge()], ids=str)
def test_probabilities_and_scores_are_calibrated(inner):
    fitted = rung.CalibratedClassifier(inner, coverage=0.8, refer="high").fit(*rows())
    assert error(fitted) < 1.15 * error(rung.LinearClassifier().fit(*rows()))
    X, y = rows(1000, 9)
    found = pickle.loads(pickle.dumps(fitted)).predict_table(X)
    assert found.index.equals(X.index)
    np.testing.assert_array_equal(found["prediction"], fitted.predict(X))
    np.testing.assert_allclose(found["p_high"], fitted.predict_proba(X)[:, 0])
    assert found["refer"][y == "high"].mean() > 0.9
    assert fitted.model_.evaluate(fitted.outputs(X).assign(label=y))["metrics"]["coverage"] > 0.75


def test_outputs_come_from_rows_and_groups_that_the_estimator_did_not_see():
    X, y = rows(100)
    X, y = pd.concat([X] * 4), np.tile(np.random.default_rng(0).permutation(y), 4)
    wrapper = rung.CalibratedClassifier(KNeighborsClassifier(1))
    assert wrapper.fit(X, y).model_.results["test"]["mae"] < 0.1
    assert wrapper.fit(X, y, groups=X.index).model_.results["test"]["mae"] > 0.4


def test_a_frozen_estimator_keeps_a_level_that_the_rows_lack():
    trained = LogisticRegression().fit(*rows())
    X, y = rows(90, 1)
    fitted = rung.CalibratedClassifier(FrozenEstimator(trained)).fit(X[y != "low"], y[y != "low"])
    assert fitted.estimator_.estimator is trained
    assert fitted.levels_.tolist() == WORDS
    with pytest.raises(rung.RungError, match="y has none of those"):
        clone(fitted).fit(X, np.arange(90) % 3)
    for frozen in (FrozenEstimator(trained), make_pipeline(FrozenEstimator(trained))):
        with pytest.raises(rung.RungError, match="CalibratedClassifier"):
            rung.CornClassifier(frozen).fit(X, y)


def test_one_classifier_answers_all_cuts():
    X, y = rows(600)
    booster = HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=8)
    for inputs in (X, X.to_numpy()):
        fitted = rung.CornClassifier(booster, shared=True).fit(inputs, y, np.ones(600))
        (copy,) = fitted.estimators_
        assert copy.n_features_in_ == 3
    assert error(fitted.fit(X, y)) < 0.25  # Without the cut, it is twice that.


def test_the_cut_joins_what_a_pipeline_makes_of_texts():
    texts = reviews(150)
    steps = make_pipeline(CountVectorizer(), DecisionTreeClassifier(random_state=0))
    fitted = rung.CornClassifier(steps, shared=True).fit(texts["review"], texts["stars"])
    assert fitted.score(texts["review"], texts["stars"]) > 0.95


def test_groups_stay_in_one_fold_and_options_are_searched_one_by_one():
    X, y = rows(60)
    X, y = pd.concat([X] * 4), np.tile(np.random.default_rng(0).permutation(y), 4)
    X = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)
    forest = rung.OrdinalClassifier(learner="forest", option={"trees": 20, "leaf_rows": 1})
    sureness = [
        clone(forest).fit(X, y, groups=groups).predict_proba(X).max(1).mean()
        for groups in (None, X.index)
    ]
    assert sureness[0] > sureness[1] + 0.2
    search = GridSearchCV(forest, {"option__leaf_rows": [1, 40]}, cv=2).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_.option == {"trees": 20, "leaf_rows": 1}
