"""Several inputs together, beside each of them alone.

python benchmarks/mixed.py clothing
python benchmarks/mixed.py odir
"""

import sys
import time

import numpy as np
import pandas as pd
from common import DATA, remembered, show

import rung

TEXTS = ["Title", "Review Text"]
ANSWER = "Recommended IND"


def timed(frame, target, **settings):
    start = time.perf_counter()
    results = rung.fit(frame, target, quiet=True, **settings).results
    return results["test"], time.perf_counter() - start


def clothing():
    frame = pd.read_csv(DATA / "mixed/clothing/reviews.csv", index_col=0).drop(
        columns="Clothing ID"
    )
    generator = np.random.default_rng(0)
    test = frame.sample(frac=0.2, random_state=200)
    noise = {f"noise {place}": generator.normal(size=len(frame)) for place in range(10)}
    noise["Another title"] = generator.permutation(frame["Title"].to_numpy())
    noisy, counting = frame.assign(**noise), {"learner": "ridge", "encoder": "tfidf"}
    jobs = {
        "The table alone": (frame, {}),
        "The review alone, by TF-IDF": (frame, {"use": [TEXTS[1]], **counting}),
        "The title alone, by TF-IDF": (frame, {"use": [TEXTS[0]], **counting}),
        "All": (frame, {"use": "all"}),
        f"All but {ANSWER}": (frame, {"use": "all", "drop": ANSWER}),
        "That, with noise": (noisy, {"use": "all", "drop": ANSWER}),
    }

    def scored(data, settings):
        return timed(data.drop(test.index), "Rating", test=data.loc[test.index], **settings)

    found = {name: remembered(f"mixed/{name}", scored, *job) for name, job in jobs.items()}
    show(
        ["", "Test MAE", "Seconds"],
        [[name, each["mae"], round(seconds)] for name, (each, seconds) in found.items()],
    )


def odir():
    eyes = pd.read_csv(DATA / "odir/labels.csv")
    patients = eyes.pivot(index="patient", columns="eye", values="file").join(
        eyes.groupby("patient").agg({"age": "first", "sex": "first", "grade": "max"})
    )
    sides = list(eyes["eye"].unique())
    jobs = {
        "Eyes: the photograph": (eyes, {"use": "file", "group": "patient"}),
        "Eyes: with age and sex": (eyes, {"use": "file,age,sex", "group": "patient"}),
        "Patients: age and sex": (patients, {"use": "age,sex"}),
        "Patients: with a column for each eye": (patients, {"use": [*sides, "age", "sex"]}),
    }
    shared = {"images": DATA / "odir/images", "fundus": True, "test_folds": 5, "split_seed": 200}
    rows = []
    for name, (frame, settings) in jobs.items():
        scores, _ = remembered(
            f"mixed/{name}", lambda f=frame, s=settings: timed(f, "grade", **shared, **s)
        )
        rows.append([name, len(frame), scores["mae"], scores["rps"]])
    show(["", "Rows", "MAE", "RPS"], rows)
    print(f"{patients[sides].isna().any(axis=1).sum()} patients lack one eye.")


if __name__ == "__main__":
    {"clothing": clothing, "odir": odir}[sys.argv[1]]()
