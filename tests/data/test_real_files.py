import pandas as pd
import pytest
from support import real

import rung

STEAK = "How do you like your steak prepared?"
RECLINE = "Do you ever recline your seat when you fly?"


@pytest.mark.parametrize(
    ("path", "settings", "levels", "rows", "skipped"),
    [
        ("tables/cement/cement_strength.csv", {"target": "response"}, range(1, 6), 998, 0),
        (
            "tables/fireman/fireman_example_balanced_valid.csv",
            {"target": "response"},
            range(16),
            1628,
            0,
        ),
        ("tables/wine/winequality-red.csv", {"target": "quality"}, range(3, 9), 1599, 0),
        ("tables/student/student-mat.csv", {"target": "G3"}, range(21), 395, 0),
        (
            "tables/car/car.data",
            {"order": "unacc,acc,good,vgood"},
            ["unacc", "acc", "good", "vgood"],
            1728,
            0,
        ),
        (
            "tables/steak_survey/steak-risk-survey.csv",
            {"target": STEAK},
            ["Rare", "Medium rare", "Medium", "Medium Well", "Well"],
            432,
            118,
        ),
        (
            "tables/flying_etiquette/flying-etiquette.csv",
            {"target": RECLINE},
            ["Never", "Once in a while", "About half the time", "Usually", "Always"],
            858,
            182,
        ),
        ("text/sst5/sst_dev.txt", {}, [f"__label__{n}" for n in range(1, 6)], 1101, 0),
        ("text/coursera/coursera_balanced.csv", {}, range(1, 6), 11851, 0),
        ("fundus-labels/aptos2019/train.csv", {}, range(5), 3662, 0),
        ("fundus-labels/deepdrid/regular-fundus-training.csv", {}, range(5), 1200, 0),
        ("fundus-labels/eyepacs/trainLabels.csv", {}, range(5), 35126, 0),
        ("fundus-labels/messidor2/messidor_data.csv", {}, range(5), 1744, 4),
    ],
    ids=lambda value: value.split("/")[1] if isinstance(value, str) else "",
)
def test_levels_and_rows(path, settings, levels, rows, skipped):
    found = rung.inspect(real(path), **settings)
    assert (found["levels"], sum(found["counts"]), found["skipped"]) == (
        list(levels),
        rows,
        skipped,
    )


def test_era_has_no_header():
    path = real("tables/era/train_ERA_0.csv")
    assert (
        rung.inspect(path)["counts"]
        == pd.read_csv(path, header=None)[4].value_counts().sort_index().tolist()
    )


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("DEEPDR", [1.691, 0.129, 0.873]),
        ("IDRID", [1.789, 0.147, 0.894]),
        ("APTOS", [2.169, 0.101, 0.797]),
        ("RLDR", [2.506, 0.073, 0.740]),
        ("DDR", [4.325, 0.038, 0.702]),
    ],
)
def test_published_imbalance(name, published):
    found = rung.inspect(real(f"fundus-labels/gdrbench/splits/{name}_train.txt"))["imbalance"]
    assert [found[key] for key in ("ir", "min_max", "entropy")] == pytest.approx(
        published, abs=6e-4
    )


def test_idrid_has_a_test_image_in_its_training_set():
    repeats = rung.inspect(real("idrid"))["duplicates"]
    assert (repeats["sets"], repeats["conflicting"], repeats["across_splits"]) == (6, 3, 1)
    assert [(each["id"], each["split"]) for each in repeats["members"][0]] == [
        ("IDRiD_118", "train"),
        ("IDRiD_064", "test"),
    ]
