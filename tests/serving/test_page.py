"""The page in a real browser. Whatever looks like markup or a formula must stay text."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from serving.browsing import (
    AXE,
    HOSTILE,
    answer,
    both_widths,
    column,
    downloaded,
    drop,
    opened,
    settled,
    typed,
    written,
)
from serving.running import served
from support import expects, picture, save, table

import rung


@both_widths
@expects("Intervals rest on too few", "Left out of the calibration", "Too few cases for --refer")
def test_a_workbook_is_searched_decided_and_taken_away_as_labels(
    browser, table_model, size, tmp_path
):
    new = table(70, seed=1).drop(columns="grade").astype({"size": object}).assign(note=HOSTILE)
    new.loc[5, "size"], new.loc[6, "size"] = "big", 500
    new.to_excel(tmp_path / "new.xlsx", index=False)
    expected = table_model.predict_table(new.drop(5))
    with opened(browser, table_model, size) as page:
        drop(page, tmp_path / "new.xlsx", written(tmp_path / "scan.pdf", b"%PDF-1.4"))
        settled(page, "new.xlsx: 70 cases")
        expect(page.get_by_role("alert")).to_contain_text("cannot read them: scan.pdf")
        page.get_by_role("button", name="Dismiss").click()
        page.get_by_role("button", name="No grade (1)").click()
        expect(column(page, 1)).to_have_text(["7"])
        page.get_by_role("button", name="Review (").click()
        expect(page.locator("#rows tr", has_text="0006")).to_contain_text("Needs review")
        page.get_by_role("button", name="All (70)").click()
        page.locator("#headings").get_by_role("button", name="Grade", exact=True).click()
        sound = expected[expected["review"] == ""]
        expect(column(page, 2).first).to_have_text(sound["id"][sound["expected"].idxmax()])
        page.fill("#search", "0042")
        page.get_by_role("button", name="0042").press("Enter")
        expect(page.locator("#case .reasons li").first).to_contain_text("by")
        expect(page.locator("#case")).to_contain_text("new.xlsx, row 44")
        expect(page.locator("#case .interval")).to_contain_text("about 80 of 100")
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="0042")).to_be_focused()
        page.fill("#search", "")
        page.get_by_role("button", name="Row", exact=True).click()
        page.get_by_role("button", name="0000").click()
        for key in ("Enter", "2", "1", "Backspace", "ArrowRight", *"123" * 9):
            page.keyboard.press(key)
        page.keyboard.press("Escape")
        page.locator("#headings").get_by_role("button", name="Doubt").click()
        found = downloaded(page, tmp_path / "labels.csv")
    assert list(found)[:7] == [*new, "grade", "prediction"]
    assert found["id"].tolist() == new["id"].tolist()
    assert found["expected"].drop(5).tolist() == pytest.approx(
        expected["expected"].tolist(), abs=1e-8
    )
    assert "not a usable number" in found["error"][5]
    assert found["grade"][:5].fillna("").tolist() == [
        found["prediction"][0],
        "medium",
        "",
        "'=low",
        "medium",
    ]
    pd.read_csv(tmp_path / "labels.csv", dtype=str).drop(5).to_csv(
        tmp_path / "sound.csv", index=False
    )
    assert table_model.calibrated(tmp_path / "sound.csv").results["rows"] == 28
    again = rung.fit(
        tmp_path / "sound.csv", "grade", order=table_model.levels, learner="linear", drop="note"
    )
    assert list(again.results["data"]["columns"]) == ["size", "age", "colour"]


@both_widths
def test_the_form_starts_from_a_result_and_shows_what_changed(browser, table_model, size):
    with opened(browser, table_model, size, "secret-token") as page:
        page.keyboard.type("\u201cwrong\u201d\n")
        expect(page.locator("#unlock")).to_contain_text("does not take that token")
        page.keyboard.type("\u201csecret-token\u201d\n")
        typed(page, size="1.5", age="60", colour="red")
        page.dblclick("#grade")
        expect(page.locator("#latest .grade")).to_have_text(HOSTILE)
        expect(page.locator("#latest .refer")).to_contain_text(f"it may be {HOSTILE} or higher.")
        expect(page.locator("#latest .reasons li").first).to_contain_text("size = 1.5▲ raises by")
        settled(page, "The form: 1 case")
        expect(page.locator("#grade")).to_be_focused()
        expect(page.locator("#latest .grade")).to_be_in_viewport()
        page.get_by_role("button", name="Empty the form").click()
        page.get_by_role("button", name="Case 1").click()
        page.get_by_role("button", name="Change it in the form").click()
        page.keyboard.press("Control+A")
        page.keyboard.type("-2\n")
        expect(page.locator("#latest .changes")).to_have_text("size: 1.5 → -2")
        expect(page.locator("#latest")).to_contain_text(f"goes from {HOSTILE} to =low")
        typed(page, colour="mauve\n")
        expect(page.locator("#latest")).to_contain_text("training never saw its value of 'colour'")
        expect(page.locator("#latest .grade")).to_have_text("Needs review")


@pytest.mark.parametrize("change", [{"size": "2,10"}, {"size": "\u22120.2"}, {"seen": "19/9/14"}])
def test_a_field_is_graded_as_a_files_cell_is(browser, dated_model, change):
    row = {"size": "0.5", "age": "60", "colour": "red", "seen": "2014-05-05"} | change
    with opened(browser, dated_model) as page:
        typed(page, **row)
        page.keyboard.press("Enter")
        settled(page, "The form: 1 case")
        found = downloaded(page)["expected"]
    assert found[0] == pytest.approx(dated_model.predict_table([row])["expected"][0])


def test_the_page_asks_for_columns_and_the_order_of_dates(browser, dated_model, tmp_path):
    file = written(
        tmp_path / "odd.csv",
        "Height;years;colour;seen\n0,5;61;red;02/03/2014\n-1,25;40;blue;05/04/2014\n",
    )
    with opened(browser, dated_model) as page:
        drop(page, file)
        expect(page.locator("#messages")).to_contain_text("odd.csv lacks 'size', 'age'")
        expect(page.get_by_role("alert")).to_be_in_viewport()
        answer(page, "“size”", "Height")
        expect(page.locator("#messages")).to_contain_text("odd.csv lacks 'age'.")
        answer(page, "“age”", "years")
        answer(page, "How are its dates written", "month-first")
        expect(page.get_by_role("button", name="No grade (0)")).to_be_visible()
        settled(page, "odd.csv: 2 cases")
        found = downloaded(page, sep=";", decimal=",")
    plain = {
        "size": [0.5, -1.25],
        "age": [61, 40],
        "colour": ["red", "blue"],
        "seen": ["2014-02-03", "2014-05-04"],
    }
    assert found["expected"].tolist() == pytest.approx(
        dated_model.predict_table(plain)["expected"].tolist(), abs=1e-8
    )
    assert found["size"].tolist() == [0.5, -1.25]


def test_a_large_file_is_stopped_resumed_and_searched(browser, table_model, tmp_path):
    table(10_000, seed=2).to_csv(tmp_path / "big.csv", index=False)
    with opened(browser, table_model) as page:
        held = []
        page.route("**/predict*", lambda route: held.append(route), times=1)
        drop(page, tmp_path / "big.csv")
        expect(page.locator("#doing")).to_have_text("big.csv: 0 of 10,000")
        page.click("#stop")
        expect(page.locator("#working")).to_be_hidden()
        settled(page, "big.csv: 10,000 cases, 10,000 waiting")
        page.click("#go-on")
        page.get_by_label("Search").press_sequentially("4321")
        settled(page, "big.csv: 10,000 cases")
        expect(page.get_by_label("Search")).to_be_focused()
        expect(
            page.locator("#rows tr", has=page.get_by_role("button", name="4321"))
        ).to_contain_text("4323")
        page.fill("#search", "")
        expect(page.locator("#rows tr")).to_have_count(50)
        expect(page.locator("#about-download")).to_contain_text("checked_grade")


@both_widths
def test_texts_are_shown_whole_with_their_spreadsheets_rows(browser, text_model, size, tmp_path):
    long = "the plot was\n" + "so very really quite " * 40 + f"superb {HOSTILE}"
    pd.DataFrame({"review": [long, "it was awful"], "by": ["Ann", "Bob"]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    with opened(browser, text_model, size) as page:
        drop(page, tmp_path / "a.csv", written(tmp_path / "b.csv", "review\nit was okay\n"))
        settled(page, "a.csv: 2 cases")
        expect(column(page, 1)).to_have_text(["Row 2", "Row 3"])
        page.get_by_role("button", name="Row 2").click()
        expect(page.locator("#evidence dd").first).to_have_text(long)
        page.keyboard.press("3")
        expect(page.locator("#case .grade")).to_have_text("Grade 1")
        expect(page.locator("#case .reasons li").first).to_contain_text("awful")
        page.keyboard.press("Escape")
        page.get_by_role("button", name="b.csv").click()
        settled(page, "b.csv: 1 case")
        assert downloaded(page)["review"].tolist() == ["it was okay"]
        page.get_by_role("button", name="a.csv").click()
        found = downloaded(page, tmp_path / "half.csv")
        drop(page, tmp_path / "half.csv")
        settled(page, "half.csv: 2 cases, 1 decided")
        pd.testing.assert_frame_equal(downloaded(page), found)
    assert found["stars"].fillna(0).tolist() == [3, 0]
    assert list(found)[:4] == ["review", "by", "stars", "model_prediction"]


@both_widths
def test_photographs_and_their_list_come_in_any_order(browser, image_model, size, tmp_path):
    for name, level in (("ann/left", 0), ("bob/left", 4), (f"{HOSTILE}", 2)):
        save(picture(level, 7), tmp_path / f"clinic/{name}.png")
    written(tmp_path / "clinic/broken.png", b"no")
    written(tmp_path / "clinic/notes.txt", "Bring the second camera on Monday\n")
    listed = written(
        tmp_path / "list.csv", "file,patient\nbob/left.png,Bob\nann/left.png,Ann\nlate.png,Cy\n"
    )
    with opened(browser, image_model, size) as page:
        drop(page, tmp_path / "clinic")
        settled(page, "Photographs: 4 cases")
        page.get_by_role("button", name="clinic/ann/left.png").click()
        expect(page.locator(".layers img")).to_have_count(2)
        frame, heat = page.locator(".frame"), page.locator(".layers img").last
        assert frame.bounding_box()["width"] > 0.6 * size[0]
        expect(heat).to_have_css("opacity", "0")
        page.keyboard.type("hz")
        expect(heat).to_have_css("opacity", "1")
        assert heat.bounding_box()["width"] > 2.5 * frame.bounding_box()["width"]
        page.keyboard.press("2")
        page.keyboard.press("Escape")
        drop(page, listed)
        settled(page, "list.csv: 3 cases, 1 decided")
        expect(column(page, 4)).to_have_text(["", "medium", ""])
        expect(page.locator("#messages")).to_contain_text("lacks: late.png")
        drop(page, written(tmp_path / "late.png", b"damaged"))
        expect(page.locator("#rows [title*='is no JPEG']")).to_be_attached()
        drop(page, save(picture(2, 9), tmp_path / "late.png"))
        expect(page.get_by_role("button", name="No grade (0)")).to_be_visible()
        settled(page, "list.csv: 3 cases, 1 decided")
        found = downloaded(page)
        page.get_by_role("button", name="Photographs").click()
        settled(page, "Photographs: 2 cases")
    paths = [tmp_path / each for each in ("clinic/bob/left.png", "clinic/ann/left.png", "late.png")]
    assert found["expected"].tolist() == pytest.approx(
        image_model.predict_table(paths)["expected"].tolist(), abs=1e-4
    )


def test_strange_photographs_in_an_archive_get_a_warning_and_no_confident_grade(
    browser, image_model, tmp_path
):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for number in range(6):
            Image.new("RGB", (48 + number, 48), "white").save(file := io.BytesIO(), "PNG")
            archive.writestr(f"x/{number}.png", file.getvalue())
    with opened(browser, image_model) as page:
        drop(page, tmp_path / "all.zip")
        expect(column(page, 3)).to_have_text(["Needs review"] * 6)
        expect(page.locator("#messages")).to_contain_text("6 of 6 are unlike")
        page.get_by_role("button", name="x/0.png").click()
        page.keyboard.press("Enter")
        expect(page.locator("#case-name")).to_have_text("x/0.png")
        expect(page.locator("#case .levels")).to_be_hidden()


@both_widths
def test_a_mixed_model_waits_for_its_list_and_keeps_a_photograph_in_the_form(
    browser, mixed_model, size, tmp_path
):
    photo = save(picture(4, 1), tmp_path / "bob.png")
    with opened(browser, mixed_model, size) as page:
        drop(page, photo)
        expect(page.get_by_role("alert")).to_contain_text("No list names 1 photograph yet")
        page.get_by_role("button", name="Dismiss").click()
        drop(page, written(tmp_path / "list.csv", "photo,age\nbob,3\n,4\n"))
        settled(page, "list.csv: 2 cases")
        page.get_by_role("button", name="Row 2").click()
        expect(page.locator(".layers img").first).to_be_visible()
        page.get_by_role("button", name="Change it in the form").click()
        typed(page, age="5\n")
        page.get_by_role("button", name="The form", exact=True).click()
        settled(page, "The form: 1 case")
        found = downloaded(page)
    assert found["expected"][0] == pytest.approx(
        mixed_model.predict_table([{"photo": str(photo), "age": 5}])["expected"][0], abs=1e-4
    )


@expects("Separation", "alone gives the label")
def test_a_long_scale_is_typed(browser, tmp_path):
    frame = table().assign(grade=lambda each: (5 * each["size"] + 20).round().clip(12, 28))
    frame[:2].drop(columns="grade").to_csv(tmp_path / "new.csv", index=False)
    with opened(browser, rung.fit(frame, "grade", learner="linear")) as page:
        drop(page, tmp_path / "new.csv")
        settled(page, "new.csv: 2 cases")
        page.get_by_role("button", name="0000").click()
        page.keyboard.type("17\n\n")
        page.keyboard.press("Escape")
        found = downloaded(page)
    assert found["grade"].tolist() == [17, found["prediction"][1]]


def test_work_is_never_lost_unasked(browser, dated_model):
    other = rung.fit(table(), "grade", order=["high", "medium", "low"], learner="linear")
    page, asked = browser.new_page(), []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    with served(dated_model) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        typed(page, size="3\n")
        settled(page, "The form: 1 case")
    page.click("#clear")
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    assert asked == ["confirm", "beforeunload"]
    with served(dated_model, "another-token", port):
        typed(page, size="2\n")
        expect(page.locator("#unlock")).to_contain_text("Your work is kept")
        page.keyboard.type("another-token\n")
        settled(page, "The form: 2 cases")
    with served(other, port=port):
        typed(page, size="1\n")
        expect(page.get_by_role("alert")).to_contain_text("another model")
        assert np.isnan(downloaded(page)["expected"]).tolist() == [False, False, True]
    page.click("#download")
    expect(page.get_by_role("alert")).to_contain_text("your grades are still here")
    page.close()


@both_widths
@pytest.mark.parametrize("kind", ["table", "mixed"])
def test_an_accessibility_checker_finds_nothing_serious(browser, kind, size, request, tmp_path):
    if not AXE.exists():
        pytest.skip("needs axe-core; run npm install")
    table(3).assign(photo=["a.png", "b.png", ""]).to_csv(tmp_path / "new.csv", index=False)
    with opened(browser, request.getfixturevalue(f"{kind}_model"), size) as page:

        def faults():
            found = page.evaluate("axe.run()")["violations"]
            return [
                (each["id"], each["nodes"][0]["html"])
                for each in found
                if each["impact"] in ("serious", "critical")
            ]

        page.evaluate(AXE.read_text())
        typed(page, age="3\n")
        drop(
            page,
            tmp_path / "new.csv",
            save(picture(), tmp_path / "a.png"),
            written(tmp_path / "x.pdf", "x"),
        )
        settled(page, "new.csv: 3 cases")
        assert faults() == []
        page.locator("#rows button").first.press("Enter")
        expect(page.locator("#case .reasons")).to_be_attached()
        assert faults() == []


def test_checked_grades_are_the_labels_of_a_download(dated_model):
    rows = table(60, seed=1).assign(seen="2014-05-05")
    rows["checked_grade"] = rows["grade"].where(rows.index < 40)
    download = pd.concat([rows, dated_model.predict_table(rows).iloc[:, 1:]], axis=1)
    assert dated_model.calibrated(download).results["rows"] == 40
    assert list(rung.inspect(download, target="checked_grade")["columns"])[:3] == [
        "size",
        "age",
        "colour",
    ]
    assert {"grade", "expected"}.isdisjoint(
        rung.inspect(download, target="checked_grade")["columns"]
    )


@both_widths
@expects("Separation", "alone gives the label")
def test_several_targets_are_decided_in_turn_and_resumed(browser, size, tmp_path):
    frame = table().assign(band=lambda rows: (rows["age"] > 50) + 4)
    model = rung.fit(frame, targets="grade,band", refer="grade>=high,band>=5", learner="linear")
    new = table(30, seed=1).drop(columns="grade")
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = model.predict_table(new)
    with opened(browser, model, size) as page:
        expect(page.locator("#scale")).to_contain_text("high for grade; 4, 5 for band")
        drop(page, tmp_path / "new.csv")
        settled(page, "new.csv: 30 cases")
        expect(column(page, 5)).to_have_text(list(map(str, expected["band_prediction"])))
        page.get_by_role("button", name="0000").click()
        page.keyboard.press("3")
        expect(page.locator("#deciding")).to_contain_text("Your band:")
        expect(page.locator("#case .reasons li").first).to_contain_text("age")
        for key in ("4", "1", "5", "Backspace"):
            page.keyboard.press(key)
        expect(page.locator("#case-name")).to_have_text("0001")
        page.keyboard.press("Escape")
        found = downloaded(page, tmp_path / "labels.csv")
        drop(page, tmp_path / "labels.csv")
        expect(page.locator("#summary")).to_contain_text("labels.csv: 30 cases")
        expect(column(page, 6).first).to_have_text("4")
        expect(column(page, 4).nth(1)).to_have_text("low")
    assert found[["grade", "band"]][:2].fillna(0).to_numpy().tolist() == [["high", 4], ["low", 0]]
    assert found["refer"].tolist() == expected["refer"].tolist()
    labelled = found.assign(grade=found["grade_prediction"], band=found["band_prediction"])
    again = rung.fit(labelled, targets="grade,band", learner="linear").results["targets"]
    assert list(again["band"]["data"]["columns"]) == ["size", "age", "colour"]
