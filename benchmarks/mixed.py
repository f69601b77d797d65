"""Several inputs together, beside each of them alone.

python benchmarks/mixed.py clothing
python benchmarks/mixed.py odir
"""

import sys

import pandas as pd
from common import DATA, remembered, show

import rung


def scored(frame, target, settings):
    return rung.fit(frame, target, quiet=True, **settings).results["test"]


def clothing():
    """Reviews of clothes, with their stars. Whether the buyer recommends gives those away."""
    frame = pd.read_csv(DATA / "mixed/clothing/reviews.csv", index_col=0)
    frame = frame.drop(columns=["Clothing ID", "Recommended IND"])
    test = frame.sample(frac=0.2, random_state=200)
    counting = {"learner": "words", "encoder": "tfidf"}
    jobs = {
        "The table alone": {},
        "The review alone": {"use": ["Review Text"], **counting},
        "The title alone": {"use": ["Title"], **counting},
        "All": {"use": "all"},
    }
    rows = []
    for name, settings in jobs.items():
        given = frame.drop(test.index), "Rating", settings | {"test": test}
        found = remembered(f"mixed/{name}", scored, *given)
        rows.append([name, found["mae"], found["rps"]])
    show(["", "Test MAE", "RPS"], rows)


def odir():
    eyes = pd.read_csv(DATA / "odir/labels.csv")
    split = {"group": "patient", "test_share": 0.4, "split_seed": 200}
    photographs = {"images": DATA / "odir/images", "fundus": True}
    rows = []
    for use in ("age,sex", "file", "file,age,sex"):
        settings = {"use": use, **split, **(photographs if "file" in use else {})}
        found = remembered(f"mixed/{use}", scored, eyes, "grade", settings)
        rows.append([use, found["mae"], found["rps"]])
    show(["", "Test MAE", "RPS"], rows)


if __name__ == "__main__":
    {"clothing": clothing, "odir": odir}[sys.argv[1]]()
