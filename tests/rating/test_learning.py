"""`fit` and `evaluate` on several ratings of each item."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from support import WORDS, expects, reviews, table

import rung
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.encoders.image_encoders import ImageEncoder
from rung.encoders.text_encoders import Transformer
from rung.evaluation.agreement import model_against_raters

pytestmark = pytest.mark.filterwarnings("ignore:.*counts from 0")  # The last rater does not.

LONG = {"item": "id", "rater": "who", "quiet": True}


def against_raters(items, raters, levels, grades):
    ratings = replace(Observations.of(levels, 3, groups=items), items=items, raters=raters)
    ratings = replace(ratings, rater_names=tuple(map(str, range(max(raters) + 1))))
    return model_against_raters(Scored.of_grades(ratings, grades))


def wide(rows=200, seed=0):
    """Three raters, of whom the last grades a level higher, and the second misses some items."""
    frame, rng = table(rows, seed), np.random.default_rng(seed)
    level = frame.pop("grade").map(WORDS.index)
    frame = frame.assign(a=level, b=level, c=level + 1)
    return frame.assign(b=frame["b"].mask(rng.random(rows) < 0.2))


def long(frame):
    kept = [name for name in frame if name not in ("a", "b", "c")]
    rows = frame.melt(kept, var_name="who", value_name="grade", ignore_index=False)
    return rows.dropna(subset="grade").sort_index(kind="stable")


@pytest.mark.parametrize(
    "learner", ["linear", "ridge", "boosting", "forest", "perceptron", "network"]
)
def test_every_learner_keeps_the_raters_disagreement(learner):
    network = {"encoder": "mlp", "hidden": [16], "epochs": 25, "batch_size": 16, "folds": 1}
    own = network if learner == "network" else {}
    model = rung.fit(long(wide()), "grade", learner=learner, **LONG, **own)
    lowest = model.predict_proba({"size": -1.2, "age": 45, "colour": "blue"})[0]
    assert lowest[1] > 0.1  # The median vote is always 0 there.
    assert lowest[:2].sum() > 0.9
    assert set(model.results["data"]["columns"]) == {"size", "age", "colour"}


def test_both_layouts_give_the_same_model_and_scores(tmp_path):
    by_rows = rung.fit(long(wide()), "grade", learner="ridge", **LONG)
    by_columns = rung.fit(wide(), raters="a,b,c", learner="ridge", quiet=True)
    by_columns.save(tmp_path / "model")
    new = wide(80, 1)
    np.testing.assert_allclose(by_rows.predict_proba(new), by_columns.predict_proba(new))
    first, second = by_rows.evaluate(long(new)), rung.load(tmp_path / "model").evaluate(new)
    assert first["rows"] == second["rows"] == len(long(new))
    assert first["raters"] == second["raters"]
    assert by_columns.calibrated(new).results["rows"] == len(long(new))


def test_an_item_stays_on_one_side_and_is_no_duplicate(tmp_path):
    model = rung.fit(long(wide()), "grade", learner="linear", out=tmp_path, **LONG)
    assert (pd.read_csv(tmp_path / "predictions.csv").groupby("id")["split"].nunique() == 1).all()
    assert model.results["data"]["duplicates"]["sets"] == 0
    assert model.results["evaluation"]["raters"]["finding"] == "better"
    assert "agrees with a rater better by MAE" in (tmp_path / "report.html").read_text()


def test_raters_who_agree_are_no_suspects(tmp_path):
    frame = wide().sort_values("size", ignore_index=True)
    frame.loc[0, ["a", "b", "c"]] = 3
    frame.loc[1, ["a", "b", "c"]] = 0, 3, 0
    rung.fit(long(frame), "grade", learner="linear", out=tmp_path, **LONG)
    top = pd.read_csv(tmp_path / "suspects.csv", dtype={"id": str})[:10]
    assert top.loc[0, ["id", "rater"]].tolist() == [frame["id"][1], "b"]
    assert frame["id"][0] not in set(top["id"])


def test_the_model_and_the_raters_are_scored_on_the_same_pairs():
    rng = np.random.default_rng(0)
    items, raters, levels, grades = rng.integers([[40], [4], [3], [3]], size=(4, 130))
    errors = []
    for item in np.unique(items):
        rows = np.flatnonzero(items == item)
        pairs = [(i, j) for i, j in permutations(rows, 2) if raters[i] != raters[j]]
        if pairs:
            i, j = np.transpose(pairs)
            errors.append([np.abs(each[i] - levels[j]).mean() for each in (grades, levels)])
    found = against_raters(items, raters, levels, grades)
    assert found["items"] == len(errors)
    assert [found["mae"]["model"], found["mae"]["raters"]] == pytest.approx(np.mean(errors, 0))
    assert found["finding"] == "unclear"


def test_a_model_that_misses_the_rare_level_is_not_simply_better():
    rng = np.random.default_rng(0)
    items, raters = np.repeat(range(2000), 2), np.tile([0, 1], 2000)
    truth = 2 * (items < 60)
    levels = np.maximum(truth, rng.random(4000) < 0.2)
    found = against_raters(items, raters, levels, np.zeros_like(levels))
    assert found["amae"]["model"] == pytest.approx(1)
    assert [found[each]["finding"] for each in ("mae", "amae")] == ["better", "worse"]
    assert found["finding"] == "mixed"


@expects("Separation", "alone gives the label")
def test_a_forgotten_rater_is_named():
    with pytest.warns(rung.RungWarning, match="learns from 'c', whose values are all labels"):
        rung.fit(wide().eval("c = a"), raters="a,b", learner="linear")


def rows_through(monkeypatch, kind, name):
    """The number of rows in each call of an encoder."""
    calls, original = [], getattr(kind, name)

    def counting(self, *inputs):
        calls.append(len(inputs[0]))
        return original(self, *inputs)

    monkeypatch.setattr(kind, name, counting)
    monkeypatch.setenv("RUNG_CACHE_GB", "0")
    return calls


@expects("is undefined")
def test_a_network_reads_a_text_once_in_an_epoch(bert, monkeypatch):
    calls = rows_through(monkeypatch, Transformer, "forward")
    texts = reviews(60).rename(columns={"stars": "a"})
    texts = texts.assign(b=texts["a"], c=texts["a"])
    settings = {"encoder": bert, "tune": "full", "epochs": 2, "folds": 1, "test_share": 0}
    rung.fit(texts, raters="a,b,c", quiet=True, **settings)
    assert 2 * 60 <= sum(calls) < 2 * 60 + 20


@expects("cache is full")
def test_an_image_is_encoded_once(photos, vit, monkeypatch, tmp_path):
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    calls = rows_through(monkeypatch, ImageEncoder, "with_patches")
    files = sorted(photos.rglob("*.png"))
    rows = pd.DataFrame({"file": map(str, files), "grade": [each.parent.name for each in files]})
    settings = {"item": "file", "encoder": vit, "learner": "ridge,patches", "quiet": True}
    model = rung.fit(pd.concat([rows] * 3).sort_index(), "grade", **settings)
    assert sum(calls) == len(files)
    assert model.results["valid"]["mae"] < 0.5


def test_inputs_that_differ_within_an_item_are_named():
    rows = long(wide(60))
    rows["size"] += np.arange(len(rows)) / 1000
    warnings = rung.inspect(rows, target="grade", item="id", rater="who")["warnings"]
    assert any("inputs differ between the rows of 60 items" in each for each in warnings)
