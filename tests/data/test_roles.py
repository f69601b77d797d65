"""What Rung finds by itself: the patient, the split and the copies. And tables of counts."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from support import case, expects, table

import rung
from rung._settings import DataSettings
from rung.data.grouping import components
from rung.data.loading import read_dataset
from rung.data.observations import Observations
from rung.data.splits import Splitting, make_split

LINEAR = {"learner": "linear", "quiet": True}
PATIENTS = case("patient-in-both-splits/rated.csv")


def visits(name, names="P{}", people=80, spread=2.0):
    """Four rows of each, in no order, whose level follows the person."""
    rng = np.random.default_rng(0)
    person = rng.permutation(np.arange(people).repeat(4))
    score = rng.normal(0, spread, people)[person] + rng.normal(0, 0.7, len(person))
    values = person if names is int else [names.format(each) for each in person]
    columns = {"x": rng.normal(size=len(person)), "z": rng.normal(size=len(person)), name: values}
    return pd.DataFrame(columns | {"y": np.digitize(score, [-0.7, 0.7])})


def dataset_of(frame, **settings):
    return read_dataset(frame, DataSettings.of({"target": "y", **settings}))


@pytest.mark.parametrize("labels", [{"target": "r1", "drop": "r2"}, {"raters": "r1,r2"}])
@expects("look lower than")
def test_the_patient_groups_the_split_by_itself(labels):
    quick = labels | {"effort": "quick", "quiet": True}
    found = rung.fit(PATIENTS, **quick).results
    assert found["test"] == rung.fit(PATIENTS, group="patient_id", **quick).results["test"]
    assert found["test"]["mae"] > 0.9
    assert "patient_id" not in found["data"]["columns"]
    assert any("--group none" in note for note in found["data"]["notes"])
    assert rung.fit(PATIENTS, group="none", **quick).results["test"]["mae"] < 0.4


@pytest.mark.parametrize(
    ("name", "names", "spread"),
    [
        ("Patient ID", int, 0),
        ("subject", int, 2),
        ("pat", "P{}", 0),
        ("id", int, 0),
        ("Company Name", "Firm {} Ltd", 0),
        ("Symbol", "S{}", 2),
        ("household_id", int, 2),
    ],
)
def test_an_evident_column_is_the_group_and_no_input(name, names, spread):
    frame = visits(name, names, spread=spread)
    dataset = dataset_of(frame)
    assert (dataset.roles.group, list(dataset.inputs)) == (name, ["x", "z"])
    split = make_split(dataset, Splitting())
    assert not set(frame[name][split.test]) & set(frame[name][split.fitting])
    for off in ({"group": "none"}, {"category": name}, {"use": ["x", name]}):
        assert not dataset_of(frame, **off).observations.is_grouped


@pytest.mark.parametrize("settings", [{"drop": "patient"}, {"id_column": "patient"}, {"use": "x"}])
def test_a_patient_that_is_no_input_anyway_groups_too(settings):
    assert dataset_of(visits("patient"), **settings).observations.group_count == 80


@pytest.mark.parametrize(
    "frame",
    [
        visits("postcode", "N{}"),
        visits("product", "A{}"),
        visits("colour", "C{}", spread=0),
        visits("subject").assign(subject=np.tile(list("abcdefghijklmnop"), 20)),
        visits("cost per patient").assign(**{"cost per patient": np.tile(np.arange(80) / 3, 4)}),
    ],
    ids=lambda frame: frame.columns[2],
)
def test_what_may_well_be_an_input_stays_one(frame):
    assert list(dataset_of(frame).inputs) == list(frame)[:3]


def test_a_companys_name_and_symbol_both_go():
    frame = visits("company", "Firm {}")
    frame["ticker"] = frame["company"].str.replace("Firm ", "T")
    assert list(dataset_of(frame).inputs) == ["x", "z"]


@expects("given splits share", "of duplicate")
def test_later_files_use_the_found_group_and_need_not_have_it():
    frame = visits("patient")
    model = rung.fit(frame, "y", test=visits("patient", "Q{}")[["x", "z", "y"]], **LINEAR)
    new = visits("patient", "R{}").iloc[::-1]
    widths = [
        np.ptp(model.evaluate(new, group=group)["intervals"]["mae"]) for group in (None, "none")
    ]
    assert widths[0] > 1.2 * widths[1]


def test_a_formula_keeps_its_errors_and_its_random_intercept():
    frame = visits("patient")
    with pytest.warns(rung.RungWarning, match="take the rows of one 'patient' to be independent"):
        found = rung.fit(frame, formula="y ~ x", quiet=True).results
    plain = rung.fit(frame, formula="y ~ x", group="none", quiet=True).results
    assert found["coefficients"] == plain["coefficients"]
    assert found["scored_rows"] == plain["scored_rows"]
    assert found["test"] != plain["test"]
    mixed = rung.fit(frame, formula="y ~ x + (1 | patient)", quiet=True).results
    assert mixed["linear"]["random"][0]["sd"] > 2
    assert mixed["linear"]["errors"] == "model"


def is_parted(frame, **settings):
    """Whether equal rows lie on both sides of the test split."""
    dataset = dataset_of(frame, **settings)
    split = make_split(dataset, Splitting())
    return bool(set(dataset.copies[split.test]) & set(dataset.copies[split.fitting]))


def test_copies_of_a_row_stay_on_one_side():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 4)).round(2)).assign(y=rng.integers(4, size=200))
    copied = pd.concat([rows, rows[:150]], ignore_index=True)
    assert not is_parted(copied)
    assert is_parted(copied, group="none")
    assert not is_parted(copied.assign(y=rng.integers(4, size=350)))


@pytest.mark.parametrize(("columns", "values"), [(3, 2), (5, 4), (8, 4), (2, 60)])
def test_equal_rows_that_chance_explains_are_split_as_any_others(columns, values):
    inputs = np.random.default_rng(0).integers(values, size=(2000, columns))
    frame = pd.DataFrame(inputs).assign(y=inputs.sum(1) % 3)
    assert not dataset_of(frame).observations.is_grouped
    assert is_parted(frame)


def test_copies_in_new_data_add_no_confidence():
    model = rung.fit(table(), "grade", **LINEAR)
    new = table(150, 1)
    once, often = (model.evaluate(pd.concat([new] * count)) for count in (1, 6))
    assert np.ptp(often["intervals"]["mae"]) > 0.9 * np.ptp(once["intervals"]["mae"])


@expects("of duplicate")
def test_a_column_that_names_the_split_is_obeyed(tmp_path):
    file = case("split-column/data.csv")
    frame = pd.read_csv(file)
    model = rung.fit(file, "grade", out=tmp_path, **LINEAR)
    assert model.results["rows"] == {"train": 40, "valid": 10, "test": 10, "skipped": 0}
    assert list(model.results["data"]["columns"]) == ["x"]
    tested = pd.read_csv(tmp_path / "predictions.csv").query("split == 'test'")["row"]
    assert list(tested - 1) == list(np.flatnonzero(frame["split"] == "test"))
    assert model.evaluate(file)["metrics"] == pytest.approx(model.results["test"])
    assert len(model.predict(file)) == 60
    assert list(rung.inspect(file, target="grade", drop="split")["splits"]) == ["train"]


@pytest.mark.parametrize(
    ("words", "splits"),
    [
        (["Training", "Testing"], {"train": 120, "test": 120}),
        (["train", "val", "", "TEST "], {"train": 120, "valid": 60, "test": 60}),
        (["train", "bus", "test"], {"train": 240}),
        (["test", "dev"], {"train": 240}),
    ],
)
def test_the_words_of_a_split(words, splits):
    found = rung.inspect(table().assign(part=words * (240 // len(words))), target="grade")
    assert {name: sum(counts) for name, counts in found["splits"].items()} == splits


def test_a_table_of_counts_is_its_rows(cli):
    counts, rows = (case(f"count-table-weights/{name}.csv") for name in ("counts", "rows"))
    found = rung.fit(counts, "outcome", formula="arm", counts="count", quiet=True).results
    (term,) = found["coefficients"]
    assert (term["estimate"], term["se"]) == pytest.approx((-1.298, 0.268), abs=1e-3)
    assert found["test"] == rung.fit(rows, "outcome", formula="arm", quiet=True).results["test"]
    assert found["test"]["qwk"] == pytest.approx(0.26, abs=0.01)
    weighted = cli("inspect", counts, "--target", "outcome", "--weights", "count")
    assert "--counts count" in weighted.err
    other_name = pd.read_csv(counts).rename(columns={"count": "people"})
    assert "--counts" in " ".join(
        rung.inspect(other_name, target="outcome", weights="people")["notes"]
    )
    sampled = table().assign(w=np.arange(240) % 3 + 1)
    assert "--counts" not in " ".join(rung.inspect(sampled, target="grade", weights="w")["notes"])


def test_score_and_raters_take_counts():
    cells = pd.DataFrame(
        {"a": [1, 1, 2, 2, 3, 3], "b": [1, 2, 2, 3, 3, 1], "n": [9, 2, 8, 1, 7, 0]}
    )
    rows = cells.loc[cells.index.repeat(cells["n"]), ["a", "b"]]
    assert rung.score(cells, "a", "b", counts="n") == rung.score(rows, "a", "b")
    by_counts = rung.raters(cells, raters="a,b", counts="n")
    assert by_counts["alpha_interval"] == rung.raters(rows, raters="a,b")["alpha_interval"]


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (1.5, "row 1, column 'n' is '1.5'"),
        (-1, "whole number of 0"),
        (0, "every count is 0"),
        (1e9, "over 5,000,000"),
    ],
)
def test_counts_that_cannot_be_are_refused(count, message):
    with pytest.raises(rung.RungError, match=message):
        rung.fit(table().assign(n=count), "grade", counts="n", **LINEAR)


@pytest.mark.parametrize(
    ("file", "column"),
    [
        ("label-inside-an-average/customers.csv", "average"),
        ("label-in-bands/ratings.csv", "y_band"),
    ],
)
def test_a_column_that_holds_the_label_is_named(file, column):
    warnings = rung.inspect(case(file), target="y")["warnings"]
    assert any(f"--drop {column}" in warning for warning in warnings)
    without = rung.inspect(case(file), target="y", drop=column)["warnings"]
    assert not any("--drop" in warning for warning in without)


@pytest.mark.parametrize("seed", range(5))
def test_components_are_those_of_scipy(seed):
    first, second = np.random.default_rng(seed).integers(500, size=(2, 100 * seed + 50))
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(500, 500))
    expected = connected_components(graph, directed=False)[1]
    np.testing.assert_array_equal(components(500, first, second), expected)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_observations_are_their_rows_repeated(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=60)
    weights = rng.integers(1, 5, 60)
    weighted = Observations.of(np.zeros(60, int), 1, weights.astype(float))
    rows = np.arange(60).repeat(weights)
    repeated = Observations.of(np.zeros(len(rows), int), 1, groups=rows)
    shares = np.linspace(0, 1, 21)
    ordered = np.sort(values[rows])
    expected = ordered[np.minimum(np.arange(21) * len(rows) // 20, len(rows) - 1)]
    np.testing.assert_array_equal(weighted.quantile(values, shares), expected)
    assert weighted.mean(values).interval() == pytest.approx(repeated.mean(values[rows]).interval())
    assert weighted.effective_size == repeated.effective_size < 60
    assert weighted.effective_size_of_tail(values) == repeated.effective_size_of_tail(values[rows])
