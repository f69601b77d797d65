"""Helpers shared by the tests: real data where present, and small generated data."""

import errno
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("RUNG_TEST_DATA", ROOT.parent / "shared" / "data"))
WORDS = ["low", "medium", "high"]
QUICK = {"encoder": "mlp", "hidden": [16], "epochs": 4, "quiet": True}


@contextmanager
def expects(*texts):
    """Lets the warnings pass that hold one of these texts. Any other fails the test."""
    with warnings.catch_warnings():
        for text in texts:
            warnings.filterwarnings("ignore", f"(?s).*{re.escape(text)}")
        yield


def real(relative):
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"{relative} is absent; set RUNG_TEST_DATA to the data folder")
    return path


def vectors(kind):
    return json.loads(real("../reference/vectors.json").read_text())[kind]


def table(rows=240, seed=0):
    """A grade that follows two numbers and a category."""
    rng = np.random.default_rng(seed)
    size, age = rng.normal(size=rows), rng.normal(50, 10, size=rows)
    colour = rng.choice(["red", "green", "blue"], rows)
    score = 2 * size + (age - 50) / 10 + (colour == "red") + rng.normal(0, 0.3, rows)
    return pd.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(rows)],
            "size": size.round(4),
            "age": age.round(1),
            "colour": colour,
            "grade": np.array(WORDS)[np.digitize(score, [-0.7, 1.3])],
        }
    )


def reviews(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    filler = ["the", "film", "was", "really", "quite", "plot", "and", "so", "very", "it"]
    stars = rng.integers(3, size=rows)
    texts = [
        " ".join([*rng.choice(filler, rng.integers(3, 9)), ["awful", "okay", "superb"][star]])
        for star in stars
    ]
    return pd.DataFrame({"review": texts, "stars": stars + 1})


def essays(rows=200, seed=0, subject=("garden", "flowers", "water", "seeds", "summer", "roots")):
    """Sentences with a grammar. The grade rises with their number and with "splendid" in them."""
    rng = np.random.default_rng(seed)
    others = [
        f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("an", "or", "il") for c in ("ty", "es")
    ]

    def sentence(quality):
        first, second = rng.choice(subject, 2)
        verb, place = rng.choice(others, 2)
        return f"The {first} {verb} a {quality} {second} in {place}."

    counts, is_good = rng.integers(8, 24, rows), rng.random(rows) < 0.5
    texts = [
        " ".join(
            [
                *(sentence(rng.choice(others)) for _ in range(count)),
                sentence("splendid" if good else "dreadful"),
            ]
        )
        for count, good in zip(counts, is_good, strict=True)
    ]
    return pd.DataFrame({"essay": texts, "grade": (counts - 8) // 4 + 2 * is_good})


def picture(level=0, seed=0, size=48):
    """Coarse noise whose brightness rises with the level."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 70, (8, 8, 3)) + 20 + 35 * level
    return Image.fromarray(pixels.astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)


def fundus(seed=0, frame=(200, 140), radius=80, backdrop="black"):
    image, mask = Image.new("RGB", frame, backdrop), Image.new("1", frame)
    x, y = frame[0] // 2 + 6, frame[1] // 2
    ImageDraw.Draw(mask).ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
    image.paste(picture(3, seed).resize(frame), mask=mask)
    return image


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def class_folders(root, per_level=12):
    for level, word in enumerate(WORDS):
        for row in range(per_level):
            save(picture(2 * level, 100 * level + row), root / word / f"{word}{row}.png")
    return root


def tiny_vit(folder):
    """A local transformers image encoder with random weights."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        mlp_ratio=2,
        image_size=32,
        patch_size=8,
    )
    Dinov2Model(config).save_pretrained(folder)
    return str(folder)


def tiny_bert(folder, text=None):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *sorted(set((text or " ".join(reviews()["review"])).split())),
    ]
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=32,
    )
    BertModel(config).save_pretrained(folder)
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(folder)
    return str(folder)


def quick_fit(data=None, target="grade", **settings):
    import rung

    return rung.fit(table() if data is None else data, target, **{**QUICK, **settings})


def python(code, **options):
    """The standard output of code in a new process."""
    return subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout.strip()


def start_rung(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "rung", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        # A shell's background job ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    return next(found, None) or pytest.skip("needs Chromium on PATH")


def wait_for(condition, seconds=180):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)


def files_in(folder):
    paths = (each for each in folder.rglob("*") if each.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def plant(folder, names, text="the user's own"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return dict.fromkeys(names, text.encode())


def uneven(rows, seed):
    """Five levels, of which the first is a hundred times as frequent as the last."""
    rng = np.random.default_rng(seed)
    grades = rng.choice(5, rows, p=np.array([100, 8, 20, 4, 1]) / 133)
    values = rng.normal(size=(rows, 4)) + np.outer(grades, [0.8, 0.5, 0, 0])
    return pd.DataFrame(values).add_prefix("x").assign(grade=grades)


def encoder_of(model):
    """The module that sees the pixels or the tokens."""
    predictor = model._parts.predictor
    if hasattr(predictor, "encoder"):
        return predictor.encoder.module
    return predictor.members["network"].folds[0].encoder


def assert_exports(model, data, folder):
    """The exported file predicts what the model does, loaded by Rung or run as the example does."""
    import rung

    model.export(folder / "m.onnx")
    tables = (each.predict_table(data) for each in (model, rung.load(folder / "m.onnx")))
    pd.testing.assert_frame_equal(*tables, atol=2e-4)
    predict = runpy.run_path(str(ROOT / "examples/onnx_runtime.py"))["predict"]
    labels, probs = predict(folder / "m.onnx", data)
    np.testing.assert_allclose(probs, model.predict_proba(data), atol=1e-4)
    assert labels == model.predict(data).tolist()


@contextmanager
def disk_full(monkeypatch):
    """From the moment that a model's weights are written."""
    write = Path.write_bytes

    def full(path, content):
        if path.name == "weights.safetensors":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        yield


def case(relative):
    """One of the small made-up inputs in `tests/reading/cases`."""
    return Path(__file__).parent / "reading/cases" / relative


def every_method(quick=("ce", "exp-mse", "corn", "coral", "clm", "lp")):
    """All methods as a test's parameters, of which `make test` runs only the `quick` ones."""
    from rung import methods

    return [
        pytest.param(name, marks=() if name in quick else pytest.mark.slow)
        for name in methods.names()
    ]


def scored_of(true, given, level_count=5, groups=None, weights=None):
    """`given` has each row's probabilities, or else its grade."""
    from rung.data.observations import Observations
    from rung.decisions.scored import Scored

    if given.ndim == 2:
        return Scored.of_probs(Observations.of(true, given.shape[1], weights, groups), given)
    return Scored.of_grades(Observations.of(true, level_count, weights, groups), given)


def spotted(spots, seed):
    """A wide image of coloured noise, with a red spot on so many patches, and those patches."""
    generator = np.random.default_rng(seed)
    tint = generator.integers(40, 120, 3)
    pixels = (tint + generator.integers(0, 60, (48, 64, 3))).astype(np.uint8)
    places = generator.permutation(48)[:spots]
    for row, column in zip(*divmod(places, 8), strict=True):
        pixels[8 * row + 2 : 8 * row + 6, 8 * column + 2 : 8 * column + 6] = (
            255,
            0,
            0,
        )
    return Image.fromarray(pixels), places + 8  # Padding adds a row of patches above.


def spotted_frame(folder, rows, first_seed=0):
    grades = np.arange(rows) % 3
    paths = [
        str(save(spotted((0, 1, 5)[grade], seed)[0], folder / f"{seed}.png"))
        for seed, grade in enumerate(grades, first_seed)
    ]
    return pd.DataFrame({"image": paths, "grade": grades})
