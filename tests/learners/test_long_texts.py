"""Whole texts: counted by `words`, read in pieces by an encoder, and in any language."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import assert_exports, encoder_of, essays, expects, reviews, tiny_bert

import rung
from rung._settings import DataSettings
from rung.data.loading import read_dataset
from rung.encoders import text_backbone
from rung.encoders.pieces import Pieces
from rung.inputs.prose import are_english
from rung.inputs.vocabulary import spellings
from rung.learners.closed_form import solve_by_products
from rung.planning.defaults import default_learners

NEW = essays(40, seed=1)


@pytest.fixture(scope="module")
def quick():
    return rung.fit(essays(), "grade", effort="quick", quiet=True)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    words = " ".join(essays()["essay"]).lower().replace(".", " .")
    return tiny_bert(tmp_path_factory.mktemp("encoder"), words)


def expected(model, texts):
    return model.predict_table(list(texts))["expected"].to_numpy()


def test_quick_learns_from_length_and_from_the_last_sentence(quick, tmp_path):
    assert quick.settings["encoder"] == "tfidf"
    assert quick.evaluate(NEW)["metrics"]["mae"] < 0.45
    assert_exports(quick, list(NEW["essay"]), tmp_path)
    quick.save(tmp_path / "m")
    assert (tmp_path / "m/weights.safetensors").stat().st_size < 150_000
    together = rung.load(tmp_path / "m").predict_proba(NEW)
    np.testing.assert_allclose(together[3:4], quick.predict_proba(NEW[3:4]), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"effort": "quick"},
        {"encoder": "tfidf"},
        {},
        {"method": "corn", "epochs": 1},
        pytest.param(
            {"learner": "words,network", "tune": "full", "epochs": 1}, marks=pytest.mark.slow
        ),
    ],
    ids=str,
)
@expects("is undefined", "should get a person's review")
def test_the_last_of_5000_words_is_read(settings, encoder, monkeypatch, recwarn, tmp_path):
    monkeypatch.setattr(text_backbone, "DEFAULT_ENCODER", encoder)
    model = rung.fit(essays(60), "grade", quiet=True, **settings)
    opening = "the garden " * 2500
    good, bad = model.predict_proba([f"{opening} splendid", f"{opening} dreadful"])
    assert not np.array_equal(good, bad)
    assert not any("are cut" in str(each.message) for each in recwarn)
    if "tune" in settings or not settings:
        assert_exports(model, [*NEW["essay"][:3], "the"], tmp_path)
        model.save(tmp_path / "m")
        np.testing.assert_allclose(
            rung.load(tmp_path / "m").predict_proba(NEW), model.predict_proba(NEW), atol=1e-6
        )


def test_each_piece_is_framed_like_a_whole_text():
    ids = torch.tensor(
        [[90, 91, 1, 2, 3, 4, 5, 99], [90, 91, 1, 99, 0, 0, 0, 0], [90, 91, 99, 0, 0, 0, 0, 0]]
    )
    cut, mask, shares = Pieces(tokens=3, opening=2, closing=1).cut(ids, (ids > 0).long())
    found = [
        [
            (piece[own > 0].tolist(), round(float(share), 2))
            for piece, own, share in zip(*row, strict=True)
            if share
        ]
        for row in zip(cut, mask, shares, strict=True)
    ]
    assert found == [
        [([90, 91, 1, 2, 3, 99], 0.6), ([90, 91, 4, 5, 99], 0.4)],
        [([90, 91, 1, 99], 1)],
        [([90, 91, 99], 1)],
    ]


@expects("Fewer than", "is undefined")
def test_gradients_are_the_same_in_little_memory(encoder, monkeypatch):
    model = rung.fit(essays(40), "grade", encoder=encoder, tune="full", epochs=1, quiet=True)
    module = encoder_of(model)
    arrays = model._parts.preprocessing.feed(NEW[["essay"]]).take(np.arange(6))

    def gradient():
        module.zero_grad()
        module(*map(torch.from_numpy, arrays))[..., 0].sum().backward()
        return next(module.parameters()).grad.clone()

    at_once = gradient()
    monkeypatch.setattr("rung.encoders.pieces._TOKENS_AT_ONCE", 64)
    assert at_once.abs().max() > 0
    torch.testing.assert_close(gradient(), at_once, atol=1e-4, rtol=1e-3)


@expects("looks like another source")
def test_repeating_a_text_does_not_raise_its_grade(quick):
    short = NEW[NEW["essay"].str.len() < 550]["essay"]
    assert (expected(quick, short + " " + short) - expected(quick, short)).mean() < 0.3
    assert expected(quick, ["the a in garden water " * 80])[0] < 1.5


@expects("is undefined", "of duplicate")
def test_a_rare_word_learns_from_its_spelling():
    rng = np.random.default_rng(0)
    endings = [a + b for a in "abcdefghijkl" for b in "mnopqrstuvwx"]
    stars = np.arange(2 * len(endings)) % 2
    words = [
        ["dreadf", "splend"][star] + ending
        for star, ending in zip(stars, np.repeat(endings, 2), strict=True)
    ]
    # Each word has two texts, so it is a token of its own, and those are held out together.
    frame = pd.DataFrame(
        {
            "text": [f"it was so {word} to {rng.choice(['me', 'us'])}" for word in 2 * words],
            "stars": np.r_[stars, stars],
            "word": 2 * words,
        }
    )
    model = rung.fit(frame, "stars", text="text", group="word", effort="quick", quiet=True)
    assert model.results["valid"]["mae"] < 0.05


@expects("is undefined")
def test_weights_and_shrinkage_count():
    frame = reviews(200)
    wrong = frame.assign(stars=4 - frame["stars"], review=frame["review"] + " .")
    both = pd.concat([frame.assign(weight=0.02), wrong.assign(weight=1.0)])
    settings = {"text": "review", "learner": "words", "encoder": "tfidf", "quiet": True}
    assert rung.fit(both, "stars", weights="weight", **settings).predict(["so superb ."])[0] == 1
    usual, shrunk = (
        rung.fit(frame, "stars", option={"shrinkage": each}, **settings) for each in (1, 1e5)
    )
    assert usual.results["test"]["rps"] < shrunk.results["test"]["rps"] / 2


@pytest.mark.parametrize("texts", [["same"] * 30, [f"w{row}" for row in range(30)], ["", "!"] * 15])
@expects("is undefined", "of duplicate", "should get a person's review", "test set has")
def test_texts_with_nothing_to_count_give_probabilities(texts):
    frame = pd.DataFrame(
        {
            "text": [f"{each} " + " " * row + "x" * (row == 0) for row, each in enumerate(texts)],
            "y": np.arange(30) % 3,
        }
    )
    model = rung.fit(frame, "y", text="text", effort="quick", quiet=True)
    np.testing.assert_allclose(model.predict_proba(["", "other"]).sum(1), 1)


@pytest.mark.parametrize("rows", [5, 300])
def test_the_solver_agrees_with_a_direct_one(rows):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(rows, 400)) / 20, rng.normal(size=(rows, 3))
    kernel = features @ features.T
    solve = solve_by_products(lambda block: kernel @ block, targets)
    for penalty in (0.3, 10):
        np.testing.assert_allclose(
            solve(penalty), np.linalg.solve(kernel + penalty * np.eye(rows), targets), atol=1e-4
        )


def test_spellings_follow_the_tokenizers_own_marks():
    from tokenizers import Tokenizer, models

    pieces = Tokenizer(models.WordPiece({"[UNK]": 0, "play": 1, "##ing": 2}, unk_token="[UNK]"))
    unigram = Tokenizer(models.Unigram([("<s>", 0), ("\u2581play", 0), ("ing", 0)]))
    unigram.add_special_tokens(["<s>"])
    assert spellings(pieces) == spellings(unigram) == [("", False), ("play", True), ("ing", False)]


@pytest.mark.parametrize(
    ("rows", "words", "effort", "learners"),
    [
        (999, 9, "normal", "words ridge"),
        (1000, 9, "normal", "words network"),
        (1000, 150, "normal", "words ridge"),
        (5000, 150, "best", "words network"),
        (1000, 9, "quick", "words"),
    ],
)
def test_fine_tuning_is_for_many_short_texts(rows, words, effort, learners):
    frame = pd.DataFrame(
        {"text": [f"{'so ' * words}{row}" for row in range(rows)], "y": np.arange(rows) % 3}
    )
    dataset = read_dataset(frame, DataSettings(target="y", text="text"))
    assert default_learners(dataset, effort).learners == tuple(learners.split())


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["great dress", "love this"], True),
        (["bilateral atelectasis with effusion and the usual cardiomegaly"], True),
        (["Das war in jeder Hinsicht so eine Katastrophe"], False),
        (["这门课程太糟糕了"], False),
        (["great dress"] * 5 + ["vestido muy bonito"] * 2, False),
    ],
)
def test_english_is_told_from_other_languages(texts, is_english):
    assert are_english(texts, {"great", "dress", "love", "this", "in", "so", "war"}) == is_english


@expects("is undefined", "unknown to this encoder")
def test_the_encoder_follows_the_language_and_the_effort(bert, encoder, monkeypatch, tmp_path):
    best = tiny_bert(tmp_path)
    for name, folder in {"DEFAULT": bert, "BEST": best, "MULTILINGUAL": encoder}.items():
        monkeypatch.setattr(text_backbone, f"{name}_ENCODER", folder)
    english = reviews(60)
    russian = english.assign(
        review=english["review"].str.translate({97 + n: 1072 + n for n in range(26)})
    )
    jobs = [(english, "normal"), (english, "best"), (russian, "normal")]
    chosen = [
        rung.fit(data, "stars", effort=effort, quiet=True).settings["encoder"]
        for data, effort in jobs
    ]
    assert chosen == [bert, best, encoder]


def test_words_is_refused_for_a_table(table_csv):
    with pytest.raises(rung.RungError, match="for texts alone"):
        rung.fit(table_csv, "grade", learner="words")
