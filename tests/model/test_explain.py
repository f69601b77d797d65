import io
import math
import re
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from support import assert_exports, expects, reviews, table

import rung
from rung._settings import RULES
from rung.grading import shapley
from rung.report import figures


def mixed_table(seed, rows=200):
    """Of a random width, with every kind of column and one that is constant in training."""
    generator = np.random.default_rng(seed)
    frame = table(rows, seed).drop(columns="id")
    for place in range(generator.integers(0, 8)):
        frame[f"x{place}"] = np.where(
            generator.random(rows) < 0.1, np.nan, generator.normal(size=rows)
        )
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 900, rows), "D")
    return frame.assign(
        day=days, unused=1.0, grade=frame["grade"].map({"low": 10, "medium": 20, "high": 30})
    )


@pytest.mark.parametrize(
    ("seed", "learner"), list(enumerate([None, "boosting,forest", "linear", "network"]))
)
@expects(
    "Not estimated",
    "estimates leave out",
    "looks like another source",
    "values that training did not see",
)
def test_contributions_add_up_and_an_unused_column_gets_nothing(seed, learner):
    frame, network = mixed_table(seed), {"epochs": 8, "folds": 1} if learner == "network" else {}
    model = rung.fit(frame, "grade", learner=learner, quiet=True, **network)
    new = (
        frame[:25]
        .drop(columns="grade")
        .assign(colour=lambda f: f["colour"].mask(f.index == 0, "mauve"))
    )
    if learner in ("boosting,forest", "linear"):  # The others do read a constant column.
        new["unused"] = np.arange(25.0)
    parts = model.explain(new)
    assert list(parts) == list(new)
    np.testing.assert_allclose(
        parts.sum(axis=1) + parts.attrs["base"], model.predict_table(new)["expected"], atol=1e-4
    )
    assert parts["unused"].abs().max() < 1e-4
    assert parts.abs().mean().idxmax() == "size"
    assert np.corrcoef(parts["size"], new["size"])[0, 1] > 0.75
    np.testing.assert_allclose(model.explain(new[3:4]), parts[3:4], atol=1e-4)


@pytest.mark.parametrize("count", [1, 4, 7])
def test_they_are_shapley_values(count):
    generator = np.random.default_rng(count)
    row, typical, pairs = (
        generator.normal(size=(1, count)),
        np.zeros((1, count)),
        generator.normal(size=(count, count)),
    )

    def outcome(values):
        """Past six columns, only pairs are exact."""
        return (values @ pairs * values).sum(1) + values.prod(1) * (count <= 6)

    expected = np.zeros(count)
    for order in permutations(range(count)):
        path = np.vstack([typical, np.eye(count)[list(order)].cumsum(0) * row])
        expected[list(order)] += np.diff(outcome(path)) / math.factorial(count)
    places = {place: (0, slice(place, place + 1)) for place in range(count)}
    np.testing.assert_allclose(
        shapley.contributions(outcome, (row,), (typical,), places)[0], expected
    )


def test_reasons_are_in_the_users_spelling(cli, table_run, tmp_path):
    (tmp_path / "new.csv").write_text("SIZE;age;colour\n1,50;20;RED\n;95;blue\n")
    done = cli("predict", table_run, tmp_path / "new.csv", "--explain")
    found = pd.read_csv(io.StringIO(done.out))
    assert list(found)[-3] == "reasons"
    assert re.search(r"SIZE = 1,50 \(\+\d\.\d\d\)", found["reasons"][0])
    assert "age = 20 (-" in found["reasons"][0]
    assert found["reasons"][1].startswith("age = 95 (+")
    assert (
        f"from {rung.load(table_run).explain(table(1)).attrs['base']:.2f}, that of a typical row"
        in done.err
    )


def test_the_report_shows_which_way_columns_push(table_run):
    size, age, colour = figures.effects(table_run).axes
    assert [each.get_title() for each in (size, age, colour)] == ["size", "age", "colour"]
    assert size.lines[0].get_ydata()[-1] > size.lines[0].get_ydata()[0] + 1
    assert colour.get_xticklabels()[-1].get_text() == "red"


def test_a_text_is_explained_by_its_words_and_an_image_by_its_heat_map(image_run, photos):
    model = rung.fit(reviews(), "stars", learner="ridge", encoder="tfidf", quiet=True)
    texts = ["the plot was Superb, so superb", "it was really AWFUL", ""]
    found = model.predict_table(texts, explain=True)
    assert [each.split(" ")[:2][0] for each in found["reasons"]] == ["Superb", "AWFUL", ""]
    assert "AWFUL (-" in found["reasons"][1]
    parts = model.explain(texts)
    np.testing.assert_allclose(parts["review"] + parts.attrs["base"], found["expected"], atol=1e-6)
    with pytest.raises(rung.RungError, match="--heatmaps"):
        rung.load(image_run).predict_table(photos, explain=True)


def hump(seed, rows=300):
    """The truth breaks both constraints, and the levels are uneven."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(rows, 3)), columns=["up", "down", "free"])
    score = 2 * np.sin(2 * frame["up"]) + frame["down"] * (frame["free"] - 0.5) + frame["free"] ** 2
    return frame.assign(grade=np.digitize(score + generator.normal(size=rows), [-1, 2, 2.5, 4]))


def falls(model, seed):
    """The largest fall of P(level >= k), and of any rule's grade, along each constrained column."""
    starts, steps = hump(seed + 100, 12).drop(columns="grade"), np.linspace(-6, 6, 80)
    repeated = starts.loc[starts.index.repeat(len(steps))]
    lines = pd.concat(
        [repeated.assign(up=np.tile(steps, 12)), repeated.assign(down=np.tile(-steps, 12))]
    )
    above = model.predict_proba(lines)[:, ::-1].cumsum(1).reshape(24, len(steps), -1)
    grades = [
        model.with_rule(rule).predict(lines).reshape(24, -1) for rule in RULES if rule != "cost"
    ]
    return -np.diff(above, axis=1).min(), -np.diff(grades).min()


@pytest.mark.parametrize(
    ("seed", "settings"),
    list(
        enumerate(
            [
                {},
                {"learner": "boosting,linear", "balance": "weights"},
                {"learner": "boosting", "calibrate": False},
                {"learner": "linear", "option": "link=cloglog"},
            ]
        )
    ),
)
@expects("highly imbalanced", "should get a person's review")
def test_constraints_hold_after_blending_calibration_and_any_rule(seed, settings, tmp_path):
    model = rung.fit(
        hump(seed), "grade", increasing="up", decreasing="DOWN", quiet=True, **settings
    )
    model.save(tmp_path / "model")
    for each in (rung.load(tmp_path / "model"), model.calibrated(hump(seed + 7, 60))):
        assert falls(each, seed) <= (1e-9, 0)
        assert falls(each, seed)[1] == 0
    if not settings:
        assert model.results["method"] == "boosting+linear"
        assert model.results["test"]["mae"] < model.results["baseline"]["metrics"]["mae"]
        assert_exports(model, hump(9).drop(columns="grade"), tmp_path)
        assert falls(rung.fit(hump(seed), "grade", learner="boosting"), seed)[1] > 0


def test_what_cannot_keep_a_constraint_is_left_out_or_refused(capsys):
    def fit(**settings):
        return rung.fit(table(80), "grade", **{"increasing": "size", **settings})

    assert fit(learner="forest,linear").results["method"] == "linear"
    assert "Left out of the blend: forest cannot promise" in capsys.readouterr().err
    with pytest.warns(rung.RungWarning, match="'age' is held at 0"):
        fit(learner="linear", decreasing="age")
    for settings, message in (
        ({"method": "corn"}, "network cannot promise"),
        ({"increasing": "colour"}, "no number that the model learns from"),
        ({"decreasing": "size"}, "both"),
        ({"calibrate": False}, "only with its calibration"),
        ({"costs": "0,1,2;1,0,1;0,5,1"}, "favour a lower grade"),
    ):
        with pytest.raises(rung.RungError, match=message):
            fit(**settings)
