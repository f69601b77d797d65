"""The page in a real browser. Whatever looks like markup or a formula must stay text."""

import io
from contextlib import contextmanager

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving.running import png, served
from support import chromium, picture, reviews, table

import rung

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


@contextmanager
def opened(browser, model, token=None):
    with served(model, token) as port:
        page, events = browser.new_page(viewport={"width": 360, "height": 740}), []
        for kind in ("request", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(getattr(event, "url", event))))
        expect.set_options(timeout=30_000)
        page.goto(home := f"http://127.0.0.1:{port}/")
        yield page
        assert page.locator("img:not([src^='data:image/jpeg'])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert [each for each in events if not each.startswith((home, "data:", "blob:"))] == []
        page.close()


def choose(page, files):
    page.set_input_files(
        "#files", [{"name": name, "mimeType": "", "buffer": each} for name, each in files.items()]
    )


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return pd.read_csv(io.BytesIO(download.value.path().read_bytes()))


def test_a_table_by_keyboard_and_by_file(browser):
    order = ["=low", "medium", HOSTILE]
    frame = (
        table()
        .replace({"grade": {"low": "=low", "high": HOSTILE}, "colour": {"red": "<b>Red"}})
        .rename(columns={"age": "<i>age"})
    )
    model = rung.fit(frame, "grade", order=order, learner="linear", coverage=0.8, refer=HOSTILE)
    with opened(browser, model, "secret-token") as page:
        page.fill("#token", "secret-token")
        page.keyboard.press("Enter")
        page.get_by_label("size").focus()
        for text in ("1.5", "60", "<b>Red"):
            page.keyboard.type(text)
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator(".grade")).to_have_text(HOSTILE)
        expect(page.locator(".card")).to_contain_text("80% interval")
        expect(page.locator(".refer")).to_have_text(f"Refer: it may be {HOSTILE} or higher.")
        expect(page.locator(".reasons li").first).to_contain_text("size = 1.5▲ raises by")
        expect(page.locator(".card h3")).to_have_text("1.5 · 60 · <b>Red")

        page.click("#clear")
        choose(page, {"wrong.csv": b"a,b\n1,2\n"})
        expect(page.get_by_role("alert")).to_contain_text("has no column 'size'")
        new = frame[:70].astype({"size": object})
        new.loc[5, "size"], new.loc[6, "size"] = "big", 500
        choose(page, {"new.csv": new.to_csv(index=False).encode()})
        expect(page.locator("#summary")).to_contain_text("70 results")
        expect(page.locator(".card")).to_have_count(60)
        page.select_option("#sort", "doubt")
        expect(page.locator(".card h3").first).to_have_text("0005")
        expect(page.locator(".card").nth(1)).to_contain_text("A person should look")
        page.select_option("#sort", "lowest")
        found, expected = downloaded(page), model.predict_table(new.drop(5))
    assert found["prediction"][0] == "'=low"
    assert found["expected"][:69].tolist() == pytest.approx(sorted(expected["expected"]))
    assert "not a usable number" in found["error"][69]


def test_a_text(browser):
    model = rung.fit(reviews(), "stars", learner="ridge", encoder="tfidf", quiet=True)
    with opened(browser, model) as page:
        page.get_by_label("review").fill(f"the plot was superb {HOSTILE}")
        page.get_by_role("button", name="Grade").click()
        expect(page.locator(".grade")).to_have_text("Grade 3")
        expect(page.locator(".card h3")).to_contain_text(HOSTILE)
        expect(page.locator(".reasons li").first).to_contain_text("superb")
        choose(page, {"new.csv": b"review\nit was awful\nit was okay\n"})
        expect(page.locator(".grade")).to_have_text(["Grade 1", "Grade 2", "Grade 3"])


def test_photographs(browser, image_run):
    files = {
        f"{HOSTILE}.png": png(picture(0, 1)),
        "=1+1.png": png(picture(4, 2)),
        "black.png": png(Image.new("RGB", (48, 48))),
        "broken.png": b"no",
    }
    with opened(browser, rung.load(image_run)) as page:
        expect(page.locator("#drop")).to_contain_text("Drop photographs")
        choose(page, files)
        expect(page.locator(".card h3")).to_have_text(list(files))
        expect(page.locator(".grade").nth(1)).to_have_text("high")
        expect(page.locator(".card").nth(2)).to_contain_text("the image is blank")
        expect(page.locator(".card").nth(3)).to_contain_text("No grade")
        expect(page.locator("#progress")).to_be_hidden()
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6
        assert downloaded(page)["name"][1] == "'=1+1.png"
        page.evaluate(
            """bytes => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
                document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
            }""",
            list(files["=1+1.png"]),
        )
        expect(page.locator(".card h3").first).to_have_text("dropped.png")


def typed(page, **texts):
    for name, text in texts.items():
        page.get_by_label(name).focus()
        page.keyboard.press("Control+A")
        page.keyboard.type(text)


@pytest.fixture(scope="module")
def dated_model():
    frame = table()
    days = pd.Timestamp("2014-01-01") + pd.to_timedelta(frame["size"].rank() * 2 // 1, "D")
    return rung.fit(frame.assign(seen=days.dt.strftime("%m/%d/%y")), "grade", learner="linear")


@pytest.mark.parametrize(
    "change", [{"size": "2,10"}, {"size": "\u22120.2"}, {"seen": "9/9/14"}, {"colour": "rose"}]
)
def test_a_field_is_graded_as_a_files_cell_is(browser, dated_model, change):
    row = {"size": "0.5", "age": "60", "colour": "red", "seen": "2014-05-05"} | change
    with opened(browser, dated_model) as page:
        typed(page, **row)
        page.get_by_label("age").click()
        page.mouse.wheel(0, 120)
        page.keyboard.press("Enter")
        expect(page.locator(".card h3")).to_have_text(" · ".join(row.values()))
        found = downloaded(page)["expected"]
    assert found[0] == pytest.approx(dated_model.predict_table([row])["expected"][0])


def test_the_form_is_taken_at_the_click(browser, dated_model):
    with opened(browser, dated_model) as page:
        held = []
        page.route("**/predict*", lambda route: held.append(route), times=1)
        for size in ("-3", "3"):
            typed(page, size=size)
            page.keyboard.press("Enter")
        typed(page, size="0")
        held[0].continue_()
        expect(page.locator(".card h3")).to_have_text(["3", "-3"])
        expect(page.locator(".grade")).to_have_text(["high", "low"])


def test_a_photograph_keeps_its_name_when_the_next_is_chosen(browser, photos, vit):
    frame = pd.DataFrame([(str(each), each.parent.name) for each in photos.glob("*/*.png")])
    frame = frame.set_axis(["photo", "grade"], axis=1).assign(age=frame.index % 7)
    mixed_model = rung.fit(frame, "grade", use="photo,age", encoder=str(vit), learner="ridge")

    def choose_photograph(name, level):
        file = {"name": name, "mimeType": "", "buffer": png(picture(level))}
        page.set_input_files("#fields [type=file]", file)

    with opened(browser, mixed_model) as page:
        held = []
        page.route("**/predict*", lambda route: held.append(route), times=1)
        choose_photograph("ann.png", 0)
        with page.expect_request("**/predict*"):
            page.get_by_role("button", name="Grade").press("Enter")
        choose_photograph("bob.png", 4)
        held[0].continue_()
        expect(page.locator(".card h3")).to_have_text("ann.png")


def test_an_open_page_is_not_graded_by_another_model(browser, dated_model):
    other = rung.fit(table(), "grade", order=["high", "medium", "low"], learner="linear")
    page = browser.new_page()
    with served(dated_model) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        typed(page, size="3")
    with served(dated_model, port=port):
        page.keyboard.press("Enter")
        expect(page.locator(".card")).to_have_count(1)
    with served(other, port=port):
        page.get_by_role("button", name="Grade").press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("another model")
    expect(page.locator(".card")).to_have_count(1)
    page.close()
