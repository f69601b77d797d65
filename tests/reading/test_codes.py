"""Codes that stand for words or for missing values, and layouts that R and others write."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support import WORDS, case, expects, table

import rung

FRAME = table(90).drop(columns="id")


def labelled_file(path, words):
    codes = FRAME.assign(grade=FRAME["grade"].map(WORDS.index) + 1)
    pyreadstat.write_sav(codes, path, variable_value_labels={"grade": dict(enumerate(words, 1))})
    codes.to_csv(path.with_suffix(".csv"), index=False)
    return path


def test_alphabetical_codes_give_way_to_a_known_scale(tmp_path):
    found = rung.inspect(labelled_file(tmp_path / "a.sav", sorted(WORDS)), target="grade")
    assert found["levels"] == WORDS


@pytest.mark.parametrize("words", [["Bachelor", "Doctor", "Master"], ["Pupil", "Master", "Doctor"]])
def test_other_codes_get_a_warning_if_they_are_alphabetical(words, tmp_path):
    found = rung.inspect(labelled_file(tmp_path / "a.sav", words), target="grade")
    assert found["levels"] == words
    assert ("follow the alphabet" in str(found["warnings"])) == (words == sorted(words))


@expects("looks like the data that the model was trained on")
def test_bare_codes_are_read_as_in_training_with_a_note(tmp_path, capsys):
    file = labelled_file(tmp_path / "a.sav", WORDS)
    found = rung.inspect(file, target="grade", test=tmp_path / "a.csv")
    assert found["splits"]["test"] == found["splits"]["train"]
    rung.fit(file, "grade", learner="linear", quiet=True).evaluate(tmp_path / "a.csv")
    for said in (str(found["notes"]), capsys.readouterr().err):
        assert "read as in training: 1 = low, 2 = medium, 3 = high" in said


def test_rs_kinds_of_missing_values_are_missing():
    found = rung.inspect(case("r/kinds-of-na.rds"), target="y")
    assert (found["levels"], found["counts"], found["skipped"]) == (WORDS, [4, 4, 4], 12)
    assert found["columns"] == {"x": "category"}


def test_unused_non_answers_at_the_end_of_ordered_categories_are_no_levels():
    grade = pd.Categorical(FRAME["grade"], [*WORDS, "Don't know", "Refused"], ordered=True)
    assert rung.inspect(FRAME.assign(grade=grade), target="grade")["levels"] == WORDS


@pytest.mark.parametrize(("code", "is_named"), [(-99, True), (999, True), (99, False)])
def test_a_missing_code_among_inputs_gets_a_note(code, is_named):
    frame = FRAME.assign(age=FRAME["age"].mask(FRAME.index % 10 == 0, code))
    notes = str(rung.inspect(frame, target="grade")["notes"])
    assert (f"--missing={code}" in notes) == is_named


def test_minus_one_below_a_scale_from_one_gets_a_warning():
    frame = FRAME.assign(grade=np.resize([1, 2, 3, 4, 5, -1], len(FRAME)))
    assert "--ignore-label -1" in str(rung.inspect(frame, target="grade")["warnings"])


def test_the_last_level_of_a_known_scale_is_not_doubted():
    often = ["Never", "Rarely", "Sometimes", "Always"]
    levels = np.arange(200) % 4
    frame = pd.DataFrame({"x": levels % 3 + np.arange(200) % 7 / 10, "y": np.take(often, levels)})
    assert "look lower" not in str(rung.inspect(frame, target="y")["warnings"])


def as_mechanical_turk(path):
    lines = FRAME.to_csv(index=False).splitlines()
    path.write_text("\n".join([lines[0] + ",Approve,Reject", *lines[1:]]))


def as_write_table(path):
    text = FRAME.set_axis(map(str, range(1, 91))).to_csv(sep=" ", quoting=2, index_label=False)
    path.write_text(text)


@pytest.mark.parametrize("write", [as_mechanical_turk, as_write_table, FRAME.to_json])
def test_a_layout_reads_as_the_plain_table(write, tmp_path):
    write(tmp_path / "table")
    found, plain = (rung.inspect(each, target="grade") for each in (tmp_path / "table", FRAME))
    assert (found["columns"], found["counts"]) == (plain["columns"], plain["counts"])


def test_label_studios_new_tasks_are_graded(tmp_path):
    tasks = [{"data": row} for row in FRAME.drop(columns="grade").to_dict("records")]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    model = rung.fit(FRAME, "grade", learner="linear", quiet=True)
    assert list(model.predict(tmp_path / "tasks.json")) == list(model.predict(FRAME))
