"""Fits on a GPU beside the same fits on the CPU, with made-up data. `make test-gpu` runs this."""

import os
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from PIL import Image

import rung
from rung.encoders.devices import find_accelerator

GPU = find_accelerator("auto")


def table(rows):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 20))).add_prefix("x")
    return frame.assign(y=np.digitize(frame["x0"] + frame["x1"] * frame["x2"], [-1, 0, 1]))


def photographs(folder, count=120):
    generator = np.random.default_rng(0)
    paths = [f"{folder}/{index}.jpg" for index in range(count)]
    for path in paths:
        coarse = generator.integers(256, size=(24, 24, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((640, 640)).save(path)
    return pd.DataFrame({"image": paths, "y": np.arange(count) % 4})


def seconds(data, **settings):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RUNG_CACHE"], start = cache, time.perf_counter()
        rung.fit(data, "y", quiet=True, **settings)
        return time.perf_counter() - start


def timings():
    with tempfile.TemporaryDirectory() as folder:
        images, reading = photographs(folder), {"image_column": "image", "fundus": False}
        jobs = {
            "A network on 2,000 rows": (table(2000), {"learner": "network"}),
            "A network on 200,000 rows": (table(200_000), {"learner": "network"}),
            "The image default": (images, reading),
            "Three epochs of dr-paper": (images, {**reading, "preset": "dr-paper", "epochs": 3}),
        }
        for name, (data, settings) in jobs.items():
            seconds(data[:40], accelerator=GPU, **settings)  # Imports and downloads.
            cpu, gpu = (seconds(data, accelerator=each, **settings) for each in ("cpu", GPU))
            print(f"{name}: {cpu:.1f} s on the CPU, and {gpu:.1f} s on {GPU}")


if __name__ == "__main__":
    if GPU == "cpu":
        sys.exit("PyTorch finds no GPU that it can use.")
    if sys.argv[1:] != ["present"]:
        timings()
