"""Every method at its default options, on the tables.

    python benchmarks/methods.py all
    python benchmarks/methods.py ends   # exp-mse with and without `normalize`

Half of each table, up to 800 rows, trains, and the rest tests. Small training sets keep the run
short, as does a single fold. Large test sets keep chance out of the ranking.
"""

import statistics
import sys

import numpy as np
import tables
from common import remembered, show
from sklearn.model_selection import train_test_split

import rung

MOST_TRAINING_ROWS = 800
MOST_TEST_ROWS = 3000
SETS = tables.sets()


def scored(name, method, settings):
    frame, labels = SETS[name], SETS[name][tables.LABEL]
    size = min(len(frame) // 2, MOST_TRAINING_ROWS)
    train, test = train_test_split(frame, train_size=size, random_state=200)
    settings = {"order": range(labels.min(), labels.max() + 1), "folds": 1, **settings}
    results = rung.fit(
        train, tables.LABEL, test=test[:MOST_TEST_ROWS], method=method, quiet=True, **settings
    ).results
    return {**results["test"], "confusion": results["evaluation"]["confusion"]}


def result(name, method, variant="default", **settings):
    return remembered(f"methods/{name} {method} {variant}", scored, name, method, settings)


def every_method():
    """Each error as a share of cross-entropy's, in the geometric mean over the tables."""

    def share(method, key):
        return statistics.geometric_mean(
            result(name, method)[key] / result(name, "ce")[key] for name in SETS
        )

    shares = {each: (share(each, "mae"), share(each, "rps")) for each in rung.methods.names()}
    ranked = sorted(shares, key=lambda method: sum(shares[method]))
    show(["", "MAE", "RPS"], [[each, *(f"{x:.2f}" for x in shares[each])] for each in ranked])


def end_and_inner_errors(confusion):
    confusion, levels = np.array(confusion), np.arange(len(confusion))
    errors = (confusion * abs(levels - levels[:, None])).sum(1)
    errors = errors[confusion.any(1)] / confusion.sum(1)[confusion.any(1)]
    return errors[[0, -1]].mean(), errors[1:-1].mean()


def ends():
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
        for name in SETS
    }
    errors["Mean"] = np.mean(list(errors.values()), 0)
    show(
        ["MAE", "End levels", "normalised", "Inner levels", "normalised"],
        [[name, *row.tolist()] for name, row in errors.items()],
    )


if __name__ == "__main__":
    {"all": every_method, "ends": ends}[sys.argv[1]]()
