"""Driving the page in a real browser."""

import re
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect
from serving.running import served
from support import ROOT

HOSTILE = "<img src=x onerror=alert(1)>"
LAPTOP, PHONE = (1280, 720), (360, 740)
AXE = ROOT / "node_modules/axe-core/axe.min.js"
both_widths = pytest.mark.parametrize(
    "size", [LAPTOP, pytest.param(PHONE, marks=pytest.mark.slow)], ids=["laptop", "phone"]
)


@contextmanager
def opened(browser, model, size=LAPTOP, token=None):
    with served(model, token) as port:
        page = browser.new_context(viewport={"width": size[0], "height": size[1]}).new_page()
        events = []
        for kind in ("request", "pageerror"):
            page.on(kind, lambda event: events.append(str(getattr(event, "url", event))))
        expect.set_options(timeout=30_000)
        page.goto(home := f"http://127.0.0.1:{port}/")
        expect(page.locator("#unlock" if token else "#inputs")).to_be_visible()
        yield page
        assert page.locator("img[src='x']").count() == 0
        assert not re.search(r"\s--[a-z]", page.inner_text("body"))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert [each for each in events if not each.startswith((home, "data:", "blob:"))] == []
        page.context.close()


def drop(page, *paths):
    """As the system does it, so that folders arrive as folders."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 30, "y": 20, "data": data})


@contextmanager
def held_request(page):
    """The next request for grades waits until the block ends."""
    held = []
    page.route("**/predict*", lambda route: held.append(route), times=1)
    yield
    # The page may send it after the block's last step.
    for _ in range(1500):
        if held:
            break
        page.wait_for_timeout(20)
    held[0].continue_()


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def settled(page, summary):
    expect(page.locator("#summary")).to_have_text(summary)


def saved(page, path, button="Download CSV"):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(path)
    return path


def downloaded(page, path=None, **reading):
    with page.expect_download() as download:
        page.click("#download")
    if path:
        download.value.save_as(path)
    return pd.read_csv(download.value.path(), dtype={"id": str}, **reading)


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})")


def answer(page, question, choice=None, label=None):
    page.get_by_label(question).select_option(choice, label=label)
    page.locator("#messages div", has_text=question).get_by_role("button").click()


def typed(page, **texts):
    for name, text in texts.items():
        page.locator("#fields").get_by_label(name).focus()
        page.keyboard.press("Control+A")
        page.keyboard.type(text)
