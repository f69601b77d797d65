"""The time and the error of whole `rung fit` commands on a table, by its size and by `--effort`.

    python benchmarks/table_speed.py sizes
    python benchmarks/table_speed.py efforts   # set AUTOGLUON_PYTHON to add AutoGluon

The rows are drawn from TOC-UCO's census table, and 5,000 others are the test.
"""

import os
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import tables
from common import DATA, command, remembered, show

CENSUS = pd.read_csv(DATA / "tables/tocuco/census1.csv").rename(columns={"y": tables.LABEL})
CENSUS = CENSUS.sample(frac=1, random_state=200)
TEST = CENSUS[-5000:]


def by_rung(rows, effort):
    with tempfile.TemporaryDirectory() as folder:
        CENSUS[:rows].to_csv(f"{folder}/train.csv", index=False)
        TEST.to_csv(f"{folder}/test.csv", index=False)
        data = [f"{folder}/train.csv", "--test", f"{folder}/test.csv", "--target", tables.LABEL]
        found = command("fit", *data, "--effort", effort, "--out", f"{folder}/run")
    return [found["test"]["mae"], found["seconds"]]


def by_peer(rows, peer):
    start, levels = time.perf_counter(), range(5)
    predicted = peer(CENSUS[:rows], TEST.drop(columns=tables.LABEL), levels, 0)
    errors = np.clip(np.round(predicted), levels[0], levels[-1]) - TEST[tables.LABEL]
    return [errors.abs().mean(), time.perf_counter() - start]


def line(name, *job):
    error, seconds = remembered(f"table speed/{name}", *job)
    return [name, error, round(seconds)]


if __name__ == "__main__":
    if sys.argv[1] == "sizes":
        rows = [
            line(f"{each:,} rows", by_rung, each, "normal") for each in (1000, 3001, 9999, 10_000)
        ]
    else:
        rows = [line(each, by_rung, 5000, each) for each in ("quick", "normal", "best")]
        rows.append(line("CatBoost", by_peer, 5000, tables.by_catboost))
        if "AUTOGLUON_PYTHON" in os.environ:
            rows.append(line("AutoGluon", by_peer, 5000, tables.by_autogluon))
    show(["", "Test MAE", "Seconds"], rows)
