"""Twelve tables of the TOC-UCO benchmark, beside the best of its eight tuned methods.

    python benchmarks/tocuco.py [TABLE ...]

Its own splits are not available, so these are fresh stratified 70:30 splits: ten of a table with
under 2,000 rows, and one of a larger one. Every fit has `--optimize amae`, as its methods had.
"""

import statistics
import sys

import pandas as pd
from common import DATA, remembered, show
from sklearn.model_selection import train_test_split

import rung

FOLDER = DATA / "tables/tocuco"


def amae(file, seed):
    frame = pd.read_csv(FOLDER / file)
    train, test = train_test_split(frame, test_size=0.3, stratify=frame["y"], random_state=seed)
    return rung.fit(train, "y", test=test, optimize="amae", quiet=True).results["test"]["amae"]


rows = []
for each in pd.read_csv(FOLDER / "published.csv").sort_values("rows").itertuples():
    name = each.file.removesuffix(".csv")
    if name in sys.argv[1:] or not sys.argv[1:]:
        seeds = range(200, 210 if each.rows < 2000 else 201)
        errors = [remembered(f"tocuco/{name} {seed}", amae, each.file, seed) for seed in seeds]
        rows.append([name, each.rows, each.levels, statistics.mean(errors), each.best_amae])
show(["Test AMAE", "Rows", "Levels", "Rung", "Published best"], rows)
