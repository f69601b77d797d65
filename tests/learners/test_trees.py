"""CORN in one booster, and the ways in which trees are added up."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor
from support import assert_exports, expects, table

import rung
from rung.learners.boosting import BoostedTrees
from rung.learners.corn_trees import stacked_examples
from rung.learners.trees import packed


@pytest.mark.parametrize("leaves", [2, 8, 9, 33, 64, 65])
def test_masks_give_what_the_trees_do_also_at_their_limits(leaves):
    rng = np.random.default_rng(leaves)
    matrix = rng.integers(-20, 20, (300, 5)).astype(np.float32)
    targets = [*rng.normal(size=(140, 300)), np.zeros(300)]  # The last tree is a sole leaf.
    grown = [
        DecisionTreeRegressor(max_leaf_nodes=leaves, max_depth=15).fit(matrix, y) for y in targets
    ]
    trees = [each.tree_ for each in grown]
    model = BoostedTrees(**packed(trees, [each.value[:, 0] for each in trees]), cuts=np.zeros(1))
    new = rng.integers(-44, 44, (50, 4)).astype(np.float32) / 2  # The limits are halves.
    endings = np.float32([[-30], [0.5], [7]])
    expected = [
        sum(each.predict(np.c_[new, np.full(50, end)]) for each in grown) for end in endings
    ]
    found = model.sums(new, endings)
    np.testing.assert_allclose(found, np.transpose(expected), atol=1e-4)
    np.testing.assert_array_equal(model.sums(new[7:8], endings), found[7:8])
    assert model.sums(new[:0], endings).shape == (0, 3)


def test_the_sampled_cuts_stand_for_all_that_a_row_passes():
    labels = np.arange(100).repeat(300)
    task = SimpleNamespace(labels=labels, level_count=100, training_weights=labels * 0 + 2)
    examples = stacked_examples(task, np.arange(len(labels)), 0)
    assert np.bincount(examples.rows).max() <= 9
    passed = examples.weights * examples.is_above / 2
    np.testing.assert_array_equal(np.bincount(examples.rows, passed), labels)
    np.testing.assert_allclose(
        np.bincount(examples.cuts, passed), 300 * np.arange(99, 0, -1), rtol=0.15
    )
    stopped = ~examples.is_above
    np.testing.assert_array_equal(examples.cuts[stopped], labels[labels < 99])


@expects("should get a person's review", "Fewer than")
def test_a_hundred_levels_are_learnt_and_exported(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((3000, 3)).round(4), columns=[*"abc"])
    score = frame["a"] + frame["b"] * (frame["c"] > 0.5) + rng.normal(0, 0.03, len(frame))
    frame["grade"] = pd.qcut(score, 100, labels=False)
    model = rung.fit(frame, "grade", learner="corn-trees", folds=1, quiet=True)
    assert model.results["test"]["mae"] < 3.5  # The noise alone costs 1.8, and guessing 25.
    assert_exports(model, frame[:50], tmp_path)


@expects("should get a person's review", "of duplicate")
@pytest.mark.parametrize("use", ["x,ward,shift", "ward,shift"])
def test_a_large_tables_categories_are_ranked_and_exported(tmp_path, use):
    rng = np.random.default_rng(0)
    ward, shift = rng.integers(40, size=8000), rng.integers(2, size=8000)
    frame = pd.DataFrame({"x": rng.normal(size=8000), "ward": ward, "shift": shift})
    frame["grade"] = ward % 3 + shift
    frame = frame.astype({"ward": "category", "shift": "category"})
    model = rung.fit(frame, "grade", use=use, learner="corn-trees", folds=1, quiet=True)
    assert model._parts.predictor.stored()["corn-trees.ranks"].shape == (42, 2)
    assert model.results["test"]["mae"] == 0
    losses = [line["valid_loss"] for line in model.results["history"]]
    assert len(losses) == 5
    assert losses == sorted(losses, reverse=True)
    assert_exports(model, frame[:50], tmp_path)


def test_the_examples_of_a_vast_table_are_sampled(monkeypatch):
    def error():
        return rung.fit(table(), "grade", learner="corn-trees", quiet=True).results["test"]["rps"]

    whole = error()
    monkeypatch.setattr("rung.learners.corn_trees._MOST_CELLS", 200)
    assert error() > 1.2 * whole
