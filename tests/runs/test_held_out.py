"""Which rows a promise or a score rests on, and what is said when those are too few or unlike."""

import numpy as np
import pandas as pd
import pytest
from support import case, expects, reviews, table

import rung
from rung import report


def drifting(seed, rows=3000):
    """From 2020 on, the same inputs mean a higher grade."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": generator.normal(size=rows), "year": 2015 + np.arange(rows) % 8})
    score = frame["a"] + 1.2 * (frame["year"] >= 2020) + generator.normal(0, 0.6, rows)
    return frame.assign(y=np.digitize(score, [-0.5, 0.8]))


def warnings_of(model, words):
    return [each for each in model.results["warnings"] if words in each]


def test_under_time_the_threshold_holds_on_the_latest_rows():
    model = rung.fit(case("drift-and-refer/data.csv"), "y", time="year", refer=2, learner="linear")
    assert model.results["evaluation"]["refer"]["sensitivity"] >= 0.9


@pytest.mark.parametrize("settings", [{"refer": 2}, {"refer": 2, "coverage": 0.9}, {}])
@expects("rows of all times")
def test_a_threshold_holds_after_a_drift_whenever_it_is_chosen(settings):
    model = rung.fit(drifting(0), "y", time="year", learner="linear", **settings)
    later = drifting(1, 20_000).query("year >= 2021")
    assert model.with_rule(refer=2).evaluate(later)["refer"]["sensitivity"] >= 0.89


@expects("--time has no effect")
def test_a_threshold_from_rows_of_all_times_is_called_so():
    frame = drifting(0, 400).assign(year=2015)
    model = rung.fit(frame, "y", time="year", learner="linear", test=drifting(1, 50))
    with pytest.warns(rung.RungWarning, match="rows of all times"):
        model.with_rule(refer=2)


@pytest.mark.parametrize("per_level", [False, True])
@expects(
    "Clustered errors from", "Intervals rest on too few", "Too few held-out", "Too few rows for"
)
def test_intervals_on_many_rows_of_few_groups_are_called_rough(per_level):
    frame = table(4000).assign(site=np.arange(4000) % 12)
    settings = {"coverage": 0.9, "coverage_per_level": per_level, "learner": "linear"}
    assert not warnings_of(rung.fit(frame, "grade", drop="site", **settings), "oo few")
    model = rung.fit(frame, "grade", group="site", **settings)
    assert "group" in warnings_of(model, "oo few")[0]
    assert "groups" in warnings_of(model.calibrated(frame[:2000]), "oo few")[0]


def chats(common):
    """A hundred conversations of four messages. Most start with the same text."""
    frame = reviews(400).assign(chat=np.arange(400) // 4)
    frame["review"] += " " + frame.index.astype(str)
    frame.loc[(frame.index % 4 == 0) & (frame["chat"] < 70), "review"] = common
    return frame


@expects("of duplicate")
def test_a_short_common_text_ties_no_groups_together():
    model = rung.fit(chats("yes"), "stars", text="review", group="chat", encoder="tfidf")
    assert model.results["rows"]["test"] == 80
    assert not warnings_of(model, "The test set")


@expects("of duplicate", "test set has")
def test_a_test_set_far_from_the_asked_share_is_named():
    frame = chats("Thank you for contacting us, a colleague will answer soon")
    model = rung.fit(frame, "stars", text="review", group="chat", encoder="tfidf")
    (warning,) = warnings_of(model, "The test set")
    assert "of the rows, not 20%" in warning
    assert "280 rows" in warning


@expects("Clustered errors from", "test set has")
def test_a_test_set_with_other_levels_than_the_whole_is_named():
    frame = table(600).sort_values("size").assign(site=np.arange(600) // 120)
    model = rung.fit(frame, "grade", group="site", learner="linear")
    assert "at the level" in warnings_of(model, "The test set")[0]


@expects("is undefined", "written differently")
def test_per_keeps_patients_apart_that_are_written_differently():
    model = rung.fit(case("per-merges-ids/train.csv"), "y", learner="linear")
    new = pd.read_csv(case("per-merges-ids/new.csv"), dtype=str)
    with pytest.warns(rung.RungWarning, match="'007', '7' are different cases"):
        found = model.predict_table(case("per-merges-ids/new.csv"), per="patient")
    assert found["patient"].tolist() == new["patient"].tolist()
    assert model.evaluate(new.assign(y=2), per="patient")["rows"] == 4


def test_runs_are_called_unlike_only_if_their_test_rows_are(tmp_path):
    def page(*runs):
        for name, (data, settings) in enumerate(runs):
            out = tmp_path / str(name)
            rung.fit(data, "grade", learner="linear", out=out, overwrite=True, **settings)
        folders = [tmp_path / str(name) for name in range(len(runs))]
        return report.write(*folders, out=tmp_path / "r.html", overwrite=True).read_text()

    frame, test, unlike = table(), {"test": table(50, 1)}, "not scored on the same rows"
    assert unlike not in page((frame, {}), (frame, {"drop": "age"}))
    assert unlike not in page((frame, test), (frame[:100], test))
    assert unlike in page((frame, test), (frame, {"test": table(50, 2)}))
    assert unlike in page((frame, {}), (frame, {"seed": 1}))


@expects("of duplicate", "refers nearly every row")
def test_a_threshold_that_refers_nearly_everyone_is_named():
    frame = table(600)
    assert not warnings_of(rung.fit(frame, "grade", refer="high", learner="linear"), "nearly every")
    blind = rung.fit(
        frame[["age", "grade"]], "grade", refer="medium", sensitivity=0.99, learner="linear"
    )
    assert "Lower --sensitivity" in warnings_of(blind, "nearly every")[0]


def test_per_names_the_image_that_a_case_was_graded_without(image_run, photos):
    frame = pd.DataFrame({"image": [str(next(photos.glob("*/*"))), "gone.png"], "who": "ann"})
    with pytest.warns(rung.RungWarning, match="without 1 image.*gone.png"):
        rung.load(image_run).predict_table(frame, per="who")
