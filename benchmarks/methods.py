"""Every method at its default options, on the tables and on frozen image features.

    python benchmarks/methods.py all [SET ...]
    python benchmarks/methods.py ends [SET ...]   # exp-mse with and without `normalize`

Half of each set, up to 800 rows, trains, and the rest tests. Small training sets keep the run
short, as does a single fold. Large test sets keep chance out of the ranking.
"""

import statistics
import sys
from functools import cache

import images
import numpy as np
import pandas as pd
import tables
from common import remembered, show
from sklearn.model_selection import GroupShuffleSplit

import rung

IMAGE_SETS = ("idrid", "odir", "knee")
MOST_TRAINING_ROWS = 800
MOST_TEST_ROWS = 3000


@cache
def halves(name):
    is_images = name in IMAGE_SETS
    frame = images.SETS[name]() if is_images else tables.sets()[name]
    frame = frame.rename(columns={tables.LABEL: "grade"})
    share = min(0.5, MOST_TRAINING_ROWS / len(frame))
    groups = frame["patient"] if is_images else range(len(frame))
    train, test = next(
        GroupShuffleSplit(1, train_size=share, random_state=200).split(frame, None, groups)
    )
    test = np.random.default_rng(200).permutation(test)[:MOST_TEST_ROWS]
    return (
        frame.iloc[train],
        frame.iloc[test],
        range(frame["grade"].min(), frame["grade"].max() + 1),
    )


def scored(name, method, settings):
    train, test, order = halves(name)
    if name in IMAGE_SETS:
        reading = {"image_column": "image", "group": "patient", "fundus": name != "knee"}
        settings = {**reading, "augment": "none", **settings}
    results = rung.fit(
        train, "grade", test=test, order=order, method=method, folds=1, quiet=True, **settings
    ).results
    return {**results["test"], "confusion": results["evaluation"]["confusion"]}


def result(name, method, variant="default", **settings):
    return remembered(f"methods/{name} {method} {variant}", scored, name, method, settings)


def by_kind(names):
    kinds = {
        "tables": [name for name in names if name not in IMAGE_SETS],
        "images": [name for name in names if name in IMAGE_SETS],
    }
    return {kind: own for kind, own in kinds.items() if own}


def every_method(names):
    """Each error as a share of cross-entropy's, in the geometric mean over the sets."""
    found = {(name, each): result(name, each) for name in names for each in rung.methods.names()}
    shares = pd.DataFrame(
        {
            f"{key} on {kind}": {
                method: statistics.geometric_mean(
                    found[name, method][key] / found[name, "ce"][key] for name in own
                )
                for method in rung.methods.names()
            }
            for kind, own in by_kind(names).items()
            for key in ("mae", "rps")
        }
    )
    shares = shares.loc[shares.mean(axis=1).sort_values().index]
    show(
        ["", *shares], [[name, *(f"{each:.2f}" for each in row)] for name, row in shares.iterrows()]
    )


def end_and_inner_errors(confusion):
    confusion, levels = np.array(confusion), np.arange(len(confusion))
    errors = (confusion * abs(levels - levels[:, None])).sum(1)
    errors = errors[confusion.any(1)] / confusion.sum(1)[confusion.any(1)]
    return errors[[0, -1]].mean(), errors[1:-1].mean()


def ends(names):
    """As the paper grades, by the uncalibrated mode."""
    plain = {"calibrate": False, "rule": "mode"}
    errors = {
        name: np.transpose(
            [
                end_and_inner_errors(
                    result(name, "exp-mse", f"plain {each}", option={"normalize": each}, **plain)[
                        "confusion"
                    ]
                )
                for each in (False, True)
            ]
        ).ravel()
        for name in names
    }
    errors["Mean of the tables"] = np.mean([errors[name] for name in by_kind(names)["tables"]], 0)
    show(
        ["MAE", "End levels", "normalised", "Inner levels", "normalised"],
        [[name, *row.tolist()] for name, row in errors.items()],
    )


if __name__ == "__main__":
    {"all": every_method, "ends": ends}[sys.argv[1]](sys.argv[2:] or [*tables.sets(), *IMAGE_SETS])
