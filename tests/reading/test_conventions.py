"""How a column is read is settled in training, and then holds for each row alone."""

import numpy as np
import pandas as pd
import pytest
from support import expects

import rung

ROWS = 150


def training(seed=0):
    generator = np.random.default_rng(seed)
    dose = generator.uniform(0, 3, ROWS).round(2)
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(360, size=ROWS), "D")
    city = generator.choice(["Paris", "Oslo", "Łódź"], ROWS)
    grade = (dose + seen.month / 6 + (city == "Łódź")).astype(int)
    return pd.DataFrame({"dose": dose, "seen": seen, "city": city, "grade": grade})


def fit(source, **settings):
    return rung.fit(source, "grade", learner="linear", folds=2, quiet=True, **settings)


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **{"date_format": "%m/%d/%Y", **options})
    return path


@pytest.fixture(scope="module")
@expects("highly imbalanced", "Separation")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conventions")
    fit(saved(training(), folder / "train.csv")).save(folder / "model")
    return rung.load(folder / "model")


@pytest.mark.parametrize("seed", range(4))
@expects(
    "looks like another source", "should get a person's review", "values that training did not see"
)
def test_a_prediction_depends_on_no_other_row_nor_the_order_nor_the_chunks(
    model, seed, tmp_path, monkeypatch
):
    generator = np.random.default_rng(seed)
    spellings = {
        "dose": ["1.250", "0.5", "2", "", "1,250.5", "2.125", "n/a", " 3 "],
        "seen": ["01/02/2024", "02/13/2024", "2024-03-04", "5 Mar 2024", "", "03/04/24"],
        "city": ["Paris", "paris ", "OSLO", "", "Rome"],
    }
    frame = pd.DataFrame({name: generator.choice(each, 24) for name, each in spellings.items()})
    frame = frame[(frame != "").any(axis=1) & (frame["dose"] != "1,250.5") | (frame.index == 0)]
    alone = np.concatenate([model.predict_proba(row.to_dict()) for _, row in frame.iterrows()])
    for size in (1, 11, 500):
        monkeypatch.setattr("rung.reading.grids.chunk_rows", lambda width, size=size: size)
        rows = generator.integers(len(frame), size=generator.integers(2, 60))
        together = model.predict_proba(saved(frame.iloc[rows], tmp_path / "new.csv"))
        np.testing.assert_allclose(together, alone[rows], atol=1e-6)


@expects("should get a person's review")
def test_a_flag_wins_over_the_other_rows(model):
    rows = [
        {"dose": "1.250", "seen": "01/02/2024", "city": "Oslo"},
        {"dose": "2,5", "seen": "13/02/2024", "city": "Oslo"},
    ]
    with pytest.raises(rung.RungError, match=r"row 2, column 'dose': '2,5'.*--decimal ','"):
        model.predict(rows, decimal=".", dates="month-first")
    np.testing.assert_array_equal(
        model.predict_proba(rows, decimal=",", dates="day-first")[0],
        model.predict_proba({"dose": 1250, "seen": "2024-02-01", "city": "Oslo"})[0],
    )


def test_a_file_in_the_other_convention_is_read_so_throughout(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("rung.reading.grids.chunk_rows", lambda width: 10)
    frame = training(1)
    frame = frame.iloc[frame["seen"].dt.day.argsort()]  # The first chunks prove nothing.
    path = saved(frame, tmp_path / "new.csv", sep=";", decimal=",", date_format="%d/%m/%Y")
    np.testing.assert_allclose(model.predict_proba(path), model.predict_proba(frame), atol=1e-6)
    notes = capsys.readouterr().err
    assert "--decimal ','" in notes
    assert "--dates day-first" in notes
    assert model.evaluate(path)["confusion"] == model.evaluate(frame)["confusion"]


@expects("Separation", "highly imbalanced")
def test_a_date_that_training_gives_no_order_for_is_refused():
    with pytest.raises(rung.RungError, match=r"'01/02/2024' can be read in two ways"):
        fit(training()).predict({"dose": 1, "seen": "01/02/2024", "city": "Oslo"})


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8", "utf-16"])
@expects("Separation", "highly imbalanced")
def test_the_encoding_of_training_is_assumed_again(encoding, tmp_path):
    frame = training()
    model = fit(saved(frame, tmp_path / "train.csv", encoding="cp1250"), encoding="cp1250")
    new = saved(frame, tmp_path / "new.csv", encoding=encoding)
    np.testing.assert_array_equal(model.predict_proba(new), model.predict_proba(frame))


@pytest.mark.parametrize("values", [["250.1", "250.10", "250.2"], ["NA", "EU", ""]])
@expects("alone gives the label", "of duplicate", "should get a person's review")
def test_distinct_codes_stay_distinct(values):
    frame = pd.DataFrame({"code": values * 30, "grade": [0, 1, 2] * 30})
    model = rung.fit(frame, "grade", learner="boosting", category="code", quiet=True)
    assert model.predict(frame[:3]).tolist() == [0, 1, 2]


def test_a_category_still_matches_in_another_case(model):
    rows = [{"dose": 1, "seen": "2024-02-01", "city": city} for city in ("Łódź", "łódź ", "Oslo")]
    first, second, third = model.predict_proba(rows).tolist()
    assert first == second != third


@expects("should get a person's review")
def test_an_empty_row_is_graded_so_that_the_rows_line_up(model, tmp_path):
    (tmp_path / "new.csv").write_text("dose,seen,city\n1,2024-01-01,Oslo\n,,\n2,2024-01-01,Oslo\n")
    assert len(model.predict(tmp_path / "new.csv")) == 3


@pytest.mark.parametrize("learner", ["linear", "boosting"])
@expects("Separation", "alone gives the label")
def test_a_column_far_from_zero_keeps_its_signal(learner, tmp_path):
    frame = pd.DataFrame({"at": 1.7e12 + 0.5 + np.arange(300), "grade": np.arange(300) // 100})
    rung.fit(frame, "grade", learner=learner, quiet=True).save(tmp_path / "model")
    assert (rung.load(tmp_path / "model").predict(frame) == frame["grade"]).mean() > 0.95


@expects("Not estimated", "should get a person's review")
def test_a_number_that_only_other_columns_decide_is_quoted(capsys):
    frame = pd.DataFrame({"a": np.linspace(0.99, 1.01, 60), "b": 0.5, "grade": np.arange(60) % 2})
    rung.fit(frame.astype(str), "grade", learner="linear").predict({"a": "1,001", "b": "0.5"})
    assert "'1,001' is read as 1001" in capsys.readouterr().err
