import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import expects

import rung

READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "xlsx": pd.read_excel,
    "jsonl": lambda path: pd.read_json(path, lines=True),
}


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("ending", READERS)
@expects("no grade")
def test_the_ending_chooses_the_format(model, new, tmp_path, ending, in_pieces):
    new.loc[3, "size"] = np.inf
    files = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    new[:25].to_parquet(files[0])
    new[25:].to_parquet(files[1])
    out = tmp_path / f"grades.{ending.upper()}"
    assert model.write_predictions(files if in_pieces else new, out) == {"rows": 60, "failed": 1}
    found, wanted = READERS[ending](out), model.predict_table(new)
    assert list(found) == list(wanted)
    assert found["order_id"].tolist() == new["order_id"].tolist()
    assert found["prediction"].dropna().tolist() == wanted["prediction"].dropna().tolist()
    np.testing.assert_allclose(found["p_high"], wanted["p_high"], atol=1e-7)
    assert "'inf' is not a usable number" in found.loc[3, "error"]
    assert sorted(tmp_path.iterdir()) == [*files, out]


@pytest.mark.parametrize("name", ["grades.txt", "grades.xls", "grades.csv.gz", "grades.json"])
def test_an_unknown_ending_is_refused(cli, saved, parts, tmp_path, name):
    done = cli("predict", saved, parts, "--out", tmp_path / name)
    assert done.code == 2
    assert ".csv, .parquet, .xlsx, .jsonl" in done.err
    assert not (tmp_path / name).exists()


@expects("no grade")
def test_parquet_keeps_the_types_whatever_a_chunk_holds(model, new, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.reading.parquet.chunk_rows", lambda width: 2)
    new.loc[[25], "size"] = np.inf
    extras = {
        "count": pa.array([None] * 30 + [7] * 30, pa.int16()),
        "born": pa.array([date(2000, 1, 2)] * 50 + [None] * 10),
        "price": pa.array([Decimal("1.50")] * 60, pa.decimal128(9, 2)),
        "tags": pa.array([["a"], []] * 30),
        "seen": pa.array([datetime(2024, 1, 1)] * 60, pa.timestamp("ms", "Europe/Oslo")),
        "kind": pa.array(["x", "=y"] * 30).dictionary_encode(),
    }
    given = pa.Table.from_pandas(new)
    for name, values in extras.items():
        given = given.append_column(name, values)
    pq.write_table(given, tmp_path / "new.parquet")
    model.write_predictions(tmp_path / "new.parquet", tmp_path / "out.parquet", copy="all")
    given, found = (pq.read_table(tmp_path / name) for name in ("new.parquet", "out.parquet"))
    for name in given.column_names:
        assert found[name].type == given[name].type
        assert found[name].to_pylist() == given[name].to_pylist()
    grades = pd.read_parquet(tmp_path / "out.parquet")
    for name in ("prediction", "lower", "upper"):
        assert grades[name].dtype == pd.CategoricalDtype(model.levels, ordered=True)
    assert found["refer"].type == pa.bool_()
    assert found["refer"].null_count == 1


def test_levels_that_no_row_gets_are_categories_too(model, new, tmp_path):
    model.write_predictions(new.assign(size=0.5), tmp_path / "out.parquet")
    grades = pd.read_parquet(tmp_path / "out.parquet")["prediction"]
    assert set(grades) == {"low"}
    assert list(grades.cat.categories) == model.levels


@expects("no grade")
def test_numbered_levels_stay_whole_numbers(orders, new, tmp_path):
    data = orders(300, 0).replace({"grade": {"low": 1, "medium": 2, "high": 3}})
    model = rung.fit(data.astype({"grade": int}), "grade", learner="linear", quiet=True)
    new.loc[0, "size"] = np.inf
    model.write_predictions(new, tmp_path / "out.parquet")
    grades = pq.read_table(tmp_path / "out.parquet")["prediction"]
    assert grades.type == pa.int64()
    assert grades.to_pylist() == [None, *model.predict(new[1:])]


def test_text_stays_text_in_every_format(model, new, tmp_path):
    texts = ["=1+1", "007", "a\nb\u2028c"] * 20
    for ending in ("xlsx", "jsonl"):
        model.write_predictions(new.assign(note=texts), tmp_path / f"out.{ending}", copy="note")
    cells = [row[-2] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in texts]
    lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["note"] for line in lines] == texts


def test_a_column_of_a_workbook_is_all_numbers_or_all_text(model, new, tmp_path):
    new = new[:2].assign(store=["01", "10"], code=["7", "8"])
    new.to_csv(tmp_path / "new.csv", index=False)
    new.to_parquet(tmp_path / "new.parquet")
    for ending, codes in (("csv", (7, 8)), ("parquet", ("7", "8"))):
        out = tmp_path / f"{ending}.xlsx"
        model.write_predictions(tmp_path / f"new.{ending}", out, copy="store,code")
        *_, store, code, _ = openpyxl.load_workbook(out).active.iter_cols(values_only=True)
        assert (store[1:], code[1:]) == (("01", "10"), codes)


def test_too_many_rows_for_excel_are_refused_before_any_is_graded(
    model, parts, tmp_path, monkeypatch
):
    monkeypatch.setattr("rung.batch.formats._MOST_ROWS_OF_A_SHEET", 59)
    monkeypatch.setattr("rung.batch.job.carry_out", None)
    with pytest.raises(rung.RungError, match="Excel holds at most 59 rows"):
        model.write_predictions(parts, tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == [parts]
