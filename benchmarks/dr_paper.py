"""The retinopathy paper's protocol on IDRiD, unshortened, with seed 0.

    python benchmarks/dr_paper.py run METHOD [METHOD ...]   # half an hour each; it can be resumed
    python benchmarks/dr_paper.py report                    # the table, and the manual's figures

A run is long, so it is measured once. What the table and the figures need of it is kept in
`benchmarks/dr-paper`, with the commit that gave it. Run it again when the protocol or the
training loop changes.
"""

import json
import os
import sys

import numpy as np
from common import DATA, HERE, OUT, provenance, show

import rung
from rung.report import figures

RESULTS = HERE / "dr-paper"
METRICS = ("amae", "auoc", "kendall_tau_b", "balanced_accuracy")
# The paper's mean and standard deviation over five seeds, for each metric.
PUBLISHED = {
    "ce": ((0.791, 0.045), (0.714, 0.019), (0.606, 0.040), (0.423, 0.025)),
    "oe": ((0.814, 0.045), (0.723, 0.027), (0.577, 0.030), (0.412, 0.039)),
    "binomial": ((0.876, 0.063), (0.746, 0.027), (0.543, 0.062), (0.383, 0.041)),
    "unimodal-net": ((0.919, 0.048), (0.741, 0.024), (0.594, 0.053), (0.391, 0.031)),
    "lp": ((0.879, 0.045), (0.755, 0.010), (0.568, 0.016), (0.367, 0.017)),
    "wu-wass": ((0.777, 0.040), (0.711, 0.014), (0.602, 0.026), (0.424, 0.031)),
    "mean-variance": ((0.856, 0.041), (0.733, 0.024), (0.562, 0.041), (0.414, 0.047)),
    "exp-mse": ((0.787, 0.018), (0.717, 0.009), (0.580, 0.019), (0.419, 0.017)),
}


def run(*methods):
    for method in methods:
        folder = OUT / f"dr-paper {method}"
        settings = {"methods": [method], "seeds": 1, "threads": os.cpu_count(), "examples": False}
        study = rung.compare(DATA / "idrid", preset="dr-paper", out=folder, resume=True, **settings)
        keep(folder / study["runs"][0]["folder"], RESULTS / method)


def keep(source, target):
    """Copy a run's scores and curves, and nothing that names a photograph."""
    record, diagnostics = (
        json.loads((source / name).read_text()) for name in ("run.json", "diagnostics.json")
    )
    keys = ("format_version", "levels", "rows", "best_epoch", "valid", "test", "history")
    record = {key: record[key] for key in keys} | {
        "evaluation": {key: record["evaluation"][key] for key in ("confusion", "intervals")},
        "settings": {key: record["settings"][key] for key in ("optimize", "option", "coverage")},
        **provenance(),
    }
    order = np.argsort(diagnostics["feature_labels"], kind="stable")
    diagnostics = {
        **{
            key: diagnostics[key]
            for key in ("format_version", "distributions", "raw_distributions")
        },
        **{
            key: np.array(diagnostics[key])[order].tolist()
            for key in ("features", "feature_labels")
        },
    }
    target.mkdir(parents=True, exist_ok=True)
    (target / "run.json").write_text(json.dumps(record))
    (target / "diagnostics.json").write_text(json.dumps(diagnostics))


def report():
    folders = [RESULTS / method for method in PUBLISHED if (RESULTS / method).exists()]
    rows, ours = [], []
    for folder in folders:
        record = json.loads((folder / "run.json").read_text())
        cells = [
            f"{record['test'][key]:.3f} ({mean:.3f} ± {deviation:.3f})"
            for key, (mean, deviation) in zip(METRICS, PUBLISHED[folder.name], strict=True)
        ]
        # How much it matters which epoch is tested, once the network has stopped improving.
        swing = float(np.std([each["valid_auoc"] for each in record["history"][50:]]))
        rows.append([f"`{folder.name}`", *cells, record["best_epoch"], swing, record["commit"]])
        ours.append([record["test"][key] for key in METRICS])
    theirs = np.mean([PUBLISHED[folder.name] for folder in folders], axis=0)[:, 0]
    means = [f"{a:.3f} ({b:.3f})" for a, b in zip(np.mean(ours, axis=0), theirs, strict=True)]
    header = ["Rung (the paper)", *METRICS, "Epoch kept", "SD of late valid_auoc", "Commit"]
    show(header, [*rows, ["Mean", *means, "", "", ""]])
    for draw in (figures.confusion, figures.class_counts, figures.tsne, figures.distributions):
        name = draw.__name__.replace("_", "-")
        draw(*folders).savefig(HERE.parent / f"docs/pictures/dr-paper-{name}.png", dpi=90)


if __name__ == "__main__":
    {"run": run, "report": report}[sys.argv[1]](*sys.argv[2:])
