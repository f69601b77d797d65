"""A learner from a separately installed package, and the options of the default blend."""

import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from support import ROOT, assert_exports, expects, python, table

import rung
from rung.learners import ArrayPredictor, Fitted, Learner, Range
from rung.learners.registry import LEARNERS

NEW = table(20, seed=1)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The manual's own learner, laid out as pip would install it."""
    code = (ROOT / "docs/extending.md").read_text().split("```python")[1].split("```")[0]
    site = tmp_path / "site"
    facts = site / "clouds-1.dist-info"
    facts.mkdir(parents=True)
    (site / "clouds.py").write_text(code.replace('@register("nearest-mean")', ""))
    (facts / "METADATA").write_text("Metadata-Version: 2.1\nName: clouds\nVersion: 1\n")
    (facts / "entry_points.txt").write_text(
        "[rung.learners]\nclouds = clouds:NearestMean\nbroken = absent:Learner\n"
    )
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    yield site
    LEARNERS.pop("clouds", None)
    sys.modules.pop("clouds", None)


def test_it_is_compared_by_two_workers_loaded_afresh_and_exported(package, tmp_path, no_report):
    assert "clouds" in rung.learners.names()
    assert "clouds" not in sys.modules
    methods = ["clouds", "clouds:shrinkage=1000"]
    study = rung.compare(
        table(), "grade", methods=methods, seeds=1, workers=2, out=tmp_path / "s", quiet=True
    )
    assert not study["failed"]
    assert study["runs"][0]["valid"] != study["runs"][1]["valid"]
    model = rung.load(tmp_path / "s")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    code = "import rung; print(*rung.load('s').predict('new.csv'))"
    assert python(code, cwd=tmp_path).split() == model.predict(NEW).tolist()
    assert_exports(model, NEW, tmp_path)


def test_without_its_package_the_model_says_what_to_install(package, tmp_path):
    rung.fit(table(), "grade", learner="clouds", quiet=True).save(tmp_path / "model")
    del LEARNERS["clouds"]
    (package / "clouds-1.dist-info/entry_points.txt").unlink()
    with pytest.raises(rung.RungError, match=r"learner 'clouds'.*Install the package"):
        rung.load(tmp_path / "model")


def test_a_broken_package_is_named(package):
    with pytest.raises(rung.RungError, match="cannot be imported from absent:Learner"):
        rung.fit(table(), "grade", learner="broken", quiet=True)


def test_an_option_reaches_the_default_blend():
    usual, small = (
        rung.fit(table(90), "grade", option=each, quiet=True) for each in (None, "leaves=2")
    )
    assert list(small.results["learners"]) == list(usual.results["learners"])
    assert small.results["learners"]["corn-trees"]["options"]["leaves"] == 2
    assert small.results["history"] != usual.results["history"]


@dataclass(frozen=True)
class Constant(ArrayPredictor):
    shares: object

    def probabilities(self, matrix):
        return np.tile(self.shares, (len(matrix), 1))


def own_learner(monkeypatch, shares=(0.2, 0.3, 0.5), held_out=None, loaded_as=Constant):
    class Own(Learner):
        predictor = loaded_as
        search_space: ClassVar = {"steps": Range(1, 50)}
        steps: int = 10

        def fit(self, task):
            rows = np.tile(held_out or (0.2, 0.3, 0.5), (len(task.validation_rows), 1))
            return Fitted(Constant(np.array(shares)), rows)

    monkeypatch.setitem(LEARNERS, "own", Own)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"held_out": (0.5, 0.5)}, "a column for each of"),
        ({"held_out": (-1, -2, -3)}, "must hold probabilities"),
        ({"shares": object()}, "'shares' is no array"),
        ({"loaded_as": ArrayPredictor}, "would not load again"),
    ],
)
def test_a_learners_slip_is_named_at_once(slip, message, monkeypatch):
    own_learner(monkeypatch, **slip)
    with pytest.raises(rung.RungError, match=f"Own is at fault.*{message}"):
        rung.fit(table(), "grade", learner="own", quiet=True)


@expects("is undefined")
def test_numpys_functions_are_named_at_export(monkeypatch, tmp_path):
    own_learner(monkeypatch)
    with pytest.raises(rung.RungError, match="__array_namespace__"):
        rung.fit(table(), "grade", learner="own", quiet=True).export(tmp_path / "m.onnx")


def test_an_integer_option_is_tuned_in_whole_numbers(monkeypatch):
    own_learner(monkeypatch)
    X, y = table().drop(columns="grade"), table()["grade"]
    study = rung.compare(X, y, methods="own", seeds=1, trials=3, workers=1, quiet=True)
    steps = [
        each["values"]["steps"] for each in study["sets"]["DataFrame"]["tuning"]["own"]["trials"]
    ]
    assert steps[0] == 10
    assert [type(each) for each in set(steps)] == [int] * 3
