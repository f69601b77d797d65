"""How often the verdicts on a model in use are wrong, and what `doubt` is good for.

python benchmarks/judging.py subgroups   # --by, on simulated graders
python benchmarks/judging.py against     # --against, on simulated pairs of graders
python benchmarks/judging.py drift       # rung drift, on real tables
python benchmarks/judging.py cameras     # rung drift, from ODIR to IDRiD
python benchmarks/judging.py doubt       # --hand-over, and labelling the doubtful rows first
"""

import sys

import images
import numpy as np
import pandas as pd
import tables
from common import remembered, show

import rung
from rung.data.observations import Observations
from rung.decisions.scored import Decisions, Scored
from rung.evaluation.comparison import differences_of_two
from rung.evaluation.subgroups import findings_of

LABEL, TRIALS = tables.LABEL, 1000
LARGE = ("california", "kinematics", "skill")


def graders(generator, rows, per_group, noises):
    """True levels, groups, and a grader for each noise. A group's rows err together."""
    groups = np.arange(rows) // per_group
    true = generator.choice(5, groups.max() + 1, p=[0.4, 0.1, 0.25, 0.15, 0.1])[groups]
    errors = generator.normal(size=(len(noises), groups.max() + 1))[:, groups]
    errors = 0.8 * errors + 0.6 * generator.normal(size=errors.shape)
    return true, groups if per_group > 1 else None, true + np.array(noises)[:, None] * errors


def rounded(scores):
    return scores.round().clip(0, 4).astype(int)


def subgroup_rates(rows, count, per_group, noise):
    """The share of trials with any finding among equals, and with one for a shifted subgroup."""
    generator, found = np.random.default_rng(0), []
    shares = np.linspace(2, 1, count) / np.linspace(2, 1, count).sum()
    for _ in range(TRIALS):
        true, groups, (scores,) = graders(generator, rows, per_group, [noise])
        sites = generator.choice(count, rows, p=shares)[np.arange(rows) // per_group]
        masks = {"site": {each: sites == each for each in range(count)}}
        observations = Observations.of(true, 5, groups=groups)
        equal, shifted = (
            findings_of(
                Scored.of_grades(observations, rounded(scores + shift * (sites == 0))), masks
            )
            for shift in (0, 0.5)
        )
        found.append([any(equal.values()), "graded higher" in shifted.get(("site", 0), [])])
    return np.mean(found, 0).tolist()


def subgroups():
    shapes = [
        (200, 2, 1, 0.7),
        (1000, 5, 1, 0.7),
        (1000, 20, 1, 0.7),
        (1000, 20, 1, 0.3),
        (1000, 5, 5, 0.7),
    ]
    rows = [[*each, *remembered(f"judging/by {each}", subgroup_rates, *each)] for each in shapes]
    show(["Rows", "Subgroups", "Rows a patient", "Noise", "False finding", "Shift found"], rows)


def comparison_rates(rows, per_group):
    """The share of verdicts between equals, and of right ones where one has less noise."""
    generator, found = np.random.default_rng(0), []
    for _ in range(TRIALS // 2):
        true, groups, scores = graders(generator, rows, per_group, [0.8, 0.8, 0.6])
        observations = Observations.of(true, 5, groups=groups)
        probs = np.full((rows, 5), 0.2)
        old, same, better = (Scored(observations, Decisions(probs, own)) for own in rounded(scores))
        equal, unequal = (differences_of_two(each, old, ("mae", "amae")) for each in (same, better))
        false = [equal[name]["lower"] > 0 or equal[name]["upper"] < 0 for name in ("mae", "amae")]
        found.append([*false, unequal["mae"]["upper"] < 0])
    return np.mean(found, 0).tolist()


def against():
    shapes = [(100, 1), (500, 1), (500, 5)]
    rows = [
        [*each, *remembered(f"judging/against {each}", comparison_rates, *each)] for each in shapes
    ]
    show(["Rows", "Rows a patient", "False, MAE", "False, AMAE", "Gain found"], rows)


def fit(train, **settings):
    order = range(train[LABEL].min(), train[LABEL].max() + 1)
    return rung.fit(train, LABEL, test_share=0, quiet=True, **{"order": order, **settings})


def drift_rates(name, column):
    """Over 40 fits on 1,000 rows, each with a file of 300 others."""
    frame, found = tables.sets()[name], []
    column = column or frame.columns.drop(LABEL)[0]
    for seed in range(40):
        rows = frame.sample(1300, random_state=seed)
        model, new = fit(rows[:1000], learner="linear"), rows[1000:]
        ordinary = model.drift(new)
        changes = new[column] + frame[column].std(), new[column].median()
        caught = [
            column in model.drift(new.assign(**{column: each}))["shifted"] for each in changes
        ]
        found.append([bool(ordinary["shifted"]) or ordinary["grades"]["shifted"], *caught])
    return np.mean(found, 0).tolist()


def drift():
    jobs = {"wine": "alcohol", **dict.fromkeys(LARGE)}
    rows = [
        [name, *remembered(f"judging/drift {name}", drift_rates, name, each)]
        for name, each in jobs.items()
    ]
    show(["", "False alarm", "Shift caught", "Stuck column caught"], rows)


def cameras():
    eyes = images.odir()
    is_held = eyes["patient"].isin(
        eyes["patient"].drop_duplicates().sample(frac=0.25, random_state=0)
    )
    model = images.fit("odir", eyes[~is_held], test_share=0, learner="ridge")
    files = {"ODIR, other patients": eyes[is_held], "IDRiD's test set": images.idrid("Testing")}
    found = {name: model.drift(each) for name, each in files.items()}
    rows = [
        [name, each["rows"], each["shifted"], each["columns"]["image"]["gap"]]
        for name, each in found.items()
    ]
    show(["", "Images", "Shifted", "Gap"], rows)


def uses_of_doubt(name):
    """Means of five draws: 200 labels, and 300 more in three rounds, from a pool of 2,000."""
    frame, found = tables.sets()[name], []
    settings = {"effort": "quick", "order": range(frame[LABEL].min(), frame[LABEL].max() + 1)}
    for seed in range(5):
        rows = frame.sample(frac=1, random_state=seed).reset_index(drop=True)
        labelled, pool, test = rows[:200], rows[200:2200], rows[2200:5200]
        for _ in range(3):
            doubt = fit(labelled, **settings).predict_table(pool, keep_index=True)["doubt"]
            chosen = doubt.nlargest(100).index
            labelled, pool = pd.concat([labelled, pool.loc[chosen]]), pool.drop(chosen)
        by_doubt = fit(labelled, **settings).evaluate(test)
        at_random = fit(rows[:500], hand_over=0.2, **settings).evaluate(test)
        errors = [each["metrics"]["mae"] for each in (by_doubt, at_random)]
        found.append(
            [*errors, *(at_random["hand_over"][key] for key in ("share", "remaining_mae"))]
        )
    return np.mean(found, 0).tolist()


def doubt():
    rows = [[name, *remembered(f"judging/doubt {name}", uses_of_doubt, name)] for name in LARGE]
    show(["Test MAE", "By doubt", "At random", "Handed over", "MAE of the rest"], rows)


if __name__ == "__main__":
    for job in sys.argv[1:]:
        {each.__name__: each for each in (subgroups, against, drift, cameras, doubt)}[job]()
