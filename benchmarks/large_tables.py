"""Large tables: test error and CPU time beside LightGBM, CatBoost and AutoGluon, on one thread.

    python benchmarks/large_tables.py [--beside OTHER/src] [--only MODEL,MODEL] [TABLE ...]
    python benchmarks/large_tables.py --grading

Set AUTOGLUON_PYTHON to add AutoGluon, which is stopped after AUTOGLUON_SECONDS if that is set.
Each fit has a process of its own, and is timed from a table in memory to the grades of the test
rows, without the imports. LightGBM stops early on a tenth of the training rows.
The defaults were chosen within the training rows, with `--seed 1`.
"""

import argparse
import importlib
import json
import os
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import tables
from common import DATA, FIREMAN, processor, race, remembered, show
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import TargetEncoder
from tables import LABEL

import rung


def million():
    """Made up: steps, curves and products of twelve numbers, three categories, uneven noise."""
    generator, count = np.random.default_rng(0), 1_250_000
    numbers = generator.normal(size=(12, count))
    numbers[1] += 0.7 * numbers[0]
    a, b, c, d, e, f, g, h, *_ = numbers
    region, shop = generator.integers(5, size=count), generator.integers(30, size=count)
    product = (5000 * generator.random(count) ** 2).astype(int)
    score = 0.6 * a + np.sin(2 * b) + 0.5 * c * d + (e > 0.5) * (f < 0) - 0.4 * np.abs(g)
    score += generator.normal(0, 0.5, 5)[region] * h + generator.normal(0, 0.3, 30)[shop]
    score += generator.normal(0, 0.5, 5000)[product]
    score += generator.normal(size=count) * (0.5 + 0.4 * (h > 0))
    numbers[6:8] = np.exp(numbers[6:8])
    frame = pd.DataFrame(numbers.T.round(3)).add_prefix("x")
    for name, codes in {"region": region, "shop": shop, "product": product}.items():
        frame[name] = name[0] + pd.Series(codes).astype(str)
    return frame.assign(**{LABEL: np.quantile(score, [0.1, 0.3, 0.6, 0.85]).searchsorted(score)})


def insteval():
    frame = pd.read_csv(DATA / "repeated/insteval.csv").rename(columns={"y": LABEL})
    return frame.assign(**{name: name + frame[name].astype(str) for name in ("s", "d", "dept")})


TABLES = {
    "california": lambda: pd.read_csv(DATA / "tables/suite/california.csv"),
    "census": lambda: pd.read_csv(DATA / "tables/tocuco/census1.csv").rename(columns={"y": LABEL}),
    "fireman": lambda: pd.concat(map(pd.read_csv, FIREMAN.values()), ignore_index=True),
    "insteval": insteval,
    "million": million,
}


def split(name, seed=0):
    """Any seed but 0 splits the training rows again."""
    train, test = train_test_split(TABLES[name](), test_size=0.2, random_state=0)
    return train_test_split(train, test_size=0.2, random_state=seed) if seed else (train, test)


def encoded(train, test):
    """Both as numbers, with each category replaced by scikit-learn's `TargetEncoder`."""
    train, labels, test = train[test.columns], train[LABEL], test.copy()
    if words := list(test.select_dtypes(exclude="number")):
        encoder = TargetEncoder(target_type="continuous")
        train[words] = encoder.fit_transform(train[words], labels)
        test[words] = encoder.transform(test[words])
    return train.to_numpy(float), labels.to_numpy() - labels.min(), test.to_numpy(float)


def booster(objective, training, held):
    import lightgbm

    settings = {"objective": objective, "num_leaves": 63, "num_threads": 1, "verbosity": -1}
    sets = [lightgbm.Dataset(*each) for each in (training, held)]
    stop = lightgbm.early_stopping(30, verbose=False)
    return lightgbm.train(settings, sets[0], 2000, sets[1:], callbacks=[stop])


def corn_booster(matrix, labels, fold):
    """One classifier on CORN's conditional subsets, with the cut as a further column."""

    def stacked(rows):
        rows, cuts = np.nonzero(np.isin(np.arange(len(labels)), rows)[:, None] & is_reached)
        return np.c_[matrix[rows], cuts], labels[rows] > cuts

    is_reached = labels[:, None] >= np.arange(labels.max())
    model = booster("binary", *map(stacked, fold))

    def above(new):
        chances = [model.predict(np.c_[new, np.full(len(new), k)]) for k in range(labels.max())]
        return np.cumprod(chances, 0)

    return above


def a_tenth(count):
    return train_test_split(np.arange(count), test_size=0.1, random_state=0)


def ten_lines(train, test, levels, seed, folds=0):
    matrix, labels, new = encoded(train, test)
    parts = KFold(folds, shuffle=True).split(matrix) if folds else [a_tenth(len(labels))]
    above = np.mean([corn_booster(matrix, labels, fold)(new) for fold in parts], 0)
    return levels[0] + (above > 0.5).sum(0)


def lightgbm(train, test, levels, seed):
    matrix, labels, new = encoded(train, test)
    model = booster("regression", *((matrix[rows], labels[rows]) for rows in a_tenth(len(labels))))
    return levels[0] + model.predict(new)


def by_rung(**settings):
    def graded(train, test, levels, seed):
        return rung.fit(train, LABEL, test_share=0, quiet=True, **settings).predict(test)

    return graded


MODELS = {
    "default": by_rung(),
    "quick": by_rung(effort="quick"),
    "ten lines": ten_lines,
    "five folds": lambda *arguments: ten_lines(*arguments, folds=5),
    "lightgbm": lightgbm,
    "catboost": tables.by_catboost,
    "autogluon": tables.by_autogluon,
}
_IMPORTS = (
    "lightgbm",
    "catboost",
    "scipy.optimize",
    "scipy.stats",
    "sklearn.tree",
    "rung.runs.fit",
)


def cpu_seconds():
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in both)


def measured(name, model, seed):
    train, test = split(name, seed)
    levels = range(train[LABEL].min(), train[LABEL].max() + 1)
    for module in _IMPORTS:
        importlib.import_module(module)
    start = cpu_seconds()
    try:
        predicted = MODELS[model](train, test.drop(columns=LABEL), levels, 0)
    except subprocess.TimeoutExpired as stop:
        return [None, stop.timeout]
    seconds = cpu_seconds() - start
    errors = np.clip(np.round(predicted), levels[0], levels[-1]) - test[LABEL]
    return [float(errors.abs().mean()), seconds]


def in_a_process(name, model, seed, source):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"PYTHONPATH": source} if source else {}
    command = [sys.executable, __file__, name, "--one", model, "--seed", str(seed)]
    return json.loads(subprocess.check_output(command, env=environment))


def cell(error, seconds):
    return f"over {seconds:.0f}" if error is None else f"{error:.4f} in {seconds:.2f}"


def compare(names, models, beside, seed):
    jobs = {model: (model, seed, None) for model in models}
    jobs |= {"the other": ("default", seed, beside)} if beside else {}
    rows = []
    for name in names:
        found = (
            remembered(f"large tables/{name} {title} {seed}", in_a_process, name, *job)
            for title, job in jobs.items()
        )
        rows.append([name, *(cell(*each) for each in found)])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    show(["MAE and CPU seconds", *jobs], rows)


def grading():
    """A million rows like California's, with a little noise so that no two are the same."""
    train, test = split("california")
    new = test.drop(columns=LABEL).sample(1_000_000, replace=True, random_state=0)
    new *= np.random.default_rng(0).normal(1, 0.001, new.shape)
    model = rung.fit(train, LABEL, effort="quick", test_share=0, quiet=True)
    matrix, labels, numbers = encoded(train, new)
    above = corn_booster(matrix, labels, a_tenth(len(labels)))
    own, theirs = race([lambda: model.predict(new), lambda: above(numbers)], rounds=1)
    show(["Rung, seconds", "LightGBM", "Times as quick"], [[own, theirs, theirs / own]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--beside")
    parser.add_argument("--only")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--grading", action="store_true")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.one:
        print(json.dumps(measured(asked.tables[0], asked.one, asked.seed)))
    elif asked.grading:
        grading()
    else:
        usual = [each for each in MODELS if each != "autogluon" or "AUTOGLUON_PYTHON" in os.environ]
        compare(
            asked.tables, asked.only.split(",") if asked.only else usual, asked.beside, asked.seed
        )
        print(processor())
