import shlex

import numpy as np
import pandas as pd
import pytest
from support import expects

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
        ["Very bad", "Bad", "Neither good nor bad (neutral)", "Good", "Very good"],
        ["Very untidy", "Untidy", "Neither tidy nor untidy", "Tidy", "Very tidy"],
        ["Low (up to 3 a week)", "Medium (4 to 9)", "High (10 or more)"],
        ["1 - Agree", "2 - Don't know", "3 - Disagree"],
        ["$500-$999", "$1k-$5k", "5-10k"],
        ["Slightly informed", "Moderately informed", "Very informed"],
        ["Very unsafe", "A bit unsafe", "Fairly safe", "Very safe"],
        ["500 €", "1.000 €", "2.500 €"],
        ["0.125 mg", "0.250 mg", "1 mg"],
        ["trivial", "minor", "normal", "major", "blocker"],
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


def test_a_refusal_suggests_the_likeliest_order_and_keeps_real_levels():
    with pytest.raises(rung.RungError, match=r"--order low,medium,high,stellar$") as refusal:
        inspect(["high", "stellar", "low", "medium"])
    assert "--ignore-label" not in str(refusal.value)


def test_a_number_that_may_be_a_code_gets_a_warning_and_a_real_gap_none():
    assert "--ignore-label 9" in inspect([*range(8), 9])["warnings"][0]
    assert "--ignore-label" not in " ".join(inspect([0, *range(4, 21)])["warnings"])


def test_a_given_order_keeps_spellings_apart():
    assert inspect(["aa", "Aa", "AA", "AA"], order="aa,Aa,AA")["counts"] == [3, 3, 6]


@pytest.mark.parametrize(
    ("labels", "relabel", "counts"),
    [
        ([0, 1, 2, 3], "3=2", {0: 3, 1: 3, 2: 6}),
        ([0, 1, 2, 3], "1=0", {0: 6, 2: 3, 3: 3}),
        (["mild", "none", "severe"], ["mild=ill", "Severe=ill"], {"none": 3, "ill": 6}),
        ([3, 1, 2], {1: "pear", 2: "fig", 3: "kiwi"}, {"pear": 3, "fig": 3, "kiwi": 3}),
    ],
)
def test_relabelling_merges_and_renames_levels(labels, relabel, counts):
    found = inspect(labels, relabel=relabel)
    assert list(zip(found["levels"], found["counts"], strict=True)) == list(counts.items())


@expects("looks like the data that the model was trained on")
def test_a_model_of_words_is_evaluated_on_numbers_and_remembers_its_merges(cli, tmp_path):
    words = ["No_DR", "Mild", "Moderate", "Severe"]
    model = rung.fit(labelled(words, 9), "y", learner="linear", relabel="Severe=Moderate")
    model.save(tmp_path / "model")
    labelled(range(4), 9).to_csv(tmp_path / "numbers.csv", index=False)
    flags = [f"--relabel={number}={word}" for number, word in enumerate(words)]
    scored = cli("evaluate", tmp_path / "model", tmp_path / "numbers.csv", *flags, "--json").json
    assert np.sum(scored["confusion"], axis=1).tolist() == [9, 9, 18]
    assert scored["confusion"] == model.evaluate(labelled(words, 9))["confusion"]


def test_a_relabelling_that_matches_nothing_gets_a_warning():
    assert "label 7, which --relabel names" in inspect([0, 1, 2], relabel="7=2")["warnings"][0]


@pytest.mark.parametrize(
    "levels",
    [
        ["None", "1-2", "3-5", "6+"],
        ["0", "1+", "2+", "3+"],
        ["-2 Hate it", "-1 Dislike", "0 Meh", "+1 Like", "+2 Love it"],
        ["score_-2", "score_-1", "score_0"],
        ["A1", "A2", "A3", "B1", "B3"],
        ["Strongly disagree", "Disagree", "Not sure", "Agree", "Strongly agree"],
    ],
    ids=lambda levels: levels[0],
)
def test_the_suggested_order_is_the_likely_one(levels):
    with pytest.raises(rung.RungError) as refusal:
        inspect(levels[1::2] + levels[::2])
    assert shlex.split(str(refusal.value).splitlines()[-1])[1].split(",") == levels


@pytest.mark.parametrize(
    "labels",
    [
        ["1 - Low", "2 - Medium", "3 - High", "4 - Don't know / No opinion"],
        ["1 - Low", "2 - Medium", "3 - High", "4 - N/A (did not use)"],
        ["Stage I", "Stage II", "Stage III", "Stage X"],
        [2, 3, 4, 5, 9],
        [0, 1, 2, 3, -9],
    ],
    ids=lambda labels: str(labels[-1]),
)
def test_a_likely_code_is_refused(labels):
    with pytest.raises(rung.RungError, match=r"row \d.*may stand for a missing value"):
        inspect(labels)


@pytest.mark.parametrize("labels", [[0, 25, 50, 75, 100, -9], [*range(11), -1], [1, 2, 4, 5, 9]])
def test_a_possible_code_gets_a_warning(labels):
    assert f"--ignore-label {labels[-1]}" in inspect(labels)["warnings"][0]


@pytest.mark.parametrize(
    "labels",
    [
        [*range(1, 10)],
        [*range(-4, 26)],
        [-2, -1, 1, 2],
        [-1, 0, 1, 2, 3],
        [1, 2, 4, 8],
        [*range(0, 91, 10)],
    ],
)
def test_an_ordinary_scale_has_no_codes(labels):
    assert "missing value" not in " ".join(inspect(labels)["warnings"])
