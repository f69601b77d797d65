import shutil

import numpy as np
import pytest
from support import reviews

import rung

ODD = ["", "superb " * 5000, "素晴らしい映画でした", "ужасно 👎"]


@pytest.mark.parametrize("kind", ["lstm", "frozen", "partial", "full"])
def test_text_models_learn_and_load_without_their_source(kind, bert, tmp_path):
    source = shutil.copytree(bert, tmp_path / "encoder")
    settings = (
        {"encoder": "lstm", "hidden": 16} if kind == "lstm" else {"encoder": source, "tune": kind}
    )
    model = rung.fit(reviews(), "stars", epochs=12, lr=0.01, batch_size=16, quiet=True, **settings)
    assert model.results["test"]["mae"] < model.results["baseline"]["metrics"]["mae"] * 0.7
    model.save(tmp_path / "m")
    shutil.rmtree(source)
    with pytest.warns(rung.RungWarning, match="1 of 4 texts are cut"):
        together = rung.load(tmp_path / "m").predict_proba(ODD)
    # Padding must not change a text's result.
    np.testing.assert_allclose(
        together, [model.predict_proba([text])[0] for text in ODD], atol=1e-5
    )


def test_other_columns_are_not_lost_silently():
    frame = reviews().assign(price=np.linspace(0.5, 9, 150))
    assert (
        "'price' were left out" in rung.inspect(frame, target="stars", text="review")["warnings"][0]
    )
    assert "Left out 'review'" in rung.inspect(frame, target="stars")["notes"][0]
