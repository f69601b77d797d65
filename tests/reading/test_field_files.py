"""Files from other countries, systems and programs, and files that are far too large inside."""

import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import case, picture, table

import rung
from rung._settings import FileSettings
from rung.reading import pictures
from rung.reading.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")


def cells(path):
    return read_table(path, FileSettings()).cells


@pytest.mark.parametrize("page", ["cp1251", "cp932"])
def test_a_code_page_is_found_and_named(page):
    file = case(f"code-pages/{page}.csv")
    found = rung.inspect(file, target="y")
    assert found["levels"] == rung.inspect(file, target="y", encoding=page)["levels"]
    assert (found["counts"], page in found["notes"][0]) == ([15] * 4, True)


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("cp1252", "léger modéré sévère"),
        ("cp1252", "£5 25°C µg"),
        ("cp1252", "naïve café résumé"),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва Казань Омск"),
        ("cp1253", "κακό μέτριο καλό"),
        ("cp1254", "kötü düşük yüksek"),
        ("cp932", "軽度 中等度 重度"),
        ("cp949", "낮음 보통 높음"),
        ("gb18030", "不满意 一般 满意"),
    ],
)
def test_a_few_words_among_many_numbers(page, words, tmp_path):
    frame = table(300).assign(place=words.split() * 100)
    frame.to_csv(file := tmp_path / "t.csv", index=False, encoding=page)
    assert cells(file)["place"].tolist() == frame["place"].tolist()


def test_zips_from_a_mac_and_from_windows():
    mac = rung.inspect(case("mac-zip/photos.zip"))
    assert (mac["levels"], mac["counts"]) == (["léger", "modéré", "sévère"], [4] * 3)
    windows = rung.inspect(case("windows-zip/photos.zip"))
    assert (windows["levels"], windows["counts"]) == ([0, 1, 2], [10] * 3)


@pytest.mark.parametrize(("on_disk", "listed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_match_in_either_form(on_disk, listed, tmp_path):
    names = [f"œil é{number}.png" for number in range(4)]
    for number, name in enumerate(names):
        picture(number, number).save(tmp_path / unicodedata.normalize(on_disk, name))
    frame = pd.DataFrame({"image": [unicodedata.normalize(listed, x) for x in names]})
    found = rung.inspect(frame.assign(y=[1, 2] * 2), target="y", images=tmp_path)
    assert (found["rows"], found["image_problems"]) == (4, [])


def test_rs_64_bit_integers():
    values = cells(case("r-files/integer64.rds"))["turnover"]
    assert values.tolist() == pd.read_csv(case("r-files/integer64.csv"))["turnover"].tolist()


def test_rs_labelled_text():
    found = rung.inspect(case("r-files/labelled-text.rds"), target="y")
    assert (found["rows"], found["skipped"], found["columns"]["g"]) == (599, 1, "category")


@pytest.mark.parametrize("name", ["scaled_column.rds", "with_function.RData", "zstd.rds"])
def test_other_files_of_r(name):
    found = rung.inspect(case(f"r-files/{name}"), target="grade")
    assert (found["rows"], found["columns"]["x"]) == (60, "number")


def test_a_forms_row_number_is_no_input():
    found = rung.inspect(case("form-row-index/kobo_via_r.csv"), target="y")
    assert (list(found["columns"]), found["left_out"]["X_index"]) == (["x"], "identifier")


@pytest.mark.parametrize(
    ("name", "cell"), [("far.ods", "BI1048122"), ("rep.ods", "A122"), ("note.xlsx", "XFD5")]
)
def test_a_far_cell_is_named(name, cell):
    with pytest.raises(rung.RungError, match=f"{name}: cell {cell} "):
        rung.inspect(case(f"far-cells/{name}"), target="y")


def test_far_cells_with_only_a_style_are_nothing():
    assert rung.inspect(case("far-cells/styled.xlsx"), target="y")["rows"] == 120


def test_what_an_ods_cell_can_hold(tmp_path):
    def text(words, more=""):
        return f"<table:table-cell {more}><text:p>{words}</text:p></table:table-cell>"

    def typed(kind, field, value):
        return f'<table:table-cell office:value-type="{kind}" office:{field}="{value}"/>'

    rest = typed("percentage", "value", 0.12) + typed("date", "date-value", "2024-01-31")
    rows = [
        "".join(map(text, ["ward", "share", "day"])),
        text('a<text:s text:c="2"/><text:span>b</text:span>', 'table:number-rows-spanned="2"')
        + rest,
        "<table:covered-table-cell/>" + rest,
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("table", "office", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(file := tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "")
        archive.writestr("content.xml", f"<a {spaces}><table:table>{body}</table:table></a>")
    assert cells(file).to_numpy().tolist() == [["a  b", 0.12, pd.Timestamp("2024-01-31")]] * 2


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("nps", "Detractor Passive Promoter"),
        ("nps_neutral", "Detractor Neutral Promoter"),
        ("errors", "No-error Minor Major"),
        ("avg", "bad avg good"),
        ("neg_ind_pos", "neg ind pos"),
        ("form_change", "much_worse somewhat_worse stayed_same somewhat_better much_better"),
        (
            "form_satisfied",
            "very_dissatisfied somewhat_dissatisfied neither_satisfied somewhat_satisfied "
            "very_satisfied",
        ),
        ("two_agencies", "B2 BB Baa2 A Aa2 AAA"),
    ],
)
def test_wordings(name, levels):
    found = rung.inspect(case(f"scales-not-known/{name}.csv"), target="y")
    assert found["levels"] == levels.split()


def test_a_stage_beside_its_parts_gets_a_sensible_guess():
    with pytest.raises(rung.RungError, match=r"--order T1a,T1b,T1c,T2,T2a,T2b,T3a$"):
        rung.inspect(case("scales-not-known/t_stage.csv"), target="y")


@pytest.mark.parametrize(
    "scale",
    [
        "no-damage|minor-damage|major-damage|destroyed",
        "No Damage|Affected (1-9%)|Minor (10-25%)|Major (26-50%)|Destroyed (>50%)",
        "No visible damage|Possibly damaged|Damaged|Destroyed",
        "Negligible to slight damage|Moderately Damaged|Highly Damaged|Completely Destroyed",
        "Possible Damage|Moderate Damage|Severe Damage|Destroyed",
        "None|Slight|Moderate|Extensive|Complete",
        "undamaged|slightly_damaged|heavily_damaged|collapsed",
        "Inspected|Restricted Use|Unsafe",
    ],
)
def test_scales_of_damage(scale):
    levels = scale.split("|")
    frame = table(60).assign(grade=np.resize(sorted(levels), 60))
    assert rung.inspect(frame, target="grade")["levels"] == levels


@pytest.mark.parametrize("name", ["zip", "What is your postal code?", "Q7"])
def test_a_remark_among_postal_codes_stops_nothing(name):
    codes = np.random.default_rng(0).integers(10_000, 99_999, 20).astype(str).tolist() * 6
    frame = table(120).assign(**{name: ["rather not say", *codes[1:]]})
    found = rung.inspect(frame, target="grade", group="none")
    assert found["columns"].get(name) != "number"
    assert found["rows"] == 120


def test_a_figure_by_postal_code_is_a_number():
    frame = table(60).rename(columns={"age": "age_by_zip", "size": "zip_population"})
    assert list(rung.inspect(frame, target="grade")["columns"].values())[:2] == ["number"] * 2


def test_heic_without_its_decoder_says_what_to_install(monkeypatch):
    pictures._register_heif.cache_clear()
    monkeypatch.setattr("rung._core.errors.find_spec", lambda name: None)
    assert pictures.is_picture(case("heic/turned.HEIC"))
    with pytest.raises(rung.RungError, match=r"Install rung\[heic\]"):
        pictures.open_picture(case("heic/turned.HEIC"))


def test_an_estimator_keeps_to_the_limit_on_levels():
    from sklearn.linear_model import LogisticRegression

    with pytest.raises(rung.RungError, match="at most"):
        rung.CornClassifier(LogisticRegression()).fit(np.zeros((1800, 1)), np.arange(1800) % 600)
