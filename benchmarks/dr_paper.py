"""The retinopathy paper's protocol on IDRiD: ResNet-50 for 100 epochs.

python benchmarks/dr_paper.py run METHOD      # seed 0 under release 1.0; hours on two cores
python benchmarks/dr_paper.py report METHOD   # its scores, and its curves for the docs
python benchmarks/dr_paper.py same METHOD     # whether this code starts that run the same way
python benchmarks/dr_paper.py full            # eight methods and five seeds; needs a GPU
"""

import json
import sys

import numpy as np
import pandas as pd
import quick_convolution
import torch
from common import DATA, HERE, KEPT, OUT, RELEASE, of_release, show

import rung
from rung.report import figures

METRICS = ("amae", "auoc", "kendall_tau_b", "balanced_accuracy")
FIRST_EPOCHS = 3


def train(method, folder, **changes):
    torch.nn.Conv2d.forward = quick_convolution.forward
    rung.compare(
        DATA / "idrid",
        preset="dr-paper",
        methods=[method],
        seeds=1,
        workers=1,
        threads=2,
        out=folder,
        resume=True,
        **changes,
    )
    return str(folder)


def record_in(study):
    (path,) = study.glob("runs/*/run.json")
    return json.loads(path.read_text())


def run(method):
    folder = KEPT / RELEASE / f"dr-paper {method}"
    of_release(f"dr-paper/{method}", train, method, folder)
    return folder


def same(method):
    folder = OUT / f"dr-paper {method}"
    train(method, folder, epochs=FIRST_EPOCHS)
    keys = ("train_loss", "valid_loss", "valid_auoc", "valid_rps")
    new, old = (
        np.array([[line[key] for key in keys] for line in record["history"][:FIRST_EPOCHS]])
        for record in (record_in(folder), record_in(run(method)))
    )
    differences = [f"{each:.0e}" for each in np.abs(new - old).max(0)]
    show([f"Largest difference in {FIRST_EPOCHS} epochs", *keys], [[method, *differences]])


def scores_of(study):
    """Scored by this code, since 1.0's intervals were too narrow."""
    (path,) = study.glob("runs/*/predictions.csv")
    rows = pd.read_csv(path).query("split == 'test'")
    scored = rung.score(rows, "truth", "prediction")
    return [
        "{:.3f} ({:.2f} to {:.2f})".format(scored["metrics"][key], *scored["intervals"][key])
        for key in METRICS
    ]


def report(method):
    study = run(method)
    record = record_in(study)
    kept = [record["best_epoch"], record["valid"]["amae"], record["valid"]["auoc"]]
    show(
        ["Test, with 95% interval", *METRICS, "Epoch kept", "Its validation AMAE", "A_UOC"],
        [[method, *scores_of(study), *kept]],
    )
    print("Baseline:", record["baseline"], "Rows:", record["rows"])
    figures.learning_curves(study).savefig(HERE.parent / f"docs/dr-paper-{method}.png", dpi=110)


def full():
    folder = OUT / "dr-paper"
    rung.compare(DATA / "idrid", preset="dr-paper", out=folder, resume=True)
    print((folder / "tables/results.md").read_text())


if __name__ == "__main__":
    {"run": run, "same": same, "report": report, "full": full}[sys.argv[1]](*sys.argv[2:])
