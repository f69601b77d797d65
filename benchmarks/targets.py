"""Several targets in one model, beside a model for each.

python benchmarks/targets.py cost    # time and size on IDRiD, each with an empty cache
python benchmarks/targets.py idrid   # cross-validation on the training photographs
python benchmarks/targets.py asap    # the traits of each prompt, on test fold 0
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, command, remembered, show
from sklearn.model_selection import StratifiedKFold

import rung

GRADES = ["Retinopathy grade", "Risk of macular edema"]


def cost():
    rows = []
    for flag, names in (("--target", GRADES[0]), ("--targets", ",".join(GRADES))):
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "run")
            run = command(
                "fit", DATA / "idrid", flag, names, "--out", out, RUNG_CACHE=f"{scratch}/c"
            )
            size = sum(each.stat().st_size for each in out.glob("model/*"))
        rows.append([flag, run["seconds"], size / 1e6])
    show(["", "Seconds", "MB"], [*rows, ["Ratio", *(rows[1][at] / rows[0][at] for at in (1, 2))]])


def scores(train, test, names, settings):
    """For each target: its RPS and MAE alone, and then together with the others."""
    settings = {"test": test, "quiet": True, **settings}
    together = rung.fit(train, targets=names, **settings).results["targets"]
    alone = {name: rung.fit(train, name, **settings).results for name in names}
    return [
        [each[name]["test"][key] for each in (alone, together) for key in ("rps", "mae")]
        for name in names
    ]


def shown(found):
    rows = [[name, *(f"{x:.4f}" for x in each), each[2] / each[0]] for name, each in found.items()]
    means = np.mean(list(found.values()), 0)
    rows.append(["Mean", *(f"{each:.4f}" for each in means), means[2] / means[0]])
    show(["", "Alone: RPS", "MAE", "Together: RPS", "MAE", "Ratio of RPS"], rows)


def idrid():
    (file,) = (DATA / "idrid").rglob("*Training Labels.csv")
    (folder,) = (DATA / "idrid").rglob("*Training Set")
    frame = pd.read_csv(file).rename(columns=str.strip)
    frame = frame[GRADES].assign(file=[str(folder / f"{name}.jpg") for name in frame["Image name"]])
    folds = StratifiedKFold(3, shuffle=True, random_state=200).split(frame, frame[GRADES[0]])
    found = [
        remembered(
            f"targets/idrid {fold}",
            scores,
            frame.iloc[train],
            frame.iloc[test],
            GRADES,
            {"fundus": True},
        )
        for fold, (train, test) in enumerate(folds)
    ]
    shown(dict(zip(GRADES, np.mean(found, 0), strict=True)))


def asap():
    essays, by_trait, worst = pd.read_csv(DATA / "text/asap/essays.csv"), {}, 0
    traits = list(essays.columns[essays.columns.get_loc("content") :])
    for prompt, frame in essays.groupby("essay_set"):
        names = [name for name in traits if frame[name].notna().any()]
        frame, is_test = frame[["essay", *names]], frame["test_fold"] == 0
        settings = {"text": "essay", "effort": "quick"}
        found = remembered(
            f"targets/asap {prompt}", scores, frame[~is_test], frame[is_test], names, settings
        )
        for name, each in zip(names, found, strict=True):
            by_trait.setdefault(name, []).append(each)
            worst = max(worst, each[2] / each[0])
    shown({name: np.mean(each, 0) for name, each in by_trait.items()})
    print(f"The worst ratio for one trait of one prompt is {worst:.3f}.")


{each.__name__: each for each in (cost, idrid, asap)}[sys.argv[1]]()
