import json

import numpy as np
import pandas as pd
import pytest
from support import expects

import rung

pytestmark = pytest.mark.filterwarnings("ignore:.*no grade")


@pytest.mark.parametrize(
    ("column", "cell", "reason"),
    [
        ("size", "inf", "not a usable number"),
        ("size", "#DIV/0!", "not a usable number"),
        ("size", "1e99", "not a usable number"),
        ("size", "2,5", "correct this one"),
        ("day", "2024-13-45", "not a usable date"),
    ],
)
def test_a_bad_cell_costs_its_row(cli, model, saved, new, tmp_path, column, cell, reason):
    spoilt = new.astype(str)
    spoilt.loc[50, column] = cell
    spoilt.to_csv(tmp_path / "new.csv", index=False)
    done = cli("predict", saved, tmp_path / "new.csv", "--out", tmp_path / "out.csv", "--json")
    assert (done.code, done.json["rows"], done.json["failed"]) == (1, 60, 1)
    assert f"line 52, column '{column}'" in done.err
    found = pd.read_csv(tmp_path / "out.csv")
    assert found.loc[50].dropna().index.tolist() == ["order_id", "error"]
    assert reason in found.loc[50, "error"]
    wanted = model.predict_table(new).drop(50)
    np.testing.assert_allclose(found.drop(50)["expected"], wanted["expected"], atol=1e-7)
    with pytest.raises(rung.RungError, match=reason):
        model.predict(tmp_path / "new.csv")


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize("place", [30, 59])
def test_a_line_that_was_cut_off_costs_its_row(model, new, tmp_path, ending, place):
    if ending == "csv":
        header, *lines = new.to_csv(index=False).splitlines(keepends=True)
    else:
        header, lines = "", [json.dumps(row) + "\n" for row in new.astype(str).to_dict("records")]
    lines[place] = lines[place][:12] + "\n"
    (tmp_path / f"new.{ending}").write_text(header + "".join(lines))
    table = model.predict_table(tmp_path / f"new.{ending}")
    assert len(table) == 60
    assert np.flatnonzero(table["prediction"].isna()).tolist() == [place]
    assert np.flatnonzero(table["error"] != "").tolist() == [place]


def test_a_file_that_is_mostly_bad_stops_at_its_first_chunk(cli, saved, new, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.reading.grids.chunk_rows", lambda width: 10)
    monkeypatch.setattr("rung.grading.rows.graded", None)
    new.assign(size=["big", "big", "1"] * 20).to_csv(tmp_path / "new.csv", index=False)
    done = cli("predict", saved, tmp_path / "new.csv", "--out", tmp_path / "out.parquet")
    assert done.code == 2
    assert "line 2, column 'size': 'big'" in done.err
    assert "7 of 10 rows" in done.err
    assert [each.name for each in tmp_path.iterdir()] == ["new.csv"]


def test_a_small_bad_part_stops_nothing_and_a_large_one_does(model, new, tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    new.to_csv(files[0], index=False)
    new[:2].assign(size="big").to_csv(files[1], index=False)
    assert model.write_predictions(files, tmp_path / "out") == {"rows": 62, "failed": 2}
    assert model.predict_table(files)["prediction"].isna().sum() == 2
    new.assign(size="big").to_csv(files[1], index=False)
    with pytest.raises(rung.RungError, match=r"b\.csv, line 2"):
        model.write_predictions(files, tmp_path / "other")


def test_a_batch_of_one_bad_row_gets_its_error(model, new):
    assert "usable number" in model.predict_table(new[:1].assign(size=np.inf)).loc[0, "error"]


@expects("without 1 row")
def test_a_case_with_a_bad_row_goes_for_review(model, new):
    new = new.assign(visit=np.arange(60) // 2)
    new.loc[4, "size"] = np.inf
    table = model.predict_table(new, per="visit")
    assert table.loc[2, "review"] == "one of its rows could not be read"
    assert table.loc[2, "prediction"] == model.predict(new[5:6])[0]


def test_the_error_follows_the_columns_that_programs_know(model, new):
    assert list(model.predict_table(new, copy="shop"))[-3:] == ["doubt", "shop", "error"]
