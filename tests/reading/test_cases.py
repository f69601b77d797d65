"""Small made-up files, each after a fault that was seen on a real one."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import expects

import rung
from rung._settings import DataSettings
from rung.data.loading import read_dataset
from rung.reading.pictures import open_picture

CASES = Path(__file__).parent / "cases"


def inspect(name, target="y", **settings):
    path = CASES / name
    return rung.inspect(
        path / "data.csv" if (path / "data.csv").exists() else path, target=target, **settings
    )


def fit(name, target="y", **settings):
    return rung.fit(CASES / name, target, learner="forest", folds=2, quiet=True, **settings)


def said(found):
    return "\n".join(found["notes"] + found["warnings"])


@expects("alone gives the label", "of duplicate")
def test_a_row_is_read_the_same_whatever_its_neighbours():
    model = fit("neighbour-decimals/kg.csv")
    first = model.predict_proba(CASES / "neighbour-decimals/a.csv")[1]
    np.testing.assert_array_equal(first, model.predict_proba({"w": 1.5, "z": 1})[0])
    with pytest.raises(rung.RungError, match=r"line 2, column 'w': '1,500'.*--decimal"):
        model.predict(CASES / "neighbour-decimals/b.csv")
    second = model.predict_proba(CASES / "neighbour-decimals/b.csv", decimal=",")[0]
    np.testing.assert_array_equal(first, second)


@expects("alone gives the label", "looks like the data that the model was trained on")
def test_dots_that_may_group_thousands_are_not_taken_for_decimals():
    model, german = fit("thousands-dots/de_plain.csv"), CASES / "thousands-dots/de.csv"
    with pytest.raises(rung.RungError, match=r"'2.053' can be read in two ways"):
        model.evaluate(german)
    plain = model.evaluate(CASES / "thousands-dots/de_plain.csv")
    assert model.evaluate(german, decimal=",")["metrics"] == plain["metrics"]


@pytest.mark.parametrize("trained_on", ["xlsx", "csv"])
@expects("alone gives the label", "of duplicate")
def test_a_percentage_is_the_same_in_a_workbook_and_in_text(trained_on):
    model = fit(f"percent/pct.{trained_on}")
    np.testing.assert_array_equal(
        *(model.predict_proba(CASES / f"percent/pct.{each}") for each in ("xlsx", "csv"))
    )


@expects("alone gives the label", "of duplicate")
def test_genotypes_stay_apart():
    model = fit("genotypes/geno.csv")
    probs = model.predict_proba([{"genotype": each, "age": 40} for each in ("AA", "Aa", "aa")])
    assert len(set(probs.argmax(1))) == 3


def test_the_century_of_short_years_is_said_and_can_be_set():
    def years(**settings):
        dataset = read_dataset(CASES / "two-digit-years/yy.csv", DataSettings(**settings))
        return 1970 + int(dataset.inputs["born"][0] // 365.25), dataset.notes

    year, notes = years(target="y")
    assert year == 1956
    assert "--first-year" in notes[0]
    assert years(target="y", first_year=2000)[0] == 2056


def test_a_copy_of_the_target_is_named():
    assert "--drop copy" in said(inspect("target-copy/leak.csv", "rating"))
    assert "--drop" not in said(inspect("target-copy/leak.csv", "rating", drop="copy"))


def test_rows_of_totals_are_named_and_not_graded(capsys):
    assert len(fit("summary-rows/t.csv", "rating").predict(CASES / "summary-rows/total.csv")) == 60
    assert "'Total', is a summary" in capsys.readouterr().err
    found = inspect("summary-rows/avg.csv")
    assert found["levels"] == [1, 2, 3]
    assert "'Average', is a summary" in said(found)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("prefixed-missing-code", ["99 - Don't know"]),
        ("negative-codes", ["-7", "-1"]),
        ("code-nine", ["9"]),
    ],
)
def test_a_stray_code_is_named(name, codes):
    flags = " ".join(f"--ignore-label {shlex.quote(code)}" for code in codes)
    with pytest.raises(rung.RungError) as refusal:
        inspect(name)
    assert flags in str(refusal.value)
    assert len(inspect(name, ignore_label=codes)["levels"]) in (4, 5)


ORDERS = {
    "dotted-thousands": "500 - 999 €|1.000 - 1.999 €|2.000 - 2.999 €",
    "dash-missing": "Very unlikely|Somewhat unlikely|Somewhat likely|Very likely",
    "labelled-ends": "1 - Not at all|2|3|4|5 - Hugely",
    "letter-grades": "F|D|C-|C|C+|B-|B|B+|A-|A|A+",
    "sp-selective-default": "SD|CCC|B|BB|BBB|A|AA|AAA",
    "likert-any-adjective": "Not at all tidy|Not very tidy|Somewhat tidy|Very tidy",
    "knee-words": "Healthy|Doubtful|Minimal|Moderate|Severe",
    "gleason": "3+3|3+4|4+3|4+4|4+5",
    "spanish-likert": "Muy baja|Baja|Media|Alta|Muy alta",
    "spss/data.sav": "Rough|Passable|Smooth",
    "stata/data.dta": "Rough|Passable|Smooth",
}


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_is_found(name):
    assert inspect(name)["levels"] == ORDERS[name].split("|")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("normal-severity", "--order minor,normal,major,critical$"),
        ("quite-important", "'Quite important' and 'Important' are ambiguous"),
    ],
)
def test_an_order_with_two_readings_is_refused(name, message):
    with pytest.raises(rung.RungError, match=message) as refusal:
        inspect(name)
    assert "--ignore-label" not in str(refusal.value)


def test_a_slip_is_blamed_and_not_the_level_that_it_resembles():
    with pytest.raises(rung.RungError, match=r"'high\.' looks like a slip for 'high'"):
        inspect("label-typo/period.csv", "rating")
    found = inspect("label-typo/period.csv", "rating", relabel="high.=high")
    assert found["levels"] == ["low", "medium", "high"]


def test_an_alphabetical_order_gets_a_warning():
    labels = pd.Categorical(["low", "medium", "high"] * 10, ordered=True)
    frame = pd.DataFrame({"x": np.arange(30) / 7, "y": labels})
    assert "contradicts the usual one: low, medium, high" in said(rung.inspect(frame, target="y"))
    assert "contradicts" not in said(rung.inspect(frame, target="y", order="high,medium,low"))
    with pytest.warns(rung.RungWarning, match="contradicts"):
        rung.CornClassifier(LogisticRegression()).fit(frame[["x"]], frame["y"])


@expects("alone gives the label")
def test_boolean_labels_stay_booleans(tmp_path):
    frame = pd.DataFrame({"x": np.arange(60) / 7, "y": np.arange(60) > 29})
    rung.fit(frame, "y", learner="forest", out=tmp_path / "run", quiet=True)
    predicted = rung.load(tmp_path / "run").predict(frame)
    assert predicted.dtype == bool
    assert (predicted == frame["y"]).mean() > 0.9


def test_half_stars_in_an_estimator_ask_for_the_order():
    y = np.repeat([1, 1.5, 2], 10)
    with pytest.raises(rung.RungError, match="order="):
        rung.CornClassifier(LogisticRegression()).fit(y[:, None], y)
    fitted = rung.CornClassifier(LogisticRegression(), order=[1, 1.5, 2]).fit(y[:, None], y)
    assert fitted.levels_.tolist() == [1, 1.5, 2]


def test_one_upload_does_not_make_a_set_of_images():
    found = inspect("one-upload-cell")
    assert found["columns"] == {"size": "number", "age": "number"}
    assert "'consent_scan'" in said(found)


@pytest.mark.parametrize(
    ("name", "target", "levels"),
    [
        ("parquet-image-bytes/data.parquet", "label", [0, 1, 2]),
        ("metadata-ignored/data", "label", [0, 1, 2]),
        ("npz/data.npz", None, [0, 1, 2]),
        ("dicom/data", None, [0, 1]),
        ("roboflow-one-hot/data", None, ["low", "medium", "high"]),
        ("extra-split-folder/data", None, [0, 1, 2]),
    ],
)
def test_a_layout_of_images_is_read(name, target, levels):
    found = inspect(name, target)
    assert (found["kind"], found["levels"], found["image_problems"]) == ("image", levels, [])


def test_a_further_split_folder_is_named():
    found = inspect("extra-split-folder/data", None)
    assert list(found["splits"]) == ["train", "valid", "test"]
    assert "auto_test" in said(found)


def test_drawings_on_a_transparent_ground_stay_visible(vit, tmp_path):
    rung.fit(CASES / "ink/ink", encoder=vit, quiet=True).save(tmp_path / "model")
    probs = rung.load(tmp_path / "model").predict_proba(CASES / "ink/ink")
    assert len(np.unique(probs.round(6), axis=0)) == len(probs)


def test_a_hot_pixel_does_not_darken_an_image():
    plain, hot = (np.mean(open_picture(path)) for path in sorted(CASES.glob("hot-pixel/hot/*")))
    assert hot == pytest.approx(plain, abs=1)


def test_every_file_of_a_folder_is_read_or_named():
    found = inspect("mixed-formats/mix", None)
    assert found["rows"] == 40
    assert "Left out 8 files" in said(found)
    assert all(f"2/p{number}.HEIC" in said(found) for number in range(8))


@pytest.mark.parametrize(
    ("name", "target", "levels", "rows"),
    [
        ("qualtrics-three-headers", "Q2", 5, 40),
        ("second-header-short", "Q2", 5, 15),
        ("surveymonkey-checkboxes", "Rating", 3, 40),
        ("repeated-column-name", "y", 3, 30),
        ("notes-sheet/s.xlsx", "rating", 3, 60),
    ],
)
def test_an_export_is_read_as_it_was_downloaded(name, target, levels, rows):
    found = inspect(name, target)
    assert (len(found["levels"]), found["rows"], found["skipped"]) == (levels, rows, 0)


@pytest.mark.parametrize(
    ("name", "column"),
    [("forms-timestamp-zone/data.csv", "Timestamp"), ("far-date/d9.csv", "visit")],
)
@expects("is undefined")
def test_an_unusual_date_is_read(name, column, tmp_path):
    if name.startswith("far-date") and pd.__version__.startswith("2."):
        pytest.skip("pandas 2 has no dates after 2262, so Rung refuses them by name")
    assert fit(name, out=tmp_path / "run").results["data"]["columns"][column] == "date"
