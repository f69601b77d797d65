"""Models and a study as earlier releases saved them. These fixtures are never made again."""

import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from support import expects, quick_fit

import rung
from rung.inputs.text import Tokens
from rung.learners.ridge import Ridge

FORMAT_1 = Path(__file__).with_name("format-1")
FORMAT_2 = Path(__file__).with_name("format-2")
FORMAT_3 = Path(__file__).with_name("format-3")
FORMAT_4 = Path(__file__).with_name("format-4")
MODELS = sorted(path.stem for path in (FORMAT_1 / "expected").glob("*.csv"))


def assert_predicts_what_it_did(folder, name, data):
    expected = pd.read_csv(
        folder / f"expected/{name}.csv", dtype={"id": str}, keep_default_na=False
    )
    predicted = rung.load(folder / name).predict_table(data)
    pd.testing.assert_frame_equal(predicted[list(expected)], expected, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_what_it_did(name):
    data = {"image": "images", "text": "texts.csv"}.get(name.split("-")[0], "rows.csv")
    predicted = (
        rung.load(FORMAT_1 / name)
        .predict_table(FORMAT_1 / data)
        .drop(columns=["error", "doubt"], errors="ignore")
    )
    expected = pd.read_csv(FORMAT_1 / f"expected/{name}.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_2.glob("expected/*.csv")))
@expects("values that training did not see")
def test_a_model_of_format_2_predicts_what_it_did(name):
    data = FORMAT_1 / "images" if name == "image" else FORMAT_2 / "rows.csv"
    assert_predicts_what_it_did(FORMAT_2, name, data)


def test_tf_idf_weights_of_format_2_belong_to_the_same_words_and_pairs():
    # Such a model always has 163,839 terms, too many for a fixture.
    rarity, weights = np.zeros(163_839, np.float32), np.zeros((163_839, 2), np.float32)
    word, pair = 7, 54_184  # The second is the place of token 7 followed by token 9.
    rarity[[word, pair]], weights[[word, pair], 1] = (3, 4), (1, 2)
    model = Ridge.restored({"rarity": rarity, "weights": weights, "bias": np.array([0, -1.0])})
    ids, mask = np.array([[7, 9], [9, 7], [7, 9]]), np.array([[1, 1], [1, 1], [1, 0]])
    lower, upper = model.probabilities(Tokens(ids, mask)).T
    assert np.log(upper / lower) == pytest.approx([(3 * 1 + 4 * 2) / 5 - 1, 0, 0], abs=1e-6)


@pytest.mark.pictures
def test_a_saved_study_opens_whole(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "study", tmp_path / "study")
    study = json.loads((folder / "study.json").read_text())
    page = rung.report.write(folder).read_text()
    assert study["sets"]["DataFrame"]["verdict"] in page
    assert page.count("<figure>") == 7 * len(study["methods"])
    for run in study["runs"]:
        assert rung.load(folder / run["folder"]).settings["method"] == run["method"]
    assert "worst mistakes" in rung.report.write(folder / run["folder"]).read_text()


def test_a_study_begun_by_1_0_resumes_without_training_its_finished_runs(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "begun/study", tmp_path / "study")
    finished = {path: path.read_bytes() for path in folder.glob("[rt]*/**/*.*") if path.is_file()}
    study = rung.compare(
        FORMAT_1 / "begun/rows.csv",
        "grade",
        methods="ce,corn",
        seeds=1,
        trials=1,
        optimize="kendall_tau_b",
        encoder="mlp",
        hidden=[4],
        epochs=3,
        workers=1,
        accelerator="cpu",
        out=folder,
        resume=True,
    )
    assert [folder / run["folder"] / "run.json" in finished for run in study["runs"]] == [
        True,
        False,
    ]
    assert len(list(folder.glob("trials/*"))) == 2
    assert finished == {path: path.read_bytes() for path in finished}


def test_a_new_setting_changes_a_key_only_where_it_is_set():
    from rung._identity import identifying
    from rung._settings import FitSettings

    class Later(FitSettings):
        novelty: int | None = None

    stored = json.loads(next(FORMAT_1.glob("study/runs/*/run.json")).read_text())["identity"]
    assert identifying(Later(**stored["settings"])).keys() == stored["settings"].keys()
    assert identifying(Later(novelty=1))["novelty"] == 1


def test_a_run_and_a_study_of_1_0_can_be_overwritten(tmp_path, no_report):
    folder = shutil.copytree(FORMAT_1 / "study", tmp_path / "study")
    for each in (next(folder.glob("runs/*")), folder):
        quick_fit(out=each, overwrite=True)
    assert not any((folder / name).exists() for name in ("study.json", "runs", "trials", "tables"))


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_3.glob("expected/*.csv")))
def test_a_model_of_format_3_predicts_what_it_did(name):
    data = FORMAT_1 / "images" if name.startswith("patches") else FORMAT_3 / "rows.csv"
    data = {"judged": FORMAT_3 / "judged.csv", "words": FORMAT_3 / "essays.csv"}.get(
        name.split("-")[0], data
    )
    assert_predicts_what_it_did(FORMAT_3, name, data)


def test_a_text_model_of_1_1_sends_a_foreign_text_for_review():
    texts = ["Dieser Kurs war eine einzige Katastrophe, reine Zeitverschwendung.", "it was okay"]
    found = rung.load(FORMAT_2 / "own-words").predict_table(texts)["review"]
    assert ["are unlike" in each for each in found] == [True, False]


@expects("of duplicate")
def test_a_run_of_1_1_on_texts_in_groups_is_the_same_work(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "own-words", tmp_path / "run")
    before = (folder / "run.json").read_bytes()
    settings = {"text": "review", "group": "chat", "encoder": "lstm", "hidden": 4, "epochs": 1}
    rung.fit(FORMAT_2 / "chats.csv", "stars", out=folder, resume=True, **settings)
    assert (folder / "run.json").read_bytes() == before


def test_a_model_of_format_3_keeps_what_judging_needs():
    model, rows = rung.load(FORMAT_3 / "judged"), pd.read_csv(FORMAT_3 / "judged.csv")
    assert model.drift(rows)["shifted"] == []
    assert model.drift(rows.assign(age=rows["age"] + 20))["shifted"] == ["age"]
    scored = model.with_rule("mode", refer="<=medium", hand_over=0.5).evaluate(rows)
    assert scored["per"] == "patient"
    assert scored["hand_over"]["share"] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    ("name", "text"),
    [("targets", "risk"), ("formula", "Random intercepts"), ("raters", "Agreement with a rater")],
)
def test_a_run_of_format_3_draws_its_report(name, text, tmp_path):
    assert text in rung.report.write(FORMAT_3 / name, out=tmp_path / "report.html").read_text()


def test_a_pickled_model_of_several_targets_predicts_what_it_did():
    predicted = joblib.load(FORMAT_3 / "targets.joblib").predict_table(FORMAT_3 / "rows.csv")
    expected = pd.read_csv(FORMAT_3 / "expected/targets.csv").filter(regex="_p_|_prediction|refer")
    pd.testing.assert_frame_equal(predicted[list(expected)], expected, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_4.glob("expected/*.csv")))
@expects("values that training did not see")
def test_a_model_of_format_4_predicts_what_it_did(name):
    data = FORMAT_1 / "images" if name.startswith("image") else FORMAT_4 / "rows.csv"
    assert_predicts_what_it_did(FORMAT_4, name, data)


@pytest.mark.parametrize(("name", "text"), [("outputs", "As it came"), ("evaluation", "Coverage")])
def test_results_of_1_3_draw_their_report(name, text, tmp_path):
    assert text in rung.report.write(FORMAT_4 / name, out=tmp_path / "report.html").read_text()
