"""The table default beside CatBoost, on the same 80:20 splits, one thread each.

    python benchmarks/tables.py
    python benchmarks/tables.py official   # Fireman's official split

The default was developed by cross-validation with seeds 100 and 101; these seeds are fresh.
"""

import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from common import CEMENT, DATA, FIREMAN, HERE, fitted, remembered, show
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
        subprocess.run(command, check=True, timeout=float(os.getenv("AUTOGLUON_SECONDS", 86400)))
        return np.loadtxt(f"{folder}/predicted.txt")


def scored(model, frame, seed):
    train, test = train_test_split(frame, test_size=0.2, random_state=seed)
    levels = range(frame[LABEL].min(), frame[LABEL].max() + 1)
    with threadpool_limits(1):
        predicted = model(train, test.drop(columns=LABEL), levels, seed)
    errors = np.clip(np.round(predicted), levels[0], levels[-1]) - test[LABEL]
    return float(errors.abs().mean())


def mean_error(model, name, frame):
    seeds = range(200, 203 if len(frame) < LARGE else 201)
    return statistics.mean(
        remembered(f"tables/{name} {model.__name__} {seed}", scored, model, frame, seed)
        for seed in seeds
    )


def compared():
    os.environ["OMP_NUM_THREADS"] = "1"
    errors = {
        name: [mean_error(model, name, frame) for model in (by_rung, by_catboost)]
        for name, frame in sets().items()
    }
    noisy = [own for name, own in errors.items() if name != "car"]  # Its error may be 0.
    means = [statistics.geometric_mean(column) for column in zip(*noisy, strict=True)]
    rows = [[name, *row] for name, row in {**errors, "Geometric mean, without car": means}.items()]
    show(["Test MAE", "Rung", "CatBoost"], rows)


def official():
    parts = ["--valid", FIREMAN["valid"], "--test", FIREMAN["test"]]
    run = fitted("fireman", FIREMAN["train"], "--target", LABEL, *parts)
    show(["Test MAE", "RMSE"], [[run["test"]["mae"], run["test"]["rmse"]]])


if __name__ == "__main__":
    if sys.argv[1:] == ["official"]:
        official()
    else:
        compared()
