"""Whole commands on images and texts, each from an empty cache.

    python benchmarks/network_speed.py [--beside OTHER/src] [JOB ...]

`--beside` times the same commands with the source of another checkout. To time a processor as if it
had no more than AVX2, set ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import images
import pandas as pd
from common import DATA, command, processor, show


def fit(work, frame, *flags):
    frame.to_csv(work / "data.csv", index=False)
    return ["fit", work / "data.csv", "--target", "grade", *flags, "--out", work / "run"]


def idrid(work):
    return ["fit", DATA / "idrid", "--out", work / "run"]


def grading(work):
    """IDRiD's 413 training photographs, by the model of the job `idrid`."""
    folder = next((DATA / "idrid").rglob("*Training Set"))
    return ["predict", work.parent / "idrid/run", folder, "--out", work / "out.csv"]


def resnet(work):
    knees = images.knees("train").sample(200, random_state=0)[["image", "grade"]]
    return fit(work, knees, "--encoder", "resnet50", "--tune", "full", "--epochs", 8)


def sentences(work):
    lines = (DATA / "text/sst5/sst_train.txt").read_text().splitlines()[::2]
    frame = pd.DataFrame([line.split("\t") for line in lines], columns=["grade", "text"])
    frame["grade"] = frame["grade"].str[-1]
    return fit(work, frame, "--tune", "full")


def essays(work):
    frame = pd.read_csv(next((DATA / "text/asap").glob("*.csv")))
    frame = frame[frame["essay_set"] == 1].rename(columns={"domain1_score": "grade"})
    return fit(work, frame[["essay", "grade"]])


def two_eyes(work):
    frame = images.odir()
    frame["side"] = frame.groupby("patient").cumcount()
    pairs = frame.pivot(index="patient", columns="side", values="image")[[0, 1]].dropna()
    pairs.columns = ["first", "second"]
    pairs["grade"] = frame.groupby("patient")["grade"].max()
    return fit(work, pairs[:118], "--use", "first,second", "--fundus", "--effort", "quick")


JOBS = {job.__name__: job for job in (idrid, grading, resnet, sentences, essays, two_eyes)}


def seconds(name, folder, **environment):
    work = folder / name
    work.mkdir(parents=True)
    return command(*JOBS[name](work), RUNG_CACHE=str(work / "cache"), **environment)["seconds"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--beside")
    asked = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.jobs:
            own = seconds(name, Path(scratch, "own"))
            row = [name, f"{own:.1f}"]
            if asked.beside:
                other = seconds(name, Path(scratch, "other"), PYTHONPATH=asked.beside)
                row += [f"{other:.1f}", f"{other / own:.2f}"]
            rows.append(row)
            print(*row, file=sys.stderr)
    print(processor(), "\n")
    show(["Job", "Seconds", "The other's", "Times as quick"][: len(rows[0])], rows)
