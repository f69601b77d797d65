"""Users' files stay whole, their text stays text, and advice works when it is followed."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import case, table

import rung
from rung._disk.cache import CacheUser
from rung.report.tables.formats import Cell, Table, as_latex_with_note

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text") / "run"
    rung.fit(table(), "grade", learner="linear", out=folder, quiet=True)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "predict RUN data.zip/new.csv --out data.zip",
        "predict RUN set --out set/test.csv",
        "predict RUN set --out link.csv",
        "predict RUN set/test.csv --costs costs.csv --out costs.csv",
        "export RUN --costs costs.csv --out costs.csv",
    ],
)
def test_no_file_that_is_opened_is_replaced(command, run, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").mkdir()
    for name in ("train", "test"):
        table(20).to_csv(f"set/{name}.csv", index=False)
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.write("set/test.csv", "new.csv")
    (tmp_path / "link.csv").symlink_to("set/train.csv")
    (tmp_path / "costs.csv").write_text("0,1,2\n1,0,1\n2,1,0\n")

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    before = contents()
    done = cli(*command.replace("RUN", str(run)).split(), "--overwrite")
    assert (done.code, "is an input" in done.err, contents()) == (2, True, before)


def test_any_damage_to_an_entry_of_the_cache_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    user = CacheUser()
    values = np.arange(12, dtype=np.float32)
    user.store(path := tmp_path / "entry.npz", features=values)
    whole = path.read_bytes()
    assert user.load(path, "features")[0].tolist() == values.tolist()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        found = user.load(path, "features")
        assert found is None or found[0].tolist() == values.tolist()


def test_a_carriage_return_stays_in_its_cell(tmp_path):
    model = rung.fit(case("carriage-return/train.csv"), "y", learner="linear", quiet=True)
    model.write_predictions(case("carriage-return/new.csv"), tmp_path / "p.csv", copy="note")
    with (tmp_path / "p.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), any("\r=1+1" in row["note"] for row in rows)) == (3, True)


def test_data_on_standard_output_is_utf8(run, tmp_path):
    table(1).assign(id="Łódź").to_csv(file := tmp_path / "new.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-m", "rung", "predict", run, file],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert "\nŁódź," in done.stdout.decode()


def compiled(text, folder, packages=""):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is absent")
    document = rf"\documentclass{{article}}{packages}\begin{{document}}{text}\end{{document}}"
    (folder / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return re.findall(r"(?m)^!.*", done.stdout.decode(errors="replace"))


def test_tables_for_a_paper_hold_any_name(tmp_path):
    rung.fit(
        case("latex-and-escapes/data.csv"),
        "<em>y",
        order=["<u>lo$\\x{$", "=mid", "@hi\x1b[2J[/b]"],
        formula="`=SUM(A1)` + `[mg] dose` + `*star<i>`",
        out=tmp_path / "run",
        quiet=True,
    )
    for file in (*(tmp_path / "run/tables").iterdir(), tmp_path / "run/report.html"):
        assert "\x1b" not in file.read_text()
    latex = (tmp_path / "run/tables/estimates.tex").read_text()
    assert "\n{[}mg] dose" in latex
    assert "\n{*}star" in latex
    assert compiled(latex, tmp_path) == []


@pytest.mark.parametrize("packages", ["", r"\usepackage[T1]{fontenc}"])
def test_latex_takes_any_character(packages, tmp_path):
    letters = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2300), 0x6771, 0x1F600]))
    rows = [[Cell(letters[start : start + 40])] for start in range(0, len(letters), 40)]
    assert compiled(as_latex_with_note(Table("", ["x"], rows)), tmp_path, packages) == []


def with_cell(name, value, rows=1):
    frame = table(90).astype({name: object})
    frame.loc[: rows - 1, name] = value
    return frame


GRADES = pd.Series([1, 2, 3, 4, 5] * 18)
TROUBLES = {
    "unknown order": table(90).assign(grade=["pine", "it's, oak", "e\x1blm\u200c"] * 30),
    "negative order": table(90).assign(grade=["-x", "-y", "-z"] * 30),
    "slip": with_cell("grade", "mediun"),
    "word among numbers": table(90).assign(
        grade=GRADES.astype(object).mask(GRADES.index == 3, "-n")
    ),
    "code": table(90).assign(grade=GRADES.mask(GRADES.index < 4, 99)),
    "negative code": table(90).assign(grade=GRADES.mask(GRADES.index < 4, -99)),
    "far number": table(90).assign(grade=GRADES.mask(GRADES.index < 2, -500)),
    "no answer": table(90).assign(grade=["1 low", "2 mid", "3 high", "9 don't know", "2 mid"] * 18),
    "bad number": with_cell("age", "-?-"),
    "failed formula": with_cell("age", "#DIV/0!"),
    "two readings": table(90)[["grade"]].assign(
        age=[f"{row % 9 + 1}.{row:03}" if row % 3 else str(900 + row) for row in range(90)]
    ),
    "dates": table(90).assign(day=["01/02/2024", "03/04/2024", "05/06/2024"] * 30),
    "same name": pd.concat([table(90), table(90, 1)[["grade"]]], axis=1),
}
_FLAG = "--(?:order|ignore-label|relabel|missing|category|decimal|dates|drop)"
_ADVICE = rf"""{_FLAG}[ =](?:'[^']*'|"[^"]*"|[^\s'"])+"""


def advised_in(message):
    """Each flag that comes with a value, as a shell would pass it on."""
    found = (shlex.split(each.rstrip(".,")) for each in re.findall(_ADVICE, message))
    return [words for words in found if words[-1] not in ("to", "if", "that", "overrides")]


@pytest.mark.parametrize("trouble", TROUBLES)
def test_each_flag_that_a_refusal_prints_lifts_it(trouble, cli, tmp_path):
    TROUBLES[trouble].to_csv(file := tmp_path / "t.csv", index=False)
    command = ["inspect", file, "--target", "grade"]
    refusal = cli(*command)
    assert refusal.code == 2
    assert advised_in(refusal.err)
    for advice in advised_in(refusal.err):
        done = cli(*command, *advice)
        assert done.code == 0, (advice, done.err)


def test_advice_on_a_judges_failures(cli):
    command = ["score", case("score-advice-loop/scores.csv"), "--truth", "human"]
    command += ["--predicted", "judge", "--json"]
    (advice,) = advised_in(cli(*command).err)
    done = cli(*command, *advice)
    assert (done.json["rows"], done.json["metrics"]["mae"]) == (54, pytest.approx(1 / 3))
    assert "Left out 6 rows" in done.err
