"""The time and the error of whole `rung fit` commands on a table, for each `--effort`.

The rows are drawn from TOC-UCO's census table, and 5,000 others are the test.
"""

import tempfile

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


if __name__ == "__main__":
    rows = [
        [each, *remembered(f"table speed/{each}", by_rung, 5000, each)]
        for each in ("quick", "normal", "best")
    ]
    show(["", "Test MAE", "Seconds"], rows)
