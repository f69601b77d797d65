"""The papers' experiments: test errors, and rank inconsistencies of the raw answers.

python benchmarks/papers.py cement|fireman|coursera [SEEDS [METHOD ...]]
python benchmarks/papers.py retinas   # the losses of Stelter et al., on a frozen encoder
"""

import statistics
import sys

import images
import numpy as np
import pandas as pd
import torch
from common import CEMENT, DATA, FIREMAN, remembered, show, spread
from sklearn.model_selection import train_test_split

import rung

RETINOPATHY_METHODS = (
    *("ce", "oe", "binomial", "unimodal-net", "lp", "wu-wass", "mean-variance", "exp-mse"),
    *("coral", "corn"),
)
METHODS = ("ce", "oe", "coral", "corn")


def split(frame, target, seed):
    return train_test_split(frame, test_size=0.2, random_state=seed, stratify=frame[target])


def cement():
    return *split(pd.read_csv(CEMENT), "response", 1), "response", {"preset": "corn-talk"}


def fireman():
    train, valid, test = map(pd.read_csv, FIREMAN.values())
    return train, test, "response", {"preset": "corn-paper", "valid": valid}


def coursera():
    frame = pd.read_csv(DATA / "text/coursera/coursera_balanced.csv")
    frame = frame.drop_duplicates("TEXT_COLUMN_NAME")
    settings = {"text": "TEXT_COLUMN_NAME", "encoder": "lstm", "max_tokens": 128}
    return *split(frame, "LABEL_COLUMN_NAME", 0), "LABEL_COLUMN_NAME", settings


def answers_of(model, rows):
    """Each row's P(level > j) for every j, as the head gives them, before anything sorts them."""
    found = []

    def keep(module, inputs, outputs):
        if isinstance(module, rung.methods.Method):
            found.append(outputs.detach().flatten(0, -2).double().sigmoid())

    with torch.nn.modules.module.register_module_forward_hook(keep):
        model.predict_table(rows)
    answers = torch.cat(found).numpy()
    return answers.cumprod(1) if model.settings["method"] == "corn" else answers


def scores_of(model, test):
    result = {key: model.results["test"][key] for key in ("mae", "rmse")}
    result["baseline"] = model.results["baseline"]["metrics"]["mae"]
    if model.settings["method"] != "ce":
        rises = (np.diff(answers_of(model, test), axis=1) > 0).sum(1)
        result["inconsistent_rows"] = float((rises > 0).mean())
        result["inconsistent_pairs"] = float(rises.mean())
    return result


def run(name, method, seed):
    train, test, target, settings = SETS[name]()
    model = rung.fit(train, target, test=test, method=method, seed=seed, quiet=True, **settings)
    return scores_of(model, test)


def table(name, seeds, methods):
    runs = {method: [] for method in methods}
    for seed in range(seeds):
        for method in methods:
            runs[method].append(
                remembered(f"papers/{name} {method} {seed}", run, name, method, seed)
            )

    def cell(method, key):
        values = [each[key] for each in runs[method] if key in each]
        if key in ("mae", "rmse") and seeds > 1:
            return spread(values)
        return statistics.mean(values) if values else ""

    titles = {
        "mae": "Test MAE",
        "rmse": "Test RMSE",
        "inconsistent_rows": "Share of rows that are inconsistent",
        "inconsistent_pairs": "Inconsistent pairs in a row",
        "baseline": "MAE of always the median",
    }
    rows = [[title, *(cell(method, key) for method in methods)] for key, title in titles.items()]
    show([f"{name}, {seeds} seeds", *methods], rows)


def on_retinas(method, seed):
    settings = {"learner": "patches", "method": method, "seed": seed}
    model = images.fit("idrid", images.idrid("Training"), test=images.idrid("Testing"), **settings)
    return model.results["test"]


def retinas(seeds=3):
    keys, rows = ("amae", "auoc", "kendall_tau_b"), []
    for method in RETINOPATHY_METHODS:
        runs = [
            remembered(f"papers/retinas {method} {seed}", on_retinas, method, seed)
            for seed in range(seeds)
        ]
        rows.append([method, *(spread([each[key] for each in runs]) for key in keys)])
    show([f"IDRiD, {seeds} seeds", *keys], rows)


SETS = {"cement": cement, "fireman": fireman, "coursera": coursera}

if __name__ == "__main__":
    if sys.argv[1] == "retinas":
        retinas()
    else:
        table(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1, sys.argv[3:] or METHODS)
