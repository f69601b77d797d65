"""A text in another language goes for review, whatever reads it."""

from string import ascii_lowercase

import numpy as np
import pytest
from support import expects, reviews

import rung

FOREIGN = [
    "Dieser Kurs war eine einzige Katastrophe, reine Zeitverschwendung.",
    "这门课程太糟糕了完全是浪费时间",
    "Ужасный курс, пустая трата времени и денег",
]


def varied_reviews():
    """With a word of its own in each, which makes the unknown word a common one."""
    frame = reviews(300)
    names = [
        "".join(each) for each in np.random.default_rng(0).choice(list(ascii_lowercase), (300, 6))
    ]
    return frame.assign(review=frame["review"] + " " + names, age=frame.index % 9)


@pytest.mark.parametrize(
    "settings",
    [
        {"text": "review", "encoder": "tfidf"},
        {"text": "review", "encoder": "lstm", "epochs": 1, "hidden": 8},
        {"use": "review,age", "encoder": "tfidf", "learner": "linear"},
    ],
    ids=["tfidf", "lstm", "several inputs"],
)
@expects("Not estimated", "Separation", "learns from the texts alone")
def test_a_foreign_text_goes_for_review(settings):
    model = rung.fit(varied_reviews(), "stars", **settings)
    texts = [*FOREIGN, "the plot was superb somebody"]
    found = model.predict_table({"review": texts, "age": [3] * 4})["review"]
    assert ["are unlike" in each for each in found] == [True, True, True, False]
