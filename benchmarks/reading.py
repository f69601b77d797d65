"""Reading large inputs: `tables` beside release 1.0, or `images` for the growth of two searches."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import against_release, show, timed_pair

from rung.data.duplicates import ImageSummary, image_copies
from rung.data.folders import ImageFolder

GENERATOR = np.random.default_rng(0)


def customers(rows):
    days = pd.to_timedelta(GENERATOR.integers(1000, size=rows), "D")
    return pd.DataFrame(
        {
            "id": [f"C{row}" for row in range(rows)],
            **{f"x{column}": GENERATOR.normal(50, 20, rows).round(4) for column in range(6)},
            "joined": pd.Timestamp("2020-01-01") + days,
            "city": GENERATOR.choice(["Paris", "Oslo", "New York"], rows),
            "y": GENERATOR.choice(["low", "medium", "high"], rows),
        }
    )


def tables(scratch):
    customers(1_000_000).to_csv(scratch / "long.csv", index=False)
    wide = pd.DataFrame(GENERATOR.normal(size=(100, 2000)).round(4)).add_prefix("x")
    wide.assign(y=np.arange(100) % 3).to_csv(scratch / "wide.csv", index=False)
    wide[:1].to_csv(scratch / "row.csv", index=False)
    fit = ["fit", scratch / "wide.csv", "--target", "y", "--out", "{out}/wide", "--overwrite"]
    timed_pair("reading/wide fit", *fit)
    jobs = {
        "inspect a million rows": ["inspect", scratch / "long.csv", "--target", "y"],
        "predict a row of 2000 columns": ["predict", "{out}/wide", scratch / "row.csv"],
    }
    against_release(jobs)


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def copies(count, scratch):
    """Thumbnails that are all within a grey level of one picture, the worst case."""
    picture = GENERATOR.integers(250, size=(32, 32, 3), dtype=np.uint8)
    noise = GENERATOR.integers(2, size=(count, 32, 32, 3), dtype=np.uint8)
    summaries = [ImageSummary(str(row), 32, each) for row, each in enumerate(picture + noise)]
    return seconds_of(lambda: image_copies(summaries))


def names(count, scratch):
    root, wanted = scratch / str(count), [f"p{row}/left" for row in range(count)]
    for name in wanted:
        (root / name).parent.mkdir(parents=True)
        (root / f"{name}.png").touch()
    return seconds_of(lambda: list(map(ImageFolder(root).locate, wanted)))


def images(scratch):
    copies(10, scratch)  # Loads SciPy.
    times = {job.__name__: [job(n, scratch) for n in (2000, 20_000)] for job in (copies, names)}
    rows = [[name, few, many, f"{many / few:.1f}x"] for name, (few, many) in times.items()]
    show(["Search", "2,000 images, s", "20,000 images, s", "Growth"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"tables": tables, "images": images}[sys.argv[1]](Path(name))
