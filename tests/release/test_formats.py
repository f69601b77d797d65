"""Models and a study as earlier releases saved them. These fixtures are never made again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rung

FORMAT_1 = Path(__file__).with_name("format-1")
MODELS = sorted(path.stem for path in (FORMAT_1 / "expected").glob("*.csv"))


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_what_it_did(name):
    data = {"image": "images", "text": "texts.csv"}.get(name.split("-")[0], "rows.csv")
    predicted = (
        rung.load(FORMAT_1 / name)
        .predict_table(FORMAT_1 / data)
        .drop(columns="error", errors="ignore")
    )
    expected = pd.read_csv(FORMAT_1 / f"expected/{name}.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-4, check_dtype=False)


def test_a_saved_study_opens_whole(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "study", tmp_path / "study")
    study = json.loads((folder / "study.json").read_text())
    page = rung.report.write(folder).read_text()
    assert study["sets"]["DataFrame"]["verdict"] in page
    assert page.count("<figure>") == 7 * len(study["methods"])
    for run in study["runs"]:
        assert rung.load(folder / run["folder"]).settings["method"] == run["method"]
    assert "worst mistakes" in rung.report.write(folder / run["folder"]).read_text()
