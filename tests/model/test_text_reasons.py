import re

import numpy as np
import pytest
from support import essays

import rung
from rung.grading.text_reasons import length_curve, text_reasons


def parsed(reasons):
    return {
        name: float(size) for name, size in re.findall(r"(.*?) \(([+-][\d.]+)\)(?:; |$)", reasons)
    }


def test_a_long_text_is_explained_by_sentences_and_by_its_length(tmp_path):
    model, new = rung.fit(essays(400), "grade", effort="quick", quiet=True), essays(60, seed=1)
    model.export(tmp_path / "m.onnx")
    texts = [new[new["grade"] == grade]["essay"].iloc[0] for grade in (0, 5)]
    for each in (model, rung.load(tmp_path / "m.onnx")):
        found = map(parsed, each.predict_table(texts, explain=True)["reasons"])
        for reasons, text, sign in zip(found, texts, (-1, 1), strict=True):
            assert sign * reasons.pop(f"length, {len(text.split())} words") > 0.5
            assert next(iter(reasons)) == f"\u201c{text.split('. ')[-1]}\u201d"
            assert sign * next(iter(reasons.values())) > 0


def test_a_text_beside_other_inputs_gets_its_own_reasons():
    frame = essays(300).assign(age=np.arange(300) % 7)
    model = rung.fit(frame, "grade", use="essay,age", effort="quick", quiet=True)
    reasons = parsed(
        model.predict_table(frame[frame["grade"] == 5][:1], explain=True)["reasons"][0]
    )
    assert reasons["essay"] > 1
    assert any(name.startswith("essay: length") for name in reasons)
    assert any(name.startswith("essay: \u201c") and "splendid" in name for name in reasons)


def test_a_short_text_is_explained_by_content_words_and_phrases():
    def levels(texts):
        return np.array(
            [
                5 * each.count("the")
                + 2 * ("fine" in each)
                - 3 * ("not good" in each)
                + ("good" in each)
                for each in texts
            ]
        )

    found = text_reasons("the plot is fine, but the end is not good", levels)
    assert dict(found) == {"fine": 2, "not good": -2}


def test_the_cost_of_a_long_text_has_a_bound():
    asked = []

    def levels(texts):
        asked.extend(texts)
        return np.array([float("needle" in each) for each in texts])

    (reason,) = text_reasons("Needle no. " * 2000 + "word " * 3000 + "needle", levels)
    assert len(asked) <= 25
    assert reason.effect == 1
    assert len(reason.name) < 210


def test_length_is_no_reason_where_it_says_nothing():
    rng = np.random.default_rng(0)
    lengths = rng.integers(5, 100, 400)
    texts = [" ".join(map(str, range(each))) for each in lengths]
    assert length_curve(texts, rng.normal(size=400)) == ()
    words, effects = np.transpose(length_curve(texts, lengths / 10))
    assert effects == pytest.approx((words - np.median(lengths)) / 10, abs=0.2)
