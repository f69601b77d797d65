"""Calibrating a model that exists, with few labels: Rung beside scikit-learn and MAPIE.

    python benchmarks/existing_models.py [--developing]

Three models are trained on 2,000 rows of each table: LightGBM's classifier, a network, and a
LightGBM regression, whose one number is the score. Further rows give the labels for calibrating,
and 3,000 others are the test. Rung's priors were chosen on the other tables of `--developing`.

scikit-learn's `CalibratedClassifierCV` gets a score as its closeness to each level. MAPIE's
intervals are split-conformal on all the labels: for probabilities the span of its set, and for a
score the levels within its interval.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import DATA, fireman, remembered, show
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rung

warnings.simplefilter("ignore")
TRAINING, TEST, COVERAGE = 2000, 3000, 0.9
DRAWS = {50: 6, 200: 3, 1000: 2}
TABLES = ("calhousing", "census1", "bank2", "computer2", "fireman")
DEVELOPING = ("bank1", "computer1", "kinematics", "insteval")
MODELS = {
    "LightGBM": lambda: LGBMClassifier(verbosity=-1, n_jobs=1),
    "A network": lambda: make_pipeline(
        StandardScaler(), MLPClassifier((64, 64), max_iter=100, random_state=0)
    ),
    "A score": lambda: LGBMRegressor(verbosity=-1, n_jobs=1),
}
METHODS = ("sigmoid", "isotonic", "temperature")


def table_of(name):
    if name == "fireman":
        frame = fireman()
    elif name == "insteval":
        frame = pd.read_csv(DATA / "repeated/insteval.csv")
        frame["d"] = frame.groupby("d")["y"].transform("mean")
    else:
        frame = pd.read_csv(next(DATA.glob(f"tables/*/{name}.csv")))
    frame = frame.rename(columns={"response": "y"}).sample(frac=1, random_state=0)[:8000]
    return frame.drop(columns="y").to_numpy(float), frame["y"].to_numpy() - frame["y"].min()


def outputs_of(name, kind):
    """Of the rows that the model did not train on, with their labels."""
    inputs, labels = table_of(name)
    model = MODELS[kind]().fit(inputs[:TRAINING], labels[:TRAINING])
    outputs = getattr(model, "predict_proba", model.predict)(inputs[TRAINING:])
    return outputs.reshape(len(outputs), -1), labels[TRAINING:]


class Given(BaseEstimator):
    """A trained model whose inputs are its own outputs."""

    def __init__(self, count):
        self.count = count
        self.classes_ = np.arange(count)

    def fit(self, X, y, sample_weight=None):
        return self


class GivenProbabilities(ClassifierMixin, Given):
    def predict_proba(self, X):
        return X / X.sum(1, keepdims=True)

    def predict(self, X):
        return X.argmax(1)


class GivenCloseness(ClassifierMixin, Given):
    def decision_function(self, X):
        return -np.square(X - self.classes_)

    def predict(self, X):
        return self.decision_function(X).argmax(1)


class GivenScore(RegressorMixin, Given):
    def predict(self, X):
        return X[:, 0]


def rps(probs, labels):
    return rung.metrics.rps(labels, probs)


def covered(lower, upper, labels):
    return [((lower <= labels) & (labels <= upper)).mean(), (upper - lower + 1).clip(0).mean()]


def by_rung(outputs, labels, new, truth, count):
    frame, new = (pd.DataFrame(each).add_prefix("o") for each in (outputs, new))
    columns = {"probabilities": list(frame)} if outputs.shape[1] > 1 else {"score": "o0"}
    settings = {"order": range(count), "coverage": COVERAGE, "test_share": 0, "quiet": True}
    table = rung.fit(frame.assign(y=labels), "y", **columns, **settings).predict_table(new)
    probs = table.filter(regex="^p_").to_numpy()
    return [rps(probs, truth), *covered(table["lower"], table["upper"], truth)]


def by_scikit_learn(outputs, labels, new, truth, count):
    model = (GivenProbabilities if outputs.shape[1] > 1 else GivenCloseness)(count)
    # It fails where a level has no rows, so each gets some of next to no weight.
    weights = np.r_[np.ones(len(labels)), np.full(5 * count, 1e-6)]
    outputs = np.r_[outputs, outputs[:1].repeat(5 * count, 0)]
    labels = np.r_[labels, np.arange(count).repeat(5)]
    calibrated = (CalibratedClassifierCV(FrozenEstimator(model), method=each) for each in METHODS)
    return [
        rps(each.fit(outputs, labels, weights).predict_proba(new), truth) for each in calibrated
    ]


def by_mapie(outputs, labels, new, truth, count):
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    if outputs.shape[1] == 1:
        model = SplitConformalRegressor(GivenScore(count), COVERAGE).conformalize(outputs, labels)
        lower, upper = model.predict_interval(new)[1][..., 0].T
        return covered(np.ceil(lower).clip(0), np.floor(upper).clip(max=count - 1), truth)
    model = SplitConformalClassifier(GivenProbabilities(count), COVERAGE)
    sets = model.conformalize(outputs, labels).predict_set(new)[1][..., 0]
    sets[np.arange(len(new)), new.argmax(1)] = True
    return covered(sets.argmax(1), count - 1 - sets[:, ::-1].argmax(1), truth)


def scores(name, kind):
    """For each number of labels, the mean over its draws."""
    outputs, labels = outputs_of(name, kind)
    found = []
    for size, draws in DRAWS.items():
        own = []
        for draw in range(draws):
            rows = slice(TEST + draw * size, TEST + (draw + 1) * size)
            given = outputs[rows], labels[rows], outputs[:TEST], labels[:TEST], labels.max() + 1
            own.append([*by_rung(*given), *by_scikit_learn(*given), *by_mapie(*given)])
        found.append(np.mean(own, 0).tolist())
    return found


if __name__ == "__main__":
    tables = DEVELOPING if "--developing" in sys.argv else TABLES
    rows = []
    for kind in MODELS:
        found = np.array([remembered(f"existing/{x} {kind}", scores, x, kind) for x in tables])
        for size, own in zip(DRAWS, found.transpose(1, 2, 0), strict=True):
            error, coverage, width, *theirs, their_coverage, their_width = own
            ratios = np.exp(np.log(error / np.array(theirs)).mean(1))
            intervals = (coverage, width), (their_coverage, their_width)
            spans = (f"{b.mean():.2f} at {a.mean():.1%}" for a, b in intervals)
            rows.append([kind, size, *(f"{each:.3f}" for each in ratios), *spans])
    show(["", "Labels", *(f"RPS over {each}" for each in METHODS), "Rung", "MAPIE"], rows)
