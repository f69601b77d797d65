"""`--effort best` beside the default on test images, and the loss that it fine-tunes with.

    python benchmarks/fine_tuning.py [--beside OTHER/src] [SET ...]   # knee, odir, elpv, idrid
    python benchmarks/fine_tuning.py --losses

Each fit is a whole command, from an empty cache. `--beside` takes the default from another
checkout. The losses are compared within the training knees: 250 patients train, and 200 are scored.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import images
import numpy as np
from common import command, processor, remembered, show


def split(name):
    """The publisher's split, or else one that keeps each patient on one side."""
    frame = images.SETS[name]()
    if name in images.TESTS:
        return frame, images.TESTS[name]()
    if name == "elpv":
        return frame, images.elpv(slice(1, None, 6))
    patients = np.random.default_rng(images.FOLD_SEED).permutation(frame["patient"].unique())
    is_test = frame["patient"].isin(patients[: round(0.4 * len(patients))])
    return frame[~is_test], frame[is_test]


def tested(name, flags, environment):
    with tempfile.TemporaryDirectory() as scratch:
        train, test, run = (Path(scratch, each) for each in ("train.csv", "test.csv", "run"))
        for frame, path in zip(split(name), (train, test), strict=True):
            frame.to_csv(path, index=False)
        columns = ["--target", "grade", "--image-column", "image", "--group", "patient"]
        columns += ["--fundus"] * (name in images.RETINAS)
        arguments = [train, "--test", test, *columns, *flags, "--out", run]
        found = command("fit", *arguments, RUNG_CACHE=f"{scratch}/cache", **environment)
    return {key: found[key] for key in ("test", "learners", "seconds", "megabytes")}


def efforts(names, beside):
    rows = []
    for name in names:
        best = remembered(f"fine-tuning/best {name}", tested, name, ["--effort", "best"], {})
        other = {"PYTHONPATH": beside} if beside else {}
        usual = remembered(f"fine-tuning/usual {name} {bool(beside)}", tested, name, [], other)
        row = [name, best["test"]["rps"] / usual["test"]["rps"]]
        row += [each["test"][metric] for metric in ("rps", "mae") for each in (best, usual)]
        row += [round(best["seconds"]), round(usual["seconds"])]
        rows.append([*row, f"{best['learners']['tuned']['weight']:.0%}"])
    print(processor(), "\n")
    header = ["Share of RPS", "RPS", "Default", "MAE", "Default", "Seconds", "Default"]
    show(["", *header, "Weight of tuned"], rows)
    print(f"Geometric mean: {statistics.geometric_mean(row[1] for row in rows):.3f}")


def validated(method):
    knees = images.knees("train")
    patients = np.random.default_rng(0).permutation(knees["patient"].unique())
    train, held = (knees[knees["patient"].isin(own)] for own in (patients[:250], patients[250:450]))
    settings = {"learner": "patches,tuned", "method": method, "augment": "flips"}
    metrics = images.fit("knee", train, test=held, **settings).results["test"]
    return [metrics["rps"], metrics["amae"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="*", default=["knee", "odir", "elpv", "idrid"])
    parser.add_argument("--beside")
    parser.add_argument("--losses", action="store_true")
    asked = parser.parse_args()
    if asked.losses:
        methods = ("oe", "corn", "exp-mse")
        found = [[each, *remembered(f"fine-tuning/{each}", validated, each)] for each in methods]
        show(["Method", "RPS", "AMAE"], found)
    else:
        efforts(asked.sets, asked.beside)
