"""A learner from a separately installed package, and the options of the default blend."""

import sys

import pytest
from support import ROOT, assert_exports, python, table

import rung
from rung.learners.registry import LEARNERS

NEW = table(20, seed=1)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The manual's own learner, laid out as pip would install it."""
    code = (ROOT / "docs/learners.md").read_text().split("```python")[1].split("```")[0]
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
    assert small.results["learners"]["boosting"]["options"]["leaves"] == 2
    assert small.results["history"] != usual.results["history"]
