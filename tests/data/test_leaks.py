"""Columns that give the label away, and advice that must apply."""

import numpy as np
import pandas as pd
import pytest
from support import case, expects, real, reviews, table

import rung


def leak_warnings(data, **settings):
    found = rung.inspect(data, **{"target": "y", **settings})["warnings"]
    return [each for each in found if "the label in" in each]


def items(rows=300, count=12):
    """Answers from 0 to 3 that share one cause, as a questionnaire's do."""
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(rows, 1)) + generator.normal(size=(rows, count))
    return pd.DataFrame(np.digitize(scores, [-1, 0, 1])).add_prefix("q")


def test_a_sum_of_two_columns_is_named():
    (warning,) = leak_warnings(case("sum-leak/data.csv"))
    assert warning.startswith("The columns 'first', 'second' together give the label in 100%")
    assert warning.endswith("--drop first --drop second.")


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        (lambda q: q["q0"] - q["q1"], 2),
        (lambda q: q["q0"] + 2 * q["q1"] + q["q2"], 3),
        (lambda q: q[["q0", "q1"]].max(axis=1), 2),
        (lambda q: q[["q0", "q1", "q2"]].min(axis=1), 3),
        (lambda q: (q[["q0", "q1", "q2"]].mean(axis=1)).round(), 3),
        (lambda q: np.digitize(q.iloc[:, :9].sum(axis=1), [5, 10, 15, 20]), 9),
    ],
    ids=["difference", "weighted", "highest", "lowest", "rounded mean", "banded total"],
)
def test_other_formulas_are_named(formula, count):
    frame = items()
    (warning,) = leak_warnings(frame.assign(y=formula(frame)))
    assert warning.endswith(" ".join(f"--drop q{each}" for each in range(count)) + ".")


def test_a_label_with_noise_of_its_own_is_no_leak():
    frame = items()
    assert not leak_warnings(frame.assign(y=frame.pop("q11") + frame["q0"]).drop(columns="q5"))


def test_the_proposed_use_line_leaves_out_what_gives_the_label_away():
    frame = reviews(300).join(items()[["q0", "q1", "q2"]]).drop(columns="stars")
    found = rung.inspect(frame.assign(y=frame["q0"] + frame["q1"]), target="y", text="review")
    assert found["warnings"][0].endswith("pass --use review,q2")
    found = rung.inspect(frame.assign(y=frame["q0"] + frame["q1"]), target="y")
    assert [each for each in found["notes"] if "--use" in each][-1].endswith("--use q2,review")


@pytest.mark.parametrize(
    ("path", "target"),
    [("tables/wine/winequality-red.csv", "quality"), ("tables/student/student-mat.csv", "G3")],
)
def test_real_tables_raise_no_false_alarm(path, target):
    assert not leak_warnings(real(path), target=target)


@expects("highly imbalanced")
def test_no_advice_to_do_what_was_done():
    frame = table(600).query("grade != 'high' or index < 40")

    def imbalance(**settings):
        model = rung.fit(frame, "grade", learner="linear", **settings)
        return next(each for each in model.results["warnings"] if "imbalanced" in each)

    assert "--optimize amae" in imbalance()
    assert "--optimize" not in imbalance(optimize="amae")


@expects("If each is one case", "Separation", "of duplicate")
def test_no_warning_speaks_of_a_test_that_there_is_not():
    frame = (
        table().assign(town=lambda f: "t" + (f["size"].rank() // 4).astype(str)).drop(columns="id")
    )
    model = rung.fit(pd.concat([frame, frame]), "grade", learner="linear", test_share=0)
    flattering = [each for each in model.results["warnings"] if "flatter" in each]
    assert flattering
    assert not any("test" in each for each in flattering)


@expects("Nearly collinear")
def test_no_advice_to_drop_a_term_that_is_no_column():
    frame = table().assign(a=np.arange(240) % 7, b=lambda f: f["a"] + f.index % 2 / 1000)
    vectors = np.random.default_rng(0).normal(size=(240, 8))
    vectors[:, 1] = vectors[:, 0] + vectors[:, 1] / 300
    model = rung.fit(frame.assign(user=vectors.tolist()), "grade", learner="linear")
    (warning,) = (each for each in model.results["warnings"] if "Nearly" in each)
    assert warning.startswith("Nearly collinear: 'a', 'b'. ")
