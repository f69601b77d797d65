import numpy as np
import pandas as pd
import pytest
from support import reviews, table

import rung
from rung._settings import DataSettings
from rung.data.loading import read_dataset
from rung.data.splits import Splitting, make_split


def split_of(frame, reading, **settings):
    dataset = read_dataset(frame, DataSettings(**reading))
    return dataset, make_split(dataset, Splitting(**settings))


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_parts_cover_all_rows_and_share_no_group(folds, seed):
    frame = table().assign(patient=np.random.default_rng(seed).integers(70, size=240))
    _, split = split_of(
        frame, {"target": "grade", "group": "patient"}, folds=folds, seed=seed, coverage=0.9
    )
    for fold in split.folds:
        parts = [*fold, split.interval, split.test]
        assert sorted(np.concatenate(parts)) == list(range(240))
        assert sum(frame["patient"][part].nunique() for part in parts) == frame["patient"].nunique()


def test_the_test_share_is_stratified():
    dataset, split = split_of(table(), {"target": "grade"})
    assert np.abs(np.bincount(dataset.labels[split.test]) - 0.2 * dataset.counts).max() <= 1


def test_repeated_texts_stay_on_one_side():
    frame = pd.concat([reviews(60)] * 2, ignore_index=True)
    _, split = split_of(frame, {"target": "stars"})
    assert not set(frame["review"][split.test]) & set(frame["review"][split.fitting])


def test_a_level_with_one_row_stays_in_training():
    frame = table()
    frame.loc[7, "grade"] = "very high"
    _, split = split_of(frame, {"target": "grade"}, folds=5)
    assert all(7 in train for train, _ in split.folds)


def test_given_splits_are_reported_on_and_left_alone():
    frame = table().assign(patient=np.arange(240) // 3)
    reading = {"target": "grade", "group": "patient", "test": frame[199:]}
    found = rung.inspect(frame[:200], **reading)
    assert (found["duplicates"]["across_splits"], found["groups_across_splits"]) == (1, 1)
    assert split_of(frame[:200], reading)[1].test.tolist() == list(range(200, 241))


def test_the_warning_on_duplicates_says_what_becomes_of_them():
    def fate(frame, **settings):
        warnings = rung.inspect(frame, target="grade", **settings)["warnings"]
        return next(each for each in warnings if "duplicate" in each).split("labels. ")[1]

    frame = table().drop(columns="id")
    copied = pd.concat([frame, frame.head(5)])
    assert fate(copied) == "Splits that Rung makes keep each set together."
    assert fate(copied, group="none") == "Splits may part them, since --group is none."
    assert fate(frame[["colour", "grade"]]).startswith("Chance can explain 3 of them")
