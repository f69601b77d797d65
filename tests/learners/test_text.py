import shutil

import numpy as np
import pytest
from support import expects, reviews

import rung

ODD = ["", "superb " * 5000, "素晴らしい映画でした", "ужасно 👎"]


@pytest.mark.parametrize("kind", ["lstm", "frozen", "partial", "full"])
@expects("should get a person's review", "texts are cut", "unknown to this encoder")
def test_text_models_learn_and_load_without_their_source(kind, bert, tmp_path):
    source = shutil.copytree(bert, tmp_path / "encoder")
    settings = (
        {"encoder": "lstm", "hidden": 16} if kind == "lstm" else {"encoder": source, "tune": kind}
    )
    settings["max_tokens"] = 100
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


def test_a_first_line_is_never_lost_or_graded_as_a_guess(tmp_path):
    reviews().to_csv(tmp_path / "bare.tsv", sep="\t", index=False, header=False)
    (tmp_path / "lines.txt").write_text("so awful\nquite superb\nit was okay\n")
    (tmp_path / "headed.csv").write_text("id,text\n1,so awful\n")
    named, bare = (
        rung.fit(data, encoder="lstm", epochs=1) for data in (reviews(), tmp_path / "bare.tsv")
    )
    for model, file in ((named, "lines.txt"), (bare, "headed.csv")):
        with pytest.raises(rung.RungError, match="--header or --no-header"):
            model.predict(tmp_path / file)
    assert (
        len(named.predict(tmp_path / "lines.txt", no_header=True))
        == len(bare.predict(tmp_path / "lines.txt"))
        == 3
    )
    with pytest.raises(rung.RungError, match="texts as a list"):
        named.predict("so awful " * 100)
