"""Whether --refer and --coverage hold under weights, groups, cases and time, in simulation.

python benchmarks/promises.py

Each model is fitted on a small sample, and measured on a large one from the population.
"""

import numpy as np
import pandas as pd
from common import remembered, show

import rung

TRIALS, ROWS, POPULATION = 200, 1200, 20_000
PROMISE = 0.9
CUTS = [-1.5, 0.3, 2]


def people(generator, rows, each=1, prefix="P", habits=None):
    """`each` rows for every patient, who share much of their input and of what it misses."""
    patient = np.arange(rows) // each
    count = patient[-1] + 1
    habits = generator.normal(0, 1.2, count) if habits is None else habits
    x = 0.8 * generator.normal(size=count)[patient] + 0.6 * generator.normal(size=rows)
    score = 2 * x + habits[patient] + generator.logistic(0, 0.5, rows)
    names = np.char.add(prefix, patient.astype(str))
    return pd.DataFrame({"patient": names, "x": x, "y": np.digitize(score, CUTS)})


def plain(generator):
    return people(generator, ROWS)[["x", "y"]], people(generator, POPULATION), {}


def weights(generator):
    """In half of the population x says less, and only one in six of those is sampled."""

    def population(rows):
        frame = people(generator, rows)[["x", "y"]]
        is_hard = generator.random(rows) < 0.5
        frame["x"] += is_hard * generator.normal(0, 1, rows)
        return frame, np.where(is_hard, 6, 1)

    frame, weight = population(2 * ROWS)
    sample = frame.assign(w=weight)[generator.random(len(frame)) < 1 / weight]
    return sample, population(POPULATION)[0], {"weights": "w"}


def groups(generator):
    train = people(generator, ROWS, 6)
    return train, people(generator, POPULATION, 2, "N"), {"group": "patient"}


def cases(generator):
    return people(generator, ROWS, 2), people(generator, POPULATION, 2, "N"), {"per": "patient"}


def time(generator):
    """The instrument is changed after 55% of the time, and reads lower and noisier from then on."""

    def changed(frame, is_late):
        return frame.assign(x=frame["x"] + is_late * generator.normal(-0.4, 0.4, len(frame)))

    train = people(generator, ROWS)[["x", "y"]].assign(day=np.arange(ROWS))
    later = changed(people(generator, POPULATION), True)
    return changed(train, train["day"] > 0.55 * ROWS), later, {"time": "day"}


def new_patients(generator):
    formula = {"formula": "x + (1 | patient)", "test_share": 0}
    return people(generator, ROWS, 6), people(generator, POPULATION, 2, "N"), formula


def known_patients(generator):
    habits = generator.normal(0, 1.2, ROWS // 6)
    train = people(generator, ROWS, 6, habits=habits)
    later = pd.concat(
        [people(generator, ROWS, 6, habits=habits) for _ in range(POPULATION // ROWS)]
    )
    return train, later, {"formula": "x + (1 | patient)", "test_share": 0}


DESIGNS = {
    "Independent rows": plain,
    "`--weights`": weights,
    "`--group`": groups,
    "`--per`": cases,
    "`--time`": time,
    "A random intercept, on known patients": known_patients,
    "A random intercept, on new patients": new_patients,
}


def trial(design, seed):
    train, population, settings = design(np.random.default_rng(seed))
    promises = {"refer": 2, "sensitivity": PROMISE, "coverage": PROMISE}
    model = rung.fit(train, "y", learner="linear", seed=seed, quiet=True, **promises, **settings)
    per = settings.get("per")
    table = model.predict_table(population, per=per)
    true = population.groupby(per, sort=False)["y"].max() if per else population["y"]
    true = true.to_numpy()
    return {
        "confidence": model.results["referral"]["confidence"],
        "sensitivity": table["refer"][true >= 2].mean(),
        "specificity": (~table["refer"][true < 2]).mean(),
        "coverage": ((table["lower"] <= true) & (true <= table["upper"])).mean(),
    }


def trials(design):
    return [trial(design, seed) for seed in range(TRIALS)]


if __name__ == "__main__":
    rows = []
    for name, design in DESIGNS.items():
        found = pd.DataFrame(remembered(f"promises/{design.__name__}", trials, design))
        reached = (found["sensitivity"] >= PROMISE).mean()
        shares = [found["confidence"].mean(), reached, *found.drop(columns="confidence").mean()]
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    header = ["Stated confidence", "Fits that reach 0.9", "Sensitivity", "Specificity", "Coverage"]
    show(["", *header], rows)
