"""The image default beside release 1.0, in cross-validation and then on the test sets.

    python benchmarks/images.py [SET ...]    # idrid, odir, knee, elpv
    python benchmarks/images.py uneven       # the network alone, on very uneven levels

To save hours, ODIR is every second patient and ELPV every third cell. Each set is also cut down to
a sample in which three quarters have the lowest grade, as in a screening programme. Both sides get
the same folds and `--optimize amae`.
"""

import statistics
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
from common import DATA, of_release, remembered, show
from sklearn.model_selection import StratifiedGroupKFold

import rung

# The default was developed on the folds of seed 100.
FOLD_SEED = 200
UNEVEN = (700, 55, 140, 28, 19)


def knees(part):
    paths = sorted((DATA / "knee" / part).glob("*/*.jpg"))
    return pd.DataFrame(
        [(str(path), int(path.parent.name), path.stem[:-1]) for path in paths],
        columns=["image", "grade", "patient"],
    )


def idrid(part):
    labels = pd.read_csv(next((DATA / "idrid").rglob(f"*{part} Labels.csv")))
    folder = next((DATA / "idrid").rglob(f"*{part} Set"))
    paths = [str(folder / f"{name}.jpg") for name in labels.iloc[:, 0]]
    # Copies of a photograph must share a fold.
    copies = pd.factorize(pd.Series([(folder / path).read_bytes() for path in paths]))[0]
    return pd.DataFrame({"image": paths, "grade": labels.iloc[:, 1], "patient": copies}).assign(
        patient=lambda frame: part + frame["patient"].astype(str)
    )


def odir():
    labels = pd.read_csv(DATA / "odir/labels.csv")
    labels = labels[labels["patient"].isin(labels["patient"].unique()[::2])]
    paths = [str(DATA / "odir/images" / name) for name in labels["file"]]
    return pd.DataFrame({"image": paths, "grade": labels["grade"], "patient": labels["patient"]})


def elpv():
    folder = files("elpv_dataset") / "data"
    cells = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["image", "defect", "type"])[::3]
    paths = [str(folder / name) for name in cells["image"]]
    grades = (3 * cells["defect"]).round().astype(int)
    return pd.DataFrame({"image": paths, "grade": grades, "patient": cells.index})


SETS = {
    "idrid": lambda: idrid("Training"),
    "odir": odir,
    "knee": lambda: knees("train"),
    "elpv": elpv,
}
TESTS = {"idrid": lambda: idrid("Testing"), "knee": lambda: knees("test")}


def mostly_healthy(frame):
    healthy, others = frame[frame["grade"] == 0], frame[frame["grade"] > 0]
    return pd.concat([healthy, others.sample(len(healthy) // 3, random_state=0)])


def fit(name, train, test, **settings):
    if name in ("knee", "elpv"):
        settings["augment"] = "none"  # What 1.0 too chooses for the whole of these sets.
    return rung.fit(
        train,
        "grade",
        image_column="image",
        group="patient",
        test=test,
        fundus=name in ("idrid", "odir"),
        order=range(4 if name == "elpv" else 5),
        optimize="amae",
        quiet=True,
        **settings,
    ).results


def cross_validated(name, is_sample):
    frame = mostly_healthy(SETS[name]()) if is_sample else SETS[name]()
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=FOLD_SEED)
    confusion = sum(
        np.array(fit(name, frame.iloc[train], frame.iloc[test])["evaluation"]["confusion"])
        for train, test in folds.split(frame, frame["grade"], frame["patient"])
    )
    levels = np.arange(len(confusion))
    return float(np.mean((confusion * abs(levels - levels[:, None])).sum(1) / confusion.sum(1)))


def tested(name):
    results = fit(name, SETS[name](), TESTS[name]())
    return [results["test"]["amae"], *results["evaluation"]["intervals"]["amae"]]


def uneven_knees():
    train = knees("train")
    kept = train.groupby("grade").cumcount() < train["grade"].map(dict(enumerate(UNEVEN)))
    results = fit("knee", train[kept], knees("test"), learner="network", augment="none")
    return results["test"]["amae"], results["evaluation"]["grades"][0]["recall"]


def main(names):
    for is_sample in (False, True):
        rows = []
        for name in names:
            job = (f"images/{name} {is_sample}", cross_validated, name, is_sample)
            old, new = of_release(*job), remembered(*job)
            rows.append([name, old, new, new / old])
        show(["Three quarters healthy" if is_sample else "Whole", "1.0", "Now", "Ratio"], rows)
        print(f"Geometric mean: {statistics.geometric_mean(row[3] for row in rows):.3f}\n")
    jobs = {name: (f"images/{name} test", tested, name) for name in names if name in TESTS}
    show(
        ["Test set", "1.0", "Now", "95% interval from", "to"],
        [[name, of_release(*job)[0], *remembered(*job)] for name, job in jobs.items()],
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["uneven"]:
        show(["Test AMAE", "Recall of the healthy"], [remembered("images/uneven", uneven_knees)])
    else:
        main(sys.argv[1:] or list(SETS))
