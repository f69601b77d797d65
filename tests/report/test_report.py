import base64
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix
from support import QUICK, WORDS, chromium, expects, python, quick_fit, table

import rung
from rung.report import figures

HOSTILE = ["<b>x</b>", "$5-$10", "_x & <script>alert(1)</script>"]

pytestmark = pytest.mark.pictures


@pytest.fixture(scope="module")
def held_out(table_run):
    rows = pd.read_csv(table_run / "predictions.csv").query("split == 'test'")
    return (
        rows["truth"].map(WORDS.index).to_numpy(),
        rows["prediction"].map(WORDS.index).to_numpy(),
        rows,
    )


@pytest.fixture(scope="module")
@expects("Intervals rest on too few")
def hostile_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    frame = (
        table().replace(dict(zip(WORDS, HOSTILE, strict=True))).rename(columns={"age": "<i>$a$"})
    )
    quick_fit(
        frame.assign(id="secret" + frame["id"]),
        order=HOSTILE,
        method="oe",
        coverage=0.8,
        out=folder,
    )
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rung.compare(
        table(), "grade", methods="ce,lp", seeds=2, trials=3, workers=1, out=folder, **QUICK
    )
    return folder


def heights(axes):
    return [[bar.get_height() for bar in bars] for bars in axes.containers]


def test_confusion_and_counts_show_the_predictions(table_run, held_out):
    counts = confusion_matrix(*held_out[:2])
    axes = figures.confusion(table_run).axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), counts / counts.sum(1, keepdims=True))
    assert [int(text.get_text().split()[1]) for text in axes.texts] == counts[counts > 0].tolist()
    np.testing.assert_array_equal(
        heights(figures.class_counts(table_run).axes[0]),
        [counts.sum(1), counts.diagonal(), counts.sum(0) - counts.diagonal()],
    )


def test_distributions_show_the_mean_per_true_level(table_run, held_out):
    true, _, rows = held_out
    for level, axes in enumerate(figures.distributions(table_run).axes):
        expected = rows.filter(like="p_")[true == level].mean().to_numpy()
        np.testing.assert_allclose(heights(axes)[0], expected, atol=1e-4)
        mean = expected @ [0, 1, 2]
        assert f"mean {mean:.2f}, var {expected @ [0, 1, 4] - mean**2:.2f}" in axes.get_title()


def test_distributions_show_the_raw_shape_only_after_calibration(tmp_path):
    drawn = {}
    for calibrate in (False, True):
        quick_fit(method="binomial", calibrate=calibrate, out=tmp_path / str(calibrate))
        drawn[calibrate] = figures.distributions(tmp_path / str(calibrate)).axes
    for raw, final in zip(drawn[False], drawn[True], strict=True):
        assert not raw.lines
        np.testing.assert_allclose(final.lines[0].get_ydata(), heights(raw)[0], atol=1e-4)


def test_reliability_and_intervals_show_the_predictions(table_run, held_out):
    true, _, rows = held_out
    stated = np.r_[1 - rows["p_low"], rows["p_high"]]
    happened, top = np.r_[true >= 1, true >= 2], stated >= 0.9
    np.testing.assert_allclose(
        figures.reliability(table_run).axes[0].lines[-1].get_xydata()[-1],
        [stated[top].mean(), happened[top].mean()],
        atol=1e-6,
    )
    lower, upper = (rows[end].map(WORDS.index).to_numpy() for end in ("lower", "upper"))
    for axes, values in zip(
        figures.intervals(table_run).axes,
        [(lower <= true) & (true <= upper), upper - lower + 1],
        strict=True,
    ):
        np.testing.assert_allclose(
            heights(axes)[0], [values[true == level].mean() for level in range(3)]
        )


def test_curves_importance_and_tsne(table_run, held_out):
    history = pd.read_csv(table_run / "history.csv")
    losses, errors = figures.learning_curves(table_run).axes
    np.testing.assert_allclose(
        [line.get_ydata() for line in (*losses.lines[:2], errors.lines[0])],
        history[["train_loss", "valid_loss", "valid_mae"]].T,
    )
    assert figures.importance(table_run).axes[0].get_yticklabels()[-1].get_text() == "size"
    dots = figures.tsne(table_run).axes[0].collections[0]
    assert sorted(dots.get_array()) == sorted(held_out[0])
    rung.report.figures.panels._embedded.cache_clear()
    np.testing.assert_array_equal(
        figures.tsne(table_run).axes[0].collections[0].get_offsets(), dots.get_offsets()
    )


def test_a_study_has_a_panel_per_method(study):
    tuning = json.loads((study / "study.json").read_text())["sets"]["DataFrame"]["tuning"]
    for axes, method in zip(figures.tuning(study).axes, tuning.values(), strict=True):
        assert axes.lines[0].get_ydata().tolist() == [trial["score"] for trial in method["trials"]]
    assert [sum(heights(axes)[0]) for axes in figures.class_counts(study).axes] == [2 * 48] * 2
    with pytest.raises(rung.RungError, match="nothing for intervals"):
        figures.intervals(study)


def test_users_text_stays_text(hostile_run):
    page = (hostile_run / "report.html").read_text()
    assert not re.search("<script|<b>x|<i>", page)
    pictures = [
        ElementTree.fromstring(base64.b64decode(each))
        for each in re.findall(r'svg\+xml;base64,([^"]+)', page)
    ]
    assert {"<b>x</b>", "$5-$10", "<i>$a$"} <= {
        text for each in pictures for text in each.itertext()
    }


def test_the_switch_leaves_out_examples(hostile_run, tmp_path):
    assert "secret" in (hostile_run / "report.html").read_text()
    assert (
        "secret"
        not in rung.report.write(hostile_run, out=tmp_path / "r.html", examples=False).read_text()
    )
    quick_fit(
        table().assign(id=lambda frame: "secret" + frame["id"]),
        examples=False,
        out=tmp_path / "run",
    )
    assert not any(
        "secret" in (tmp_path / "run" / name).read_text()
        for name in ("report.html", "run.json", "diagnostics.json")
    )


def test_a_report_is_drawn_again_from_results_alone(table_run, tmp_path):
    copy = shutil.copytree(
        table_run, tmp_path / table_run.name, ignore=shutil.ignore_patterns("model", "report.html")
    )
    assert (
        python(f"import rung, sys; rung.report.write({str(copy)!r}); print('torch' in sys.modules)")
        == "False"
    )
    assert (copy / "report.html").read_text() == (table_run / "report.html").read_text()


def test_several_runs_are_compared_and_figures_saved(cli, table_run, hostile_run, tmp_path):
    assert (
        cli(
            "report", table_run, hostile_run, "--out", tmp_path / "both.html", "--figures", "pdf"
        ).code
        == 0
    )
    assert "not scored on the same rows" in (tmp_path / "both.html").read_text()
    assert (tmp_path / "both-figures/confusion.pdf").read_bytes().startswith(b"%PDF")


def test_a_browser_draws_every_figure_offline(hostile_run, image_run, study):
    from playwright.sync_api import sync_playwright

    program = chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        for folder, count in ((hostile_run, 10), (image_run, 7), (study, 16)):
            page, events = browser.new_page(viewport={"width": 380, "height": 800}), []
            for kind in ("request", "console", "pageerror", "dialog"):
                page.on(
                    kind, lambda event, events=events: events.append(getattr(event, "url", event))
                )
            page.goto((folder / "report.html").as_uri())
            assert page.locator("figure img").count() == count
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            assert [each for each in events if not str(each).startswith("data:")] == [page.url]
        browser.close()
