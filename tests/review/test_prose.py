"""Texts that only look like essays go for review."""

import numpy as np
import pytest
from support import essays, expects

import rung

REAL = essays(100, seed=1)["essay"]
SHUFFLE = np.random.default_rng(0).permutation
SPOILT = {
    "repeats": [*(REAL + " " + REAL.str[:400]), "to the of a and garden " * 80],
    "far longer": [" ".join(REAL[:20])],
    "no words": [". , !"],
    "unusual order": [" ".join(SHUFFLE(each.split())) for each in REAL],
    "another subject": list(essays(50, 2, ("engine", "piston", "motor", "wheels"))["essay"]),
}


@pytest.mark.parametrize("inputs", [{"text": "essay"}, {"use": "essay,age"}], ids=str)
@expects("learns from the texts alone", "looks like another source")
def test_spoilt_essays_are_flagged_and_real_ones_are_not(inputs):
    frame = essays(300).assign(age=np.arange(300) % 7)
    model = rung.fit(frame, "grade", effort="quick", quiet=True, **inputs)

    def reviews(texts):
        return model.predict_table({"essay": list(texts), "age": [3] * len(texts)})["review"]

    assert (reviews(REAL) != "").mean() <= 0.03
    for reason, texts in SPOILT.items():
        found = reviews(texts)
        assert (found != "").mean() >= 0.9
        assert (
            found.str.contains(reason if "subject" not in reason else "subject|unlike").mean()
            >= 0.9
        )


@expects("texts are cut")
def test_a_cut_text_says_so_in_its_row_however_many_are_cut(recwarn):
    model = rung.fit(essays(), "grade", effort="quick", max_tokens=100, quiet=True)
    reviews = model.predict_table(list(REAL))["review"]
    tokens = REAL.str.count(r"\w+|\.") + 1
    assert 0.5 < (tokens > 100).mean() < 1
    assert reviews.str.contains("its end was not read").tolist() == (tokens > 100).tolist()
    assert not any("another source" in str(each.message) for each in recwarn)
