"""Estimators and models as each release pickled them with joblib. These are never made again."""

import importlib
import json
import pickle
import pickletools
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import expects, python, quick_fit, table

import rung
from rung.storage import old_pickles

HERE = Path(__file__).parent
PICKLES = HERE / "pickles"
FILES = sorted(PICKLES.glob("*/*.joblib"))
DATA = {"model-text": HERE / "format-1/texts.csv", "model-mixed": HERE / "format-2/rows.csv"}
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def expected_of(file):
    return json.loads(file.with_name("expected.json").read_text())[file.stem]


def opened(file):
    if file.stem == "estimator-linear" and pd.__version__ < "3":
        pytest.skip("pandas does not open the tables of its later releases")
    return joblib.load(file)


def rows_for(file):
    rows = pd.read_csv(PICKLES / "rows.csv")
    return rows[["size"]] if file.stem == "estimator-corn" else DATA.get(file.stem, rows)


def names_in(content):
    texts = [each for _, each, _ in pickletools.genops(content) if isinstance(each, str)]
    return {text for text in texts if text.startswith("rung.")}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
@expects("should get a person's review", "values that training did not see")
def test_a_pickle_predicts_what_it_did_and_can_be_pickled_again(file):
    first, expected = opened(file), expected_of(file)
    again = pickle.dumps(first)
    others = {name for name in names_in(again) if not name.startswith("rung.estimators.")}
    assert others <= {"rung.model.model"}
    for each in (first, pickle.loads(again)):
        assert each.predict(rows_for(file)).tolist() == expected["labels"]
        probs = each.predict_proba(rows_for(file))
        np.testing.assert_allclose(probs, expected["probabilities"], atol=1e-5)


def test_an_old_pickle_opens_before_rung_is_imported():
    file = PICKLES / "1.0/model-text.joblib"
    code = f"import joblib; print(*joblib.load({str(file)!r}).predict({str(rows_for(file))!r}))"
    assert python(code).split() == list(map(str, expected_of(file)["labels"]))


def test_every_module_that_a_pickle_may_name_can_be_imported():
    for path in (*old_pickles.LIVING, *old_pickles.MOVED, *old_pickles.GONE):
        module = importlib.import_module(f"rung.{path}")
        assert hasattr(module, "__file__") == (path in old_pickles.LIVING)


def test_an_estimator_of_1_0_can_be_fitted_again():
    old = joblib.load(PICKLES / "1.0/estimator-mlp.joblib")
    assert old.get_params() == clone(old).get_params()
    assert old.get_params()["method"] == "exp-mse"
    assert old.fit(table()[["size"]], table()["grade"]).n_features_in_ == 1


def test_a_linear_estimator_keeps_its_tests_and_no_rows():
    file = PICKLES / "1.1/estimator-linear.joblib"
    again = pickle.loads(pickle.dumps(opened(file)))
    expected = expected_of(file)["summary"]
    for name in ("tests", "coefficients", "proportional_odds"):
        now, before = (pd.DataFrame(each[name]) for each in (again.summary(), expected))
        pd.testing.assert_frame_equal(now[list(before)], before)
    rows = table(3000)
    fitted = rung.LinearClassifier().fit(rows[["size", "age"]], rows["grade"])
    assert len(pickle.dumps(fitted)) < 15_000


def test_a_pickled_model_keeps_its_review_its_referral_and_its_report(tmp_path):
    model = pickle.loads(pickle.dumps(joblib.load(PICKLES / "1.1/model-table.joblib")))
    far = model.with_rule(sensitivity=0.5).predict_table({"size": 99, "age": 5, "colour": "red"})
    assert "far outside" in far["review"][0]
    assert far["refer"][0]
    assert "worst mistakes" in model.report(tmp_path / "report.html").read_text()


def test_a_pickle_brings_a_users_own_method_along(monkeypatch):
    registry = dict(rung.methods._method._registry)
    monkeypatch.setattr("rung.methods._method._registry", registry)

    @rung.methods.register("own")
    class Own(type(rung.methods.create("ce", 1, 3))):
        pass

    model = quick_fit(method="own")
    content = cloudpickle.dumps(model)
    del registry["own"]
    expected = model.predict_proba(table())
    np.testing.assert_array_equal(pickle.loads(content).predict_proba(table()), expected)


def test_a_model_on_a_frozen_encoder_can_be_pickled(image_run, photos):
    model = rung.load(image_run)
    expected = model.predict_proba(photos)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(photos), expected)
