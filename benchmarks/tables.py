"""The table default beside its peers, on the same 80:20 splits, one thread each.

    python benchmarks/tables.py
    python benchmarks/tables.py autogluon [N]  # one split of the N smallest; set AUTOGLUON_PYTHON
    python benchmarks/tables.py official   # Fireman's official split, on all cores

The default was developed by cross-validation with seeds 100 and 101; these seeds are fresh.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from common import CEMENT, DATA, FIREMAN, HERE, KEPT, fitted, remembered, show
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import rung

LABEL = "response"
LARGE = 5000  # One split of such a table is steadier than three of a small one.


def sets():
    tables = DATA / "tables"
    era = (tables / f"era/{part}_ERA_0.csv" for part in ("train", "test"))
    car = pd.read_csv(tables / "car/car.data", names=[*"abcdef", LABEL], dtype=str)
    wine = pd.read_csv(tables / "wine/winequality-red.csv", sep=";").drop_duplicates()
    student = pd.read_csv(tables / "student/student-mat.csv", sep=";")
    return {
        **{path.stem: pd.read_csv(path) for path in sorted((tables / "suite").glob("*.csv"))},
        "cement": pd.read_csv(CEMENT),
        "wine": wine.rename(columns={"quality": LABEL}),
        "ERA": pd.concat(pd.read_csv(path, names=[*"abcd", LABEL]) for path in era),
        "student": student.rename(columns={"G3": LABEL}),
        "car": car.assign(response=car[LABEL].map(["unacc", "acc", "good", "vgood"].index)),
    }


def by_rung(train, test, levels, seed):
    return rung.fit(train, LABEL, order=levels, test_share=0, seed=seed, quiet=True).predict(test)


def by_catboost(train, test, levels, seed):
    from catboost import CatBoostRegressor

    words = list(test.select_dtypes(exclude="number"))
    peer = CatBoostRegressor(verbose=0, thread_count=1, allow_writing_files=False)
    return peer.fit(train[test.columns], train[LABEL], cat_features=words).predict(test)


def by_autogluon(train, test, levels, seed):
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        command = [os.environ["AUTOGLUON_PYTHON"], HERE / "autogluon_peer.py", folder, LABEL]
        subprocess.run(command, check=True)
        return np.loadtxt(f"{folder}/predicted.txt")


def scored(model, frame, seed):
    train, test = train_test_split(frame, test_size=0.2, random_state=seed)
    levels, start = range(frame[LABEL].min(), frame[LABEL].max() + 1), time.perf_counter()
    with threadpool_limits(1):
        predicted = model(train, test.drop(columns=LABEL), levels, seed)
    errors = np.clip(np.round(predicted), levels[0], levels[-1]) - test[LABEL]
    return float(errors.abs().mean()), time.perf_counter() - start


def of_peer(name, *job):
    return remembered(name, *job, folder=KEPT / "peers")


CONTENDERS = {
    "Rung": (remembered, by_rung),
    "CatBoost": (of_peer, by_catboost),
    "AutoGluon": (of_peer, by_autogluon),
}


def mean_error(contender, name, frame, splits=3):
    keep, model = CONTENDERS[contender]
    seeds = range(200, 200 + (splits if len(frame) < LARGE else 1))
    results = [
        keep(f"tables/{name} {contender} {seed}", scored, model, frame, seed) for seed in seeds
    ]
    return statistics.mean(error for error, _ in results)


def compared(contenders, splits, tables):
    os.environ["OMP_NUM_THREADS"] = "1"
    errors = {
        name: [mean_error(contender, name, frame, splits) for contender in contenders]
        for name, frame in tables.items()
    }
    means = [statistics.geometric_mean(column) for column in zip(*errors.values(), strict=True)]
    rows = [
        [name, *row, row[0] / row[1]] for name, row in {**errors, "Geometric mean": means}.items()
    ]
    show(["Test MAE", *contenders, f"Rung / {contenders[1]}"], rows)


def official():
    parts = ["--valid", FIREMAN["valid"], "--test", FIREMAN["test"]]
    run = fitted("fireman", FIREMAN["train"], "--target", LABEL, *parts)
    show(["Test MAE", "RMSE"], [[run["test"]["mae"], run["test"]["rmse"]]])


if __name__ == "__main__":
    if sys.argv[1:] == ["official"]:
        official()
    elif sys.argv[1:2] == ["autogluon"]:
        by_size = sorted(sets().items(), key=lambda pair: len(pair[1]))
        count = int(sys.argv[2]) if sys.argv[2:] else None
        compared(["Rung", "AutoGluon"], splits=1, tables=dict(by_size[:count]))
    else:
        compared(["Rung", "CatBoost"], splits=3, tables=sets())
