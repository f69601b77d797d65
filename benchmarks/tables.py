"""The table default beside its peers, on the same 80:20 splits and one thread each.

The default was developed with split seed 100 and 5-fold validation; these seeds are fresh.
`python benchmarks/tables.py official` scores Fireman's official split instead, on all cores.
"""

import statistics
import sys
import time

import lightgbm
import mord
import numpy as np
import pandas as pd
import torch
from common import CEMENT, DATA, FIREMAN, fireman, fitted, remembered, show
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import rung

SEEDS = range(200, 203)
PEERS = {
    "LightGBM": lambda: lightgbm.LGBMRegressor(verbose=-1, n_jobs=1),
    "Random forest": lambda: RandomForestRegressor(random_state=0),
    "mord": lambda: make_pipeline(StandardScaler(), mord.LogisticAT()),
}


def sets():
    era = [
        pd.read_csv(DATA / f"tables/era/{part}_ERA_0.csv", names=list("abcdy"))
        for part in ("train", "test")
    ]
    return {
        "cement": (pd.read_csv(CEMENT), "response"),
        "wine": (
            pd.read_csv(DATA / "tables/wine/winequality-red.csv", sep=";").drop_duplicates(),
            "quality",
        ),
        "ERA": (pd.concat(era), "y"),
        "student": (pd.read_csv(DATA / "tables/student/student-mat.csv", sep=";"), "G3"),
        "Fireman": (fireman(), "response"),
    }


def scored(model, frame, target, seed):
    train, test = train_test_split(np.arange(len(frame)), test_size=0.2, random_state=seed)
    y, start = frame[target].to_numpy(), time.perf_counter()
    if model == "Rung":
        order = range(y.min(), y.max() + 1)
        fit = rung.fit(frame.iloc[train], target, order=order, test_share=0, seed=seed, quiet=True)
        predicted = fit.predict(frame.iloc[test])
    else:
        x = pd.get_dummies(frame.drop(columns=target)).to_numpy(float)
        # mord wants labels without gaps.
        levels, ranks = np.unique(y[train], return_inverse=True)
        predicted = (
            PEERS[model]().fit(x[train], ranks if model == "mord" else y[train]).predict(x[test])
        )
        predicted = (
            levels[predicted] if model == "mord" else predicted.round().clip(y.min(), y.max())
        )
    return float(np.abs(predicted - y[test]).mean()), time.perf_counter() - start


if sys.argv[1:] == ["official"]:
    run = fitted(
        "fireman",
        FIREMAN["train"],
        "--target",
        "response",
        "--valid",
        FIREMAN["valid"],
        "--test",
        FIREMAN["test"],
    )
    show(
        ["Test MAE", "RMSE", "Seconds"],
        [[run["test"]["mae"], run["test"]["rmse"], round(run["seconds"])]],
    )
    sys.exit()

torch.set_num_threads(1)
threadpool_limits(1)
rows, ratios = [], []
for name, (frame, target) in sets().items():
    means = {
        model: np.mean(
            [
                remembered(f"tables/{name} {model} {seed}", scored, model, frame, target, seed)
                for seed in SEEDS
            ],
            axis=0,
        )
        for model in ("Rung", *PEERS)
    }
    ratios.append(means["Rung"][0] / means["LightGBM"][0])
    rows.append(
        [name, *(f"{error:.3f} ({seconds:.1f} s)" for error, seconds in means.values()), ratios[-1]]
    )
show(["Test MAE (time)", "Rung", *PEERS, "Rung / LightGBM"], rows)
print(f"Geometric mean of the ratios: {statistics.geometric_mean(ratios):.3f}")
