"""Formulas, scales and random intercepts against R's `clm` and `clmm`. See r/formulas.R."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import expects, real

import rung

FOLDER = Path(__file__).parent / "r"
ANSWERS = [json.loads(line) for line in (FOLDER / "formulas.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda each: f"{each['file']}: {each['formula']}")
@expects("Too few groups")
def test_estimates_errors_and_likelihood_are_those_of_r(answer):
    name = answer["file"]
    frame = pd.read_csv(FOLDER / name if name == "repeated.csv" else real(f"repeated/{name}"))
    fitted = rung.LinearClassifier(
        answer["link"],
        formula=answer["formula"],
        scale=answer["scale"] or (),
        points=answer["points"],
    )
    found = fitted.fit(frame, frame.pop(answer["target"])).summary()
    rows = [*found["thresholds"], *found["coefficients"], *found["scale"]]
    assert [each["estimate"] for each in rows] == pytest.approx(answer["estimates"], abs=1e-3)
    assert [each["se"] for each in rows] == pytest.approx(answer["errors"], abs=1e-3)
    assert sorted(each["sd"] for each in found["random"]) == pytest.approx(answer["sds"], abs=1e-3)
    assert found["log_likelihood"] == pytest.approx(answer["log_likelihood"], abs=1e-3)
