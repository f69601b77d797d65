"""Age from faces with the protocol of the CORAL and CORN papers, with seed 0.

    python benchmarks/faces.py run METHOD [METHOD ...]   # 25 to 45 minutes each; it can be resumed
    python benchmarks/faces.py report                    # the table, and the manual's figure
    python benchmarks/faces.py default                   # Rung's default on the same faces

The images' size and the number of epochs are cut, to what two cores without bfloat16 can do. A run
is long, so it is measured once, and kept in `benchmarks/faces` with the commit that gave it.
"""

import json
import sys

import pandas as pd
from common import DATA, HERE, OUT, provenance, remembered, show
from matplotlib.figure import Figure
from papers import METHODS, scores_of, split

import rung

RESULTS = HERE / "faces"
CUTS = {"image_size": 64, "epochs": 40}


def train_and_test():
    frame = pd.read_csv(DATA / "faces/labels.csv")
    frame["file"] = [str(DATA / "faces/images" / name) for name in frame["file"]]
    return split(frame, "age", 0)


def measure(method):
    train, test = train_and_test()
    settings = {"preset": "corn-faces", "method": method, "examples": False, **CUTS}
    model = rung.fit(train, "age", test=test, out=OUT / f"faces {method}", resume=True, **settings)
    curves = {key: model.results[key] for key in ("rows", "best_epoch", "history")}
    return scores_of(model, test) | curves | provenance()


def run(*methods):
    for method in methods:
        remembered(method, measure, method, folder=RESULTS)


def report():
    files = {method: RESULTS / f"{method}.json" for method in METHODS}
    runs = {method: json.loads(file.read_text()) for method, file in files.items() if file.exists()}
    keys = ("mae", "rmse", "baseline", "inconsistent_rows", "inconsistent_pairs", "best_epoch")
    rows = [[key, *(each.get(key, "") for each in runs.values())] for key in (*keys, "commit")]
    show(["Faces", *runs], rows)

    figure = Figure(figsize=(6.5, 3.5), layout="constrained")
    axes = figure.subplots()
    for method, each in runs.items():
        history = pd.DataFrame(each["history"])
        axes.plot(history["epoch"], history["valid_rmse"], label=method)
    axes.set(xlabel="Epoch", ylabel="Validation RMSE, in years")
    axes.legend()
    figure.savefig(HERE.parent / "docs/pictures/faces-curves.png", dpi=90)


def default():
    def scores():
        train, test = train_and_test()
        return rung.fit(train, "age", test=test, quiet=True).results["test"]

    found = remembered("papers/faces default", scores)
    show(["Test MAE", "Test RMSE"], [[found["mae"], found["rmse"]]])


if __name__ == "__main__":
    {"run": run, "report": report, "default": default}[sys.argv[1]](*sys.argv[2:])
