import shlex

import numpy as np
import pandas as pd
import pytest

import rung


def labelled(labels, repeats=3):
    return pd.DataFrame(
        {"x": np.linspace(0.5, 9, repeats * len(labels)), "y": list(labels) * repeats}
    )


def inspect(labels, **settings):
    return rung.inspect(labelled(labels), target="y", **settings)


@pytest.mark.parametrize(
    "levels",
    [
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
        ["very dissatisfied", "somewhat dissatisfied", "neutral", "very satisfied"],
        ["Not at all important", "Slightly important", "Very important", "Extremely important"],
        ["Low risk", "Medium risk", "High risk"],
        ["None", "Mild", "Moderate", "Severe"],
        ["No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR"],
        ["CCC", "B", "BB", "BBB", "A", "AA", "AAA"],
        ["1 star", "2 stars", "3 stars"],
        ["Stage I", "Stage II", "Stage III", "Stage IV"],
        ["under 18", "18-29", "30-44", "> 60"],
        [-2, -1, 0, 1],
        [10, 20, 30],
        [0.5, 1.0, 1.5],
    ],
    ids=lambda levels: str(levels[0]),
)
def test_known_orders_are_recognised(levels):
    assert (
        inspect(np.random.default_rng(0).permutation(np.array(levels, object)))["levels"] == levels
    )


def test_only_certain_gaps_are_filled():
    assert inspect([1, 2, 4, 5])["counts"] == [3, 3, 0, 3, 3]
    assert inspect(["high", "low"])["levels"] == ["low", "high"]


def test_spellings_of_a_level_are_one_level():
    assert inspect(["2", "2.0", " 2", "1"])["counts"] == [3, 9]
    assert inspect(["Mild", "mild ", "Severe"])["counts"] == [6, 3]


def test_an_unknown_order_is_refused_with_a_line_that_works():
    labels = ["pear", "apple, green", "fig"]
    with pytest.raises(rung.RungError, match="order of the labels is not known") as refusal:
        inspect(labels)
    flag, order = shlex.split(str(refusal.value).splitlines()[-1])
    assert flag == "--order"
    assert sorted(inspect(labels, order=order)["levels"]) == sorted(labels)


def test_an_ordered_categorical_gives_the_order():
    frame = labelled(["b", "c", "a"]).astype(
        {"y": pd.CategoricalDtype(["c", "a", "b"], ordered=True)}
    )
    assert rung.inspect(frame, target="y")["levels"] == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ([1, 2, 3, 99], {}, "row 4.*--ignore-label 99"),
        (np.random.default_rng(0).normal(size=60), {}, "continuous"),
        ([1, 2, 3, "ungradable"], {}, "--ignore-label ungradable"),
        (["a", "b", "c"], {"order": "a,b"}, "row 3.*'c' is not on the scale"),
        (
            ["high", "low", "unsure", "medium"],
            {},
            "(?s)--ignore-label unsure.*low,medium,high,unsure",
        ),
        ([1, 2], {"order": range(600)}, "2 to 512 levels"),
    ],
)
def test_doubtful_labels_are_pointed_out(labels, settings, message):
    with pytest.raises(rung.RungError, match=message):
        inspect(labels, **settings)


def test_missing_and_ignored_labels_are_counted():
    found = inspect(["low", "high", None, "don't know"], ignore_label="Don't know")
    assert (found["counts"], found["skipped"]) == ([3, 3], 6)


def test_numbers_with_different_units_are_no_order():
    with pytest.raises(rung.RungError, match="order of the labels is not known"):
        inspect(["30-day", "6-month", "1-year"])
