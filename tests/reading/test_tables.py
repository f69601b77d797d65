import gzip

import numpy as np
import pandas as pd
import pytest
from support import expects, quick_fit, table

import rung
from rung._settings import DataSettings, FileSettings
from rung.data.loading import read_dataset
from rung.reading.tables import read_table

FRAME = table(40)
CLEAN = FRAME.to_csv(index=False)
ARFF = "@relation r\n" + "".join(f"@attribute {name} string\n" for name in FRAME) + "@data\n"


def read(source, **settings):
    return read_dataset(source, DataSettings.of({"target": "grade", **settings}))


def values_of(cells, **settings):
    frame = pd.DataFrame({"x": cells * 2, "grade": np.arange(2 * len(cells)) % 2})
    return read(frame, **settings).inputs["x"][: len(cells)]


def text(content, encoding="utf-8"):
    return lambda path: path.write_bytes(content.encode(encoding))


VARIANTS = {
    "tabs": text(FRAME.to_csv(index=False, sep="\t")),
    "pipes": text(FRAME.to_csv(index=False, sep="|")),
    "decimal comma": text(FRAME.to_csv(index=False, sep=";", decimal=",")),
    "quoted decimal comma": text(FRAME.to_csv(index=False, decimal=",")),
    "all quoted": text(FRAME.to_csv(index=False, quoting=1)),
    "bom": text(CLEAN, "utf-8-sig"),
    "utf-16": text(CLEAN, "utf-16"),
    "crlf": text(CLEAN.replace("\n", "\r\n")),
    "cr": text(CLEAN.replace("\n", "\r")),
    "titles": text("Survey of 2020\n\nCompiled by us,,,,\n" + CLEAN),
    "title with a date": text("Clinic report,,,,2024-01-01\n" + CLEAN),
    "blank rows": text(CLEAN.replace("\n", "\n\n,,,,\n")),
    "trailing columns": text(CLEAN.replace("\n", ",,\n")),
    "spaces": text(CLEAN.replace(",", " , ")),
    "sep line": text("sep=;\n" + FRAME.to_csv(index=False, sep=";")),
    "gzip": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "xlsx": lambda path: FRAME.to_excel(path, index=False),
    "parquet": lambda path: FRAME.to_parquet(path),
    "json lines": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "arff": text(ARFF + FRAME.to_csv(index=False, header=False)),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_an_ordinary_variation_reads_as_the_clean_table(name, tmp_path):
    path = tmp_path / ("data.xlsx" if name == "xlsx" else "data")
    VARIANTS[name](path)
    found, clean = read(path), read(FRAME)
    pd.testing.assert_frame_equal(found.inputs, clean.inputs)
    assert found.labels.tolist() == clean.labels.tolist()
    assert found.ids.tolist() == FRAME["id"].tolist()


def test_a_file_without_a_header_has_numbered_columns(tmp_path):
    FRAME.drop(columns="id").to_csv(tmp_path / "t.csv", index=False, header=False)
    found = rung.inspect(tmp_path / "t.csv", target="c4")
    assert (found["rows"], found["columns"]) == (
        40,
        {"c1": "number", "c2": "number", "c3": "category"},
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "9,1,2,red,low,extra\n", "line 42: 6 cells"),
        (CLEAN + "9,1\n", "line 42: 2 cells"),
        (CLEAN + '9,1,2,"red,low\n', "line 42: a quote"),
        (CLEAN + "9,oops,2,red,low\n", "line 42, column 'size'.*--missing oops"),
        (CLEAN.replace("age", "grade"), "2 columns named 'grade'"),
        (CLEAN.replace("grade", "grades"), "no column 'grade'.*Did you mean 'grades'"),
        ("", "no rows"),
        ("\x00\x01\x00\x00\x02\x03" * 50, "not a table"),
        (",".join(f"n{i}" for i in range(20_001)) + "\n", "at most 20,000"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_named_with_its_place(content, message, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(rung.RungError, match=message):
        read(tmp_path / "t.csv")


def test_a_decompression_bomb_is_refused(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"0,0\n" * 2**22) * 20)
    with pytest.raises(rung.RungError, match="unpacks to over"):
        read(tmp_path / "t.gz")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2,25"], [1234.5, 2.25]),
        (["$3", "(4)", "5%", "1 000"], [3, -4, 5, 1000]),
        (["\uff11\uff0e\uff15"], [1.5]),
        (["n/a", "", "1e3"], [np.nan, np.nan, 1000]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_array_equal(values_of(cells), values)


def test_dates_become_features_and_an_unclear_order_is_refused():
    assert values_of(["1970-01-03", "13/01/1970", "5 Jan 1970"]).tolist() == [2, 12, 4]
    dated = FRAME.assign(seen=[f"0{1 + row % 9}/0{1 + row % 7}/2024" for row in range(40)])
    with pytest.raises(rung.RungError, match="--dates day-first"):
        read(dated)
    assert rung.inspect(dated, target="grade", dates="day-first")["columns"]["seen"] == "date"


@expects("looks like another source")
def test_prediction_copes_with_other_columns_and_names_a_missing_one():
    model = quick_fit()
    changed = FRAME.iloc[:, ::-1].rename(columns={"size": " SIZE "}).assign(extra=1)
    np.testing.assert_array_equal(model.predict_proba(changed), model.predict_proba(FRAME))
    with pytest.warns(rung.RungWarning, match="'colour'.*such as 'mauve'"):
        assert np.isfinite(model.predict_proba(FRAME.assign(colour="mauve", age=np.nan))).all()
    with pytest.raises(rung.RungError, match=r"lacks inputs of the model: 'age'"):
        model.predict(FRAME.drop(columns="age"))


def test_identifiers_are_left_out_and_announced():
    found = rung.inspect(FRAME, target="grade")
    assert found["left_out"] == {"id": "identifier"}
    assert "Left out 'id'" in found["notes"][0]


def test_a_saved_pandas_index_is_no_feature(tmp_path):
    FRAME.drop(columns="id").sample(frac=0.8, random_state=0).to_csv(tmp_path / "t.csv")
    assert rung.inspect(tmp_path / "t.csv", target="grade")["left_out"] == {"c1": "identifier"}


def test_missing_spares_the_labels_and_a_nested_column_can_be_dropped():
    frame = FRAME.assign(grade=np.arange(40) % 3, vector=[[1, 2]] * 40)
    assert rung.inspect(frame, target="grade", missing="0", drop="vector")["levels"] == [0, 1, 2]


def test_the_date_flag_beats_the_guess():
    assert values_of(["01.02.1970"]).tolist() == [31]
    assert values_of(["01.02.1970"], dates="month-first").tolist() == [1]


def test_a_plain_file_gets_no_note_about_its_encoding(tmp_path):
    (tmp_path / "t.csv").write_text("x,grade\n" + "1.5,Mild\n2.5,Severe\n" * 9)
    assert read(tmp_path / "t.csv").notes == ()
    (tmp_path / "t.csv").write_text("x,grade\n" + "café,Mild\nthé,Severe\n" * 9, "cp1252")
    found = read(tmp_path / "t.csv")
    assert (found.inputs["x"][0], "cp1252" in found.notes[0]) == ("café", True)


@pytest.mark.parametrize(
    ("ending", "rows"), [("Mean,2,1\nSD,1,1\n", 12), ("Total (n=12),9,1\n", 12), ("Max,3,1\n", 13)]
)
def test_summaries_at_the_end_are_no_data(ending, rows, tmp_path):
    body = "".join(f"name{row},{row}.5,{row % 2}\n" for row in range(12))
    (tmp_path / "t.csv").write_text("Report\nname,x,grade\n" + body + ending)
    assert len(read(tmp_path / "t.csv").labels) == rows


def single_column(path):
    return read_table(path, FileSettings(header=True)).cells["review"].tolist()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("before", [0, 400])
def test_a_quoted_text_of_several_lines_is_one_row_of_a_single_column(ending, before, tmp_path):
    texts = [*["fine"] * before, "one,\n\ntwo", '"a" said\nhe, "b"', "ends\n", "plain"]
    pd.DataFrame({"review": texts}).to_csv(tmp_path / "t.csv", index=False, lineterminator=ending)
    assert single_column(tmp_path / "t.csv") == texts


def test_a_list_of_texts_keeps_its_stray_quotes(tmp_path):
    texts = ['"never closed', "plain", 'a 5" screen', '"again', '"Well" he said', '"last']
    (tmp_path / "t.txt").write_text("\n".join(["review", *texts]))
    assert single_column(tmp_path / "t.txt") == texts
