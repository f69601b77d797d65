"""A browser, and the models that its tests serve."""

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from serving.browsing import HOSTILE
from support import chromium, expects, reviews, table

import rung


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


@pytest.fixture(scope="session")
@expects("Intervals rest on too few")
def table_model():
    frame = table().replace({"grade": {"low": "=low", "high": HOSTILE}})
    settings = {"order": ["=low", "medium", HOSTILE], "coverage": 0.8, "refer": HOSTILE}
    return rung.fit(frame, "grade", learner="linear", **settings)


@pytest.fixture(scope="session")
def dated_model():
    frame = table()
    days = pd.Timestamp("2014-01-01") + pd.to_timedelta(frame["size"].rank() * 2 // 1, "D")
    return rung.fit(frame.assign(seen=days.dt.strftime("%Y-%m-%d")), "grade", learner="linear")


@pytest.fixture(scope="session")
def text_model():
    return rung.fit(reviews(), "stars", effort="quick", quiet=True)


@pytest.fixture(scope="session")
def image_model(photos, vit):
    return rung.fit(photos, learner="ridge,patches", encoder=vit, quiet=True)


@pytest.fixture(scope="session")
def mixed_model(photos, vit):
    frame = pd.DataFrame([(str(each), each.parent.name) for each in photos.glob("*/*.png")])
    frame = frame.set_axis(["photo", "grade"], axis=1).assign(age=frame.index % 7)
    return rung.fit(frame, "grade", use="photo,age", encoder=str(vit), learner="ridge")
