"""The page's own route, which reads a whole file."""

import gzip
import io
import zipfile

import pandas as pd
import pyreadstat
import pytest
import rdata
from serving.running import ask, served
from support import table

import rung
from rung.serving.requests import without_flags

NEW = table(5, seed=1)
WRITERS = {
    "a.csv.gz": lambda path: NEW.to_csv(path, index=False),
    "a.xlsx": lambda path: NEW.to_excel(path, index=False),
    "a.parquet": NEW.to_parquet,
    "a.feather": NEW.to_feather,
    "a.jsonl": lambda path: NEW.to_json(path, orient="records", lines=True),
    "a.dta": lambda path: NEW.to_stata(path, write_index=False),
    "a.sav": lambda path: pyreadstat.write_sav(NEW, path),
    "a.rds": lambda path: rdata.write_rds(
        path, NEW.astype(dict.fromkeys(["id", "colour", "grade"], "string[python]"))
    ),
}


@pytest.fixture(scope="module")
def server():
    model = rung.fit(table(), "grade", learner="linear", quiet=True)
    with served(model) as port:
        yield model, port


@pytest.mark.parametrize("name", WRITERS)
def test_any_format_is_graded_as_predict_grades_it(server, name, tmp_path):
    model, port = server
    WRITERS[name](tmp_path / name)
    files = {name: (tmp_path / name).read_bytes()}
    rows = [each["values"] for each in ask(port, "/read", files=files).json["rows"]]
    for answer in (ask(port, "/predict", {"rows": rows}), ask(port, "/predict", files=files)):
        found = [each["expected"] for each in answer.json["predictions"]]
        assert found == pytest.approx(model.predict_table(NEW)["expected"].tolist())


def test_another_sheet_can_be_chosen(server):
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        NEW.to_excel(writer, sheet_name="May", index=False)
        NEW[:2].to_excel(writer, sheet_name="June", index=False)
    first, second = (
        ask(server[1], path, files={"a.xlsx": file.getvalue()}).json
        for path in ("/read", '/read?answers={"sheet":"June"}')
    )
    assert first["questions"][0]["options"] == [["May", "May"], ["June", "June"]]
    assert (len(first["rows"]), len(second["rows"])) == (5, 2)
    assert first["notes"] == ["a.xlsx has 2 sheets; 'May' is read."]


def test_what_unpacks_to_too_much_is_refused(server, monkeypatch):
    monkeypatch.setattr("rung.serving.limits.READ_ROWS", 100)
    many = gzip.compress(b"size,age,colour\n" + b"1,2,red\n" * 101)
    assert ask(server[1], "/read", files={"a.csv.gz": many}).status == 413
    with zipfile.ZipFile(
        file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("a.csv", bytes(2**28 + 1))
    assert "over 256 MB" in ask(server[1], "/read", files={"a.zip": file.getvalue()}).json["detail"]


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("a is read as cp1252; --encoding overrides.", "a is read as cp1252."),
        ("3 texts are cut to 9 tokens (--max-tokens).", "3 texts are cut to 9 tokens."),
        ("A header or a row? Say which with --header.", "A header or a row."),
        ("They are read as with --decimal ','.", "They are read as with a decimal comma."),
        ("It is odd. Pass --sep. Or save it again.", "It is odd. Or save it again."),
    ],
)
def test_messages_name_no_flag(message, plain):
    assert without_flags(message) == plain
