"""The default for images beside ridge alone, in cross-validation and then on the test sets.

    python benchmarks/images.py whole [SET ...]     # idrid, odir, knee, elpv, faces
    python benchmarks/images.py healthy [SET ...]   # three quarters have the lowest grade
    python benchmarks/images.py few [SET ...]       # 100 training images
    python benchmarks/images.py quick|precision [SET ...]
    python benchmarks/images.py test
    python benchmarks/images.py seeds               # IDRiD's test set, with five seeds

Every fit has `--optimize amae`, and keeps each patient in one fold. ELPV is every third cell.
"""

import statistics
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
from common import DATA, remembered, show, spread

import rung

FOLD_SEED = 200  # The default was developed on other folds.
RETINAS = ("idrid", "odir")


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
    paths = [str(DATA / "odir/images" / name) for name in labels["file"]]
    return pd.DataFrame({"image": paths, "grade": labels["grade"], "patient": labels["patient"]})


def elpv(rows=slice(None, None, 3)):
    folder = files("elpv_dataset") / "data"
    cells = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["image", "defect", "type"])[rows]
    paths = [str(folder / name) for name in cells["image"]]
    grades = (3 * cells["defect"]).round().astype(int)
    return pd.DataFrame({"image": paths, "grade": grades, "patient": cells.index})


def faces():
    labels = pd.read_csv(DATA / "faces/labels.csv")
    paths = [str(DATA / "faces/images" / name) for name in labels["file"]]
    return pd.DataFrame({"image": paths, "grade": labels["age"], "patient": labels.index})


SETS = {
    "idrid": lambda: idrid("Training"),
    "odir": odir,
    "knee": lambda: knees("train"),
    "elpv": elpv,
    "faces": faces,
}
TESTS = {"idrid": lambda: idrid("Testing"), "knee": lambda: knees("test")}


def mostly_healthy(frame):
    healthy, others = frame[frame["grade"] == 0], frame[frame["grade"] > 0]
    return pd.concat([healthy, others.sample(len(healthy) // 3, random_state=0)])


def fit(name, train, **settings):
    order = sorted(SETS[name]()["grade"].unique())
    columns = {"image_column": "image", "group": "patient", "fundus": name in RETINAS}
    return rung.fit(train, "grade", order=order, optimize="amae", quiet=True, **columns, **settings)


def scores(name, train, **settings):
    metrics = fit(name, train, **settings).results["test"]
    return [metrics["rps"], metrics["amae"]]


def whole(name, settings):
    if name == "faces":  # It has rows enough for one test set.
        return scores(name, SETS[name](), split_seed=FOLD_SEED, **settings)
    return scores(name, SETS[name](), test_folds=5, split_seed=FOLD_SEED, **settings)


def healthy(name, settings):
    frame = mostly_healthy(SETS[name]())
    return scores(name, frame, test_folds=5, split_seed=FOLD_SEED, **settings)


def few(name, settings):
    """The mean of two draws of 100 training images, each tested on 300 of other patients."""
    found = []
    for seed in range(2):
        frame = SETS[name]().sample(frac=1, random_state=seed)
        train = frame[:100]
        test = frame[~frame["patient"].isin(train["patient"])][:300]
        found.append(scores(name, train, test=test, **settings))
    return np.mean(found, 0).tolist()


def tested(name, settings):
    results = fit(name, SETS[name](), test=TESTS[name](), **settings).results
    return [
        results["test"]["rps"],
        results["test"]["amae"],
        *results["evaluation"]["intervals"]["amae"],
    ]


def compare(measure, names, first, second):
    """Show RPS and AMAE under two sets of settings, and the first as a share of the second."""
    rows = []
    for name in names:
        (rps, amae, *interval), (other_rps, other_amae, *_) = (
            remembered(f"images/{measure.__name__} {name} {each}", measure, name, each)
            for each in (first, second)
        )
        rows.append([name, rps, other_rps, rps / other_rps, amae, other_amae, amae / other_amae])
        if interval:
            print(f"{name}: the 95% interval of AMAE is {interval[0]:.2f} to {interval[1]:.2f}.")
    other = " ".join(second.values()) or "default"
    show([measure.__name__, "RPS", other, "Share", "AMAE", other, "Share"], rows)
    shares = (statistics.geometric_mean(row[place] for row in rows) for place in (3, 6))
    print("Geometric means of the shares: {:.3f} and {:.3f}\n".format(*shares), flush=True)


def seeds():
    rows = []
    for title, settings in {"default": {}, "ridge": {"learner": "ridge"}}.items():
        runs = [
            remembered(f"images/seed {seed} {title}", tested, "idrid", settings | {"seed": seed})
            for seed in range(5)
        ]
        rps, amae, *_ = zip(*runs, strict=True)
        rows.append([title, spread(rps), spread(amae)])
    show(["IDRiD, five seeds", "RPS", "AMAE"], rows)


if __name__ == "__main__":
    job, *names = sys.argv[1:]
    names = names or ["idrid", "odir", "knee", "elpv"]
    if job == "test":
        compare(tested, TESTS, {}, {"learner": "ridge"})
    elif job == "seeds":
        seeds()
    elif job == "precision":
        compare(whole, names, {}, {"precision": "32"})
    elif job == "quick":
        compare(whole, names, {"effort": job}, {})
    else:
        compare(
            {"whole": whole, "healthy": healthy, "few": few}[job], names, {}, {"learner": "ridge"}
        )
