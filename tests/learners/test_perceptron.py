"""Exact rules, and what --effort does to a table."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from support import expects, table

import rung
from rung._settings import DataSettings, FitSettings
from rung.data.loading import read_dataset
from rung.planning.resolving import Request


@expects("highly imbalanced")
def test_the_default_finds_an_exact_rule():
    frame = pd.DataFrame(product(range(1, 6), repeat=4), columns=list("abcd"))
    frame["tilt"] = np.sign(frame["a"] * frame["b"] - frame["c"] * frame["d"])
    results = rung.fit(frame, "tilt", optimize="amae", quiet=True).results
    assert results["learners"]["perceptron"]["weight"] > 0.8
    assert results["test"]["amae"] < 0.04


def test_its_options_count():
    def fit(**option):
        return rung.fit(table(), "grade", learner="perceptron", option=option, quiet=True)

    assert fit(steps=1).results["test"]["rps"] > 1.5 * fit(steps=200).results["test"]["rps"]
    assert fit(units=7, steps=1)._parts.predictor.stored()["perceptron.second"].shape == (5, 7, 7)


@pytest.mark.parametrize(
    ("rows", "columns", "effort", "learners", "folds"),
    [
        (500, 2, "quick", "corn-trees perceptron", 3),
        (10_000, 2, "quick", "corn-trees perceptron", 1),
        (500, 2, "best", "network corn-trees boosting forest ridge perceptron linear", 5),
        (10_000, 2, "best", "network corn-trees boosting forest ridge perceptron", 5),
        (10_000, 2, "normal", "corn-trees perceptron", 5),
        (20_000, 2, "normal", "corn-trees perceptron", 3),
        (10_000, 201, "normal", "ridge boosting", 4),
    ],
)
def test_effort_chooses_the_learners_and_folds(rows, columns, effort, learners, folds):
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, columns))).add_prefix("x")
    dataset = read_dataset(frame.assign(y=np.arange(rows) % 3), DataSettings(target="y"))
    request = Request(dataset, FitSettings(effort=effort))
    plan = request.plan()
    assert (list(plan.learners), plan.settings.folds) == (learners.split(), folds)
    assert request.unused_flags(plan) == []


def test_effort_beside_a_named_learner_is_called_idle():
    with pytest.warns(rung.RungWarning, match="--effort has no effect"):
        rung.fit(table(), "grade", learner="ridge", effort="best", quiet=True)
