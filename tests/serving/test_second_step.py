"""Another list, a retake, the next day. `page/rules.test.js` tries the same rules at random."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver import Keys
from serving.browsing import (
    answer,
    column,
    downloaded,
    drop,
    held_request,
    opened,
    saved,
    settled,
    typed,
    written,
)
from serving.running import served
from support import case, picture, reviews, save, table, wait_for

import rung

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")


@pytest.fixture
def clinic(tmp_path):
    for name, level in (("ann", 0), ("bob", 4)):
        save(picture(level, 7), tmp_path / f"{name}/left.png")
    lists = {
        "bare": "Ann,left.png,3\nBob,left.png,4",
        "monday": "Ann,ann/left.png,3",
        "tuesday": "Bob,bob/left.png,4",
    }
    for name, rows in lists.items():
        written(tmp_path / f"{name}.csv", f"patient,photo,age\n{rows}\n")
    return tmp_path


def dropped(page, *paths):
    drop(page, *paths)
    page.wait_for_timeout(50)
    expect(page.locator("#drop")).not_to_have_attribute("aria-busy", "true")
    expect(page.locator("#summary")).not_to_contain_text("waiting")


def photograph_of(page, batch, patient):
    page.get_by_role("button", name=batch, exact=True).click()
    page.get_by_role("button", name=patient, exact=True).click()
    expect(page.locator("#case-name")).to_have_text(patient)
    text = page.inner_text("#case-files")
    page.keyboard.press("Escape")
    return text.removeprefix("Photograph: ")


def test_one_name_for_two_patients_is_a_question(browser, mixed_model, clinic):
    with opened(browser, mixed_model) as page:
        for name in ("bare.csv", "ann", "bob"):
            dropped(page, clinic / name)
            expect(page.get_by_role("button", name="No grade (2)")).to_be_visible()
        question = page.locator("#messages .review", has_text="of Bob?")
        expect(question.locator("img")).to_have_count(2)
        question.get_by_role("button", name="bob/left.png").click()
        settled(page, "bare.csv: 2 cases")
        found = downloaded(page)["expected"]
    own = mixed_model.predict_table([{"photo": str(clinic / "bob/left.png"), "age": 4}])
    assert (np.isnan(found[0]), found[1]) == (True, pytest.approx(own["expected"][0], abs=1e-4))


def test_lone_photographs_wait_for_their_folders(browser, mixed_model, clinic):
    with opened(browser, mixed_model) as page:
        for name in ("monday.csv", "tuesday.csv", "bob/left.png", "ann/left.png"):
            dropped(page, clinic / name)
        assert photograph_of(page, "monday.csv", "Ann") == ""
        dropped(page, clinic / "ann", clinic / "bob")
        assert photograph_of(page, "monday.csv", "Ann") == "ann/left.png"
        assert photograph_of(page, "tuesday.csv", "Bob") == "bob/left.png"
        expect(page.get_by_role("alert")).to_be_empty()


def test_each_list_reads_its_own_folder_or_archive(browser, mixed_model, clinic):
    for name in ("ann", "bob"):
        written(clinic / name / "list.csv", f"patient,photo,age\n{name},left.png,3\n")
    with zipfile.ZipFile(clinic / "cy.zip", "w") as archive:
        archive.write(save(picture(2, 1), clinic / "other.png"), "left.png")
        archive.writestr("cy.csv", "patient,photo,age\ncy,left.png,3\n")
    with opened(browser, mixed_model) as page:
        dropped(page, clinic / "ann", clinic / "bob", clinic / "cy.zip")
        dropped(page, clinic / "cy.zip")
        assert photograph_of(page, "bob/list.csv", "bob") == "bob/left.png"
        assert photograph_of(page, "cy.csv", "cy") == "left.png"
        expect(page.locator("#batches button")).to_have_count(3)


def test_a_photograph_is_graded_only_once_it_is_shown_and_stays_so(browser, image_model, clinic):
    listed = written(clinic / "list.csv", "patient,file\nAnn,ann/left.png\nBob,bob/left.png\n")
    with opened(browser, image_model) as page:
        dropped(page, clinic / "ann", clinic / "bob")
        with held_request(page):
            page.get_by_role("button", name="ann/left.png").click()
            page.keyboard.press("3")
            expect(page.locator("#yours")).to_have_text("Your grade:")
        expect(page.locator("#level-0")).to_be_enabled()
        page.keyboard.press("1")
        drop(page, listed)
        expect(page.locator("#case-name")).to_have_text("Bob")
        expect(page.locator("#level-0")).to_be_enabled()
        page.keyboard.press("2")
        page.keyboard.press("Escape")
        settled(page, "list.csv: 2 cases, 2 decided")
        download = saved(page, clinic / "graded.csv")
    with opened(browser, image_model) as page:
        dropped(page, clinic / "ann", clinic / "bob")
        dropped(page, download)
        expect(column(page, 4)).to_have_text(["low", "medium"])


@pytest.fixture(scope="module")
def essay_model():
    essays = reviews(150)
    scores = {"ideas": (essays["stars"] + essays.index % 3) / 2, "style": essays["stars"]}
    rows = essays[["review"]].assign(**scores)
    return rung.fit(rows, targets="ideas,style", text="review", effort="quick", quiet=True)


def test_what_is_typed_is_recorded_whatever_has_the_focus(browser, essay_model, tmp_path):
    for name in ("ann", "bob", "cy"):
        written(tmp_path / f"{name}.txt", f'"It was superb, said {name}.\n' + "So, very.\n" * 200)
    with opened(browser, essay_model) as page:
        dropped(page, *tmp_path.glob("*.txt"))
        settled(page, "Texts: 3 cases")
        page.get_by_role("button", name="ann.txt").click()
        page.locator("#evidence dd").last.click(position={"x": 5, "y": 5})
        page.keyboard.press("PageDown")
        scrolled = page.evaluate("evidence.scrollTop")
        page.keyboard.type("1,5\n")
        assert page.evaluate("evidence.scrollTop") == scrolled > 0
        page.keyboard.type("2")
        page.keyboard.type("2.0")
        page.dblclick("#confirm")
        page.keyboard.type("t3")
        for _ in range(9):
            page.keyboard.down("Backspace")
        page.keyboard.up("Backspace")
        for key in ("Control+z", "Control+z", "Control+y", "Control+y", "Escape"):
            page.keyboard.press(key)
        found = downloaded(page)
    assert found[["ideas", "style"]].fillna(0).to_numpy().tolist() == [[1.5, 2], [2, 0], [0, 0]]


@pytest.fixture(scope="module")
def credit_model():
    return rung.fit(case("page-resume/train.csv"), "Rating", learner="ridge", quiet=True)


def decide(page, *grades):
    page.locator("#rows button").first.click()
    for grade in grades:
        page.locator("#level-buttons").get_by_role("button", name=grade, exact=True).click()
    page.keyboard.press("Escape")


def test_a_download_comes_back_sorted_commented_and_corrected(browser, credit_model, tmp_path):
    new = pd.read_csv(case("page-resume/new.csv"), dtype=str, keep_default_na=False)
    low, high = credit_model.levels[0], credit_model.levels[-1]
    with opened(browser, credit_model) as page:
        dropped(page, case("page-resume/new.csv"))
        decide(page, *[low, high] * 12)
        first = downloaded(page, tmp_path / "first.csv", keep_default_na=False).astype(str)
    assert first[["cash", "phone"]].equals(new[["cash", "phone"]].astype(str))
    assert credit_model.calibrated(tmp_path / "first.csv").results["rows"] == 24
    first.insert(7, "comment", "fine")
    first.loc[:2, "Rating"] = [low.lower(), low, "ask Ann"]
    first[::-1].to_csv(tmp_path / "second.csv", index=False)
    with opened(browser, credit_model) as page:
        dropped(page, tmp_path / "second.csv")
        settled(page, f"second.csv: {len(new)} cases, 23 decided")
        expect(page.locator("#messages")).to_contain_text("'ask Ann' is not on the scale")
        second = downloaded(page)[::-1]
    assert sorted(second) == sorted(first)
    assert second["Rating"].tolist()[:4] == [low, low, "ask Ann", high]


def test_the_browser_keeps_grades_and_no_inputs(browser, credit_model):
    with opened(browser, credit_model) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        dropped(page, case("page-resume/new.csv"))
        decide(page, *credit_model.levels[:2])
        assert "Firm" not in page.evaluate("JSON.stringify(localStorage)")
        page.reload()
        expect(page.locator("#kept")).to_contain_text("keeps 2 grades")
        dropped(page, case("page-resume/new.csv"))
        expect(page.locator("#summary")).to_contain_text("2 decided")
        page.click("#forget")
        assert page.evaluate("localStorage.length") == 0
        page.locator("#one summary").click()
        typed(page, ratio="1,130\n")
        expect(page.locator("#latest")).to_contain_text("'1,130' has two readings")
        typed(page, ratio="1,13\n")
        expect(page.locator("#latest")).to_contain_text("“1,13” was read as 1.13")


def test_a_workbook_comes_back_as_it_came(browser, dated_model, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "size", "age", "seen", "note"])
    for number, day, note in ((7, "2014-11-05", "=1+1"), (8, "2014-02-06", "Müller")):
        book.active.append([number, 0.5, 60, pd.Timestamp(day), note])
        book.active.cell(number - 5, 1).number_format = "00000"
        book.active.cell(number - 5, 5).data_type = "s"
    book.save(tmp_path / "new.xlsx")
    with opened(browser, dated_model) as page:
        dropped(page, tmp_path / "new.xlsx")
        answer(page, "“colour”", label="None of them. Leave it empty")
        settled(page, "new.xlsx: 2 cases")
        page.locator("#headings").get_by_role("button", name="seen").click()
        expect(column(page, 2)).to_have_text(["00008", "00007"])
        page.fill("#search", "muller")
        expect(column(page, 2)).to_have_text(["00008"])
        assert downloaded(page)["seen"][0] == "2014-11-05"
        sheet = openpyxl.load_workbook(saved(page, tmp_path / "out.xlsx", "Download Excel")).active
        page.get_by_role("button", name="00008").click()
        page.get_by_role("button", name="Remove this row").click()
        settled(page, "new.xlsx: 1 case")
        page.locator("#listing").get_by_role("button", name="Undo").click()
        settled(page, "new.xlsx: 2 cases")
    cells = sheet[2][:5]
    assert [each.value for each in cells] == ["00007", 0.5, 60, pd.Timestamp("2014-11-05"), "=1+1"]
    assert (cells[3].number_format, cells[4].data_type) == ("yyyy-mm-dd", "s")
    assert len(dated_model.predict(tmp_path / "out.xlsx")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_download_comes_back_from_a_german_libreoffice(browser, kind, tmp_path):
    if not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    rows = table().assign(grade=lambda each: (each["size"].clip(-2, 2) * 2).round() / 2 + 3)
    model = rung.fit(rows, "grade", learner="ridge", quiet=True)
    table(4).drop(columns="grade").to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    with opened(browser, model) as page:
        dropped(page, tmp_path / "new.csv")
        decide(page, "3.5", "2", "1.5")
        expected = column(page, 3).all_inner_texts()
        saved(page, tmp_path / f"out.{kind}", "Download CSV" if kind == "csv" else "Download Excel")
    german = "Text - txt - csv (StarCalc):59,34,76,1,,1031"
    command = ["soffice", f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--headless"]
    command += [f"--infilter={german}"] * (kind == "csv")
    command += ["--convert-to", f"csv:{german}", "--outdir", "back", f"out.{kind}"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"LC_ALL": "de_DE.UTF-8"}, check=True)
    with opened(browser, model) as page:
        dropped(page, tmp_path / "back/out.csv")
        expect(column(page, 4)).to_have_text(["3.5", "2", "1.5", ""])
        assert column(page, 3).all_inner_texts() == expected


def test_a_report_names_rows_as_the_spreadsheet_does_and_speaks_in_points(tmp_path):
    rows = (
        table().drop(columns="id").assign(grade=lambda each: each["size"].round().clip(-2, 2) / 2)
    )
    rows.loc[100, "grade"] = -1 if rows["grade"][100] > 0 else 1
    rows.loc[5, ["size", "age", "colour"]] = rows.loc[100, ["size", "age", "colour"]]
    rows.loc[5, "grade"] = rows["size"].round().clip(-2, 2)[5] / 2
    rows.to_csv(tmp_path / "t.csv", index=False)
    rung.fit(tmp_path / "t.csv", "grade", learner="ridge", out=tmp_path / "run", quiet=True)
    worst = json.loads((tmp_path / "run/diagnostics.json").read_text())["mistakes"][0]
    assert worst["id"] == "row 102 of the spreadsheet"
    page = (tmp_path / "run/report.html").read_text()
    assert re.search(r"levels on average, which is [\d.]+ points", page)
    assert ">6, 101<" in page


@pytest.mark.slow
def test_the_main_path_in_firefox(mixed_model, clinic):
    """Playwright drives only its own build of Firefox."""
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("needs firefox and geckodriver")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(clinic))
    service = webdriver.FirefoxService(
        shutil.which("geckodriver"), service_args=["--host", "127.0.0.1"]
    )
    with served(mixed_model) as port, webdriver.Firefox(options, service) as firefox:
        firefox.implicitly_wait(30)
        firefox.get(f"http://127.0.0.1:{port}/")
        find = partial(firefox.find_element, "css selector")
        find("#inputs:not([hidden]) #files").send_keys(
            f"{clinic}/monday.csv\n{clinic}/ann/left.png"
        )
        wait_for(lambda: find("#summary").text == "monday.csv: 1 case", 30)
        find("#rows button").click()
        find("#level-0:enabled")
        webdriver.ActionChains(firefox).send_keys("3", Keys.BACKSPACE, "2", Keys.ESCAPE).perform()
        find("#download").click()
        file = clinic / "monday-graded.csv"
        wait_for(lambda: file.exists() and file.stat().st_size, 30)
    assert pd.read_csv(file)[["patient", "grade"]].to_numpy().tolist() == [["Ann", "medium"]]
