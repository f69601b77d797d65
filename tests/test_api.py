"""What `help`, an editor and a type checker make of the public names."""

import doctest
import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from support import expects, fundus, reviews, save, table

import rung
from rung import _settings
from rung._core import results
from rung._settings import keywords
from rung.compat import coral, torchmetrics, transformers
from rung.data.audit import Audit
from rung.learners.registry import LEARNERS
from rung.model.calibrating import CalibrationRecord
from rung.runs.record import RunRecord, TargetsRecord
from rung.study.record import StudyRecord

MODULES = (
    *(rung, rung.learners, rung.methods, rung.methods.functional, rung.metrics, rung.report),
    *(rung.report.figures, coral, torchmetrics, transformers),
)
WITH_PUBLIC_METHODS = (
    *(rung.Model, rung.OrdinalClassifier, rung.CornClassifier, rung.LinearClassifier),
    *(rung.methods.Method, transformers.OrdinalObjective),
)
# Rung makes these itself, so their docstrings list what a user reads from them or sets.
WITHOUT_ARGUMENTS = (rung.Model, rung.learners.Task, rung.learners.Fitted, rung.learners.Learner)


def public_callables():
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in MODULES
        for name in module.__all__
    }
    for kind in WITH_PUBLIC_METHODS:
        for name, member in inspect.getmembers(kind, inspect.isfunction):
            if name[0] != "_" and member.__module__.startswith("rung."):
                found[member.__qualname__] = member
    errors = rung.RungError, rung.RungWarning
    return {name: each for name, each in found.items() if callable(each) and each not in errors}


PUBLIC = public_callables()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_the_parameters_the_result_and_an_example(name):
    thing = PUBLIC[name]
    text, signature = inspect.getdoc(thing), inspect.signature(thing)
    assert ">>> " in text
    if thing not in WITHOUT_ARGUMENTS:
        assert [each for each in signature.parameters if f"{each}:" not in text] in ([], ["self"])
    if inspect.isfunction(thing) and signature.return_annotation is not None:
        assert "Returns:" in text


@expects("is undefined")
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rung.methods._method._registry", dict(rung.methods._method._registry))
    monkeypatch.setattr("rung.learners.registry.LEARNERS", dict(LEARNERS))
    monkeypatch.setattr("rung.study.workers.cores", lambda: 1)
    survey = table(70).rename(columns={"grade": "rating"})
    survey.to_csv("survey.csv", index=False)
    table(5, seed=1).drop(columns="grade").to_csv("new.csv", index=False)
    table(30, seed=2).rename(columns={"grade": "rating"}).to_csv("next-year.csv", index=False)
    save(fundus(), tmp_path / "new-photos/a.jpg")
    head = rung.methods.create("corn", 8, 5)
    outputs = head(torch.randn(3, 8))
    names = {
        **{"rung": rung, "np": np, "pd": pd, "torch": torch, "functional": rung.methods.functional},
        **{"coral": coral, "torchmetrics": torchmetrics},
        "OrdinalObjective": transformers.OrdinalObjective,
        "model": rung.fit("survey.csv", "rating", learner="linear", out="run", quiet=True),
        **{"X": survey[["size", "age"]], "y": survey["rating"], "target": torch.tensor([0, 4, 2])},
        **{"head": head, "outputs": outputs, "probs": head.probs(outputs)},
    }
    runner = doctest.DocTestRunner()
    for name, thing in PUBLIC.items():
        runner.run(doctest.DocTestParser().get_doctest(inspect.getdoc(thing), names, name, "", 0))
    assert runner.tries > len(PUBLIC)
    assert runner.failures == 0


@pytest.mark.parametrize(
    ("typed", "kinds"),
    [
        ("Fit", ["Data", "Fit", "Target"]),
        ("Compare", ["Data", "Train", "Study"]),
        ("Inspect", ["Data"]),
        ("Panel", ["Panel"]),
        *(
            (name, [name])
            for name in ("Score", "Read", "Predict", "Evaluate", "Drift", "Calibrate")
        ),
    ],
)
def test_the_typed_keywords_are_the_settings(typed, kinds):
    fields = {name for kind in kinds for name in getattr(_settings, f"{kind}Settings").by_name()}
    by_position = {"target"} if typed in ("Fit", "Compare", "Panel") else set()
    keys = getattr(keywords, f"{typed}Keywords").__optional_keys__
    assert keys - {"no_header"} == fields - by_position


def test_help_has_each_settings_description():
    text = " ".join(rung.fit.__doc__.split())
    assert "`epochs`: The most epochs to train." in text
    assert all(f"`{name}`: " in text for name in _settings.FitSettings.model_fields)


@expects(
    "Intervals rest on too few",
    "Separation",
    "alone gives the label",
    "is undefined",
    "looks like the data that the model was trained on",
)
def test_the_typed_results_are_the_records():
    def keys(*records):
        return {name for each in records for name in each.model_fields}

    assert results.Inspection.__annotations__.keys() == keys(Audit)
    assert results.StudyResults.__annotations__.keys() == keys(StudyRecord)
    assert results.ModelResults.__annotations__.keys() == keys(
        RunRecord, CalibrationRecord, TargetsRecord
    )
    model = rung.fit(table(), "grade", learner="linear", refer="high", coverage=0.8, quiet=True)
    judged = {"by": "colour", "per": "id", "against": model}
    scored = model.with_rule(hand_over=0.1).evaluate(table(seed=1), **judged)
    scored |= rung.score(pd.DataFrame({"a": [1, 2, 3], "b": [1, 2.2, 3]}), "a", "b")
    scored |= model.evaluate(table(seed=1), weights="age")
    scored |= model.evaluate(table(seed=1), item="colour")
    both = rung.fit(
        table().assign(old=lambda rows: rows["age"] > 50),
        targets="grade,old",
        learner="linear",
        quiet=True,
    )
    scored |= both.evaluate(table().assign(old=True))
    assert results.Drift.__annotations__.keys() == both.drift(table()).keys()
    assert results.Evaluation.__annotations__.keys() == scored.keys()


def test_a_type_checker_finds_wrong_keywords(tmp_path, pytestconfig):
    lines = [
        "import rung",
        'model = rung.fit("a.csv", "y", epochs=3, order=[1, 2], learner="ridge", hidden=(8,))',
        'error: float = model.evaluate("b.csv", group="id")["metrics"]["mae"]',
        'rung.fit("a.csv", "y", epocs=3)',
        'rung.fit("a.csv", "y", epochs="many")',
        'model.evaluate("b.csv")["metrix"]',
    ]
    (tmp_path / "program.py").write_text("\n".join(lines))
    # From the project's root, where the run on the source has left its cache.
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "program.py"]
    found = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    faulty = {line.split(":")[1] for line in found.stdout.splitlines() if ": error:" in line}
    assert faulty == {"4", "5", "6"}, found.stdout


def test_fit_takes_inputs_and_labels_apart():
    frame = table().set_axis(range(500, 740))
    X, y = frame[["size", "age"]], frame["grade"]
    whole = rung.fit(X.assign(grade=y), "grade", learner="linear", quiet=True).predict_proba(X)
    for inputs, labels in ((X, y), (X, y.reset_index(drop=True)), (X.to_numpy(), list(y))):
        model = rung.fit(inputs, labels, learner="linear", quiet=True)
        np.testing.assert_allclose(model.predict_proba(inputs), whole)
    texts = reviews()
    model = rung.fit(list(texts["review"]), texts[["stars"]], encoder="tfidf", quiet=True)
    assert model.predict(["the film was superb"]).tolist() == [3]


@expects("is undefined", "of duplicate")
def test_labels_that_come_apart_keep_their_declared_order():
    frame = table()
    y = pd.Categorical(frame["colour"], ["red", "blue", "green"], ordered=True)
    assert rung.fit(frame[["size"]], y, learner="linear", quiet=True).levels == list(y.categories)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [("a.csv", "name of its column"), (table(9), "9 rows and 240"), (table(), "Drop or rename")],
)
def test_inputs_that_do_not_go_with_the_labels_are_refused(inputs, message):
    with pytest.raises(rung.RungError, match=message):
        rung.fit(inputs, table()["grade"])


def test_help_leads_with_examples_and_the_main_flags(cli):
    text = cli("fit", "--help").out
    places = [text.index(each) for each in ("rung fit survey.csv", "--target STR", "--epochs")]
    assert places == sorted(places)
    assert text.index("--effort") < text.index("--resume") < text.index("--sep")
