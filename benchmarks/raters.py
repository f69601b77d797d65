"""Several raters: the consensus beside the median vote and crowd-kit, and learning from ratings.

python benchmarks/raters.py simulated   # against a known truth
python benchmarks/raters.py real        # against a held-out rating of each item
python benchmarks/raters.py million     # time
python benchmarks/raters.py learning    # fit on all ratings, and on their median
python benchmarks/raters.py intervals   # how often the 95% intervals hold
"""

import sys
import time
from dataclasses import replace

import krippendorff
import numpy as np
import pandas as pd
from common import DATA, remembered, show
from crowdkit.aggregation import DawidSkene
from sklearn.model_selection import GroupShuffleSplit

import rung
from rung._core.progress import quietly
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.agreement import model_against_raters

LEVELS = 5
KINDS = {
    "alike": "All alike",
    "shifted": "Shifted and blurred",
    "guessing": "A quarter only guess",
    "backwards": "One in seven has the scale backwards",
    "between": "Items lie between the levels",
    "cuts": "Borders of their own, and wild errors",
    "confusion": "A random confusion matrix each",
    "constant": "A quarter always give the middle",
    "lopsided": "Nine items in ten have one level",
    "copies": "Two further runs of the noisiest",
}


def simulated_ratings(kind, per_item, rater_count, item_count, seed):
    """A table of ratings, and each item's true level."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(LEVELS, item_count, p=rng.dirichlet(np.full(LEVELS, 3.0)))
    if kind == "lopsided":
        truth[rng.random(item_count) < 0.9] = LEVELS - 2
    items = np.repeat(np.arange(item_count), per_item)
    steps = rng.integers(1, 1 + (rater_count - 1) // per_item, (item_count, per_item)).cumsum(1)
    raters = ((rng.integers(rater_count, size=(item_count, 1)) + steps) % rater_count).ravel()
    shifts, blurs = rng.normal(0, 0.5, rater_count), rng.uniform(0.3, 1.1, rater_count)
    if kind == "alike":
        shifts, blurs = np.zeros(rater_count), np.full(rater_count, 0.7)
    places = truth + (rng.uniform(-0.5, 0.5, item_count) if kind == "between" else 0)
    given = np.round(places[items] + rng.normal(shifts[raters], blurs[raters])).clip(0, LEVELS - 1)
    if kind == "guessing":
        given = np.where(raters % 4 == 0, rng.integers(LEVELS, size=len(given)), given)
    elif kind == "constant":
        given = np.where(raters % 4 == 0, LEVELS // 2, given)
    elif kind == "copies":
        rows = np.flatnonzero(raters == blurs.argmax())
        items, given = (np.r_[each, each[rows], each[rows]] for each in (items, given))
        raters = np.r_[raters, np.repeat([rater_count, rater_count + 1], len(rows))]
    elif kind == "backwards":
        given = np.where(raters % 7 == 6, LEVELS - 1 - given, given)
    elif kind == "cuts":
        cuts = np.arange(LEVELS - 1) + 0.5 + rng.normal(0, 0.45, (rater_count, LEVELS - 1))
        seen = truth[items] + 0.45 * rng.standard_t(3, len(items))
        given = (seen[:, None] > cuts[raters]).sum(1)
    elif kind == "confusion":
        gaps = np.abs(np.subtract(*np.indices((LEVELS, LEVELS))))
        chances = rng.gamma(6 * np.exp(-1.3 * gaps) + 0.05, size=(rater_count, LEVELS, LEVELS))
        below = (chances.cumsum(2) / chances.sum(2, keepdims=True))[raters, truth[items], :-1]
        given = (rng.random((len(items), 1)) > below).sum(1)
    return pd.DataFrame({"task": items, "worker": raters, "label": given.astype(int)}), truth


def of_rung(ratings):
    with quietly():
        named = ratings["worker"].nunique() > 1  # crowd-kit needs a name where LIDC has none.
        return rung.raters(ratings, "label", item="task", rater="worker" if named else None)


def errors(ratings, truth):
    """The MAE of Rung, its mean doubt, and the MAE of the median vote and of Dawid-Skene.

    `truth` is a Series by item.
    """
    own = of_rung(ratings)["consensus"].astype({"task": int}).set_index("task")
    median = ratings.groupby("task")["label"].median()
    peer = DawidSkene().fit_predict(ratings).astype(int)
    found = [float((each - truth).abs().mean()) for each in (own["consensus"], median, peer)]
    return [found[0], float(own["doubt"].mean()), *found[1:]]


def of_kind(kind, per_item):
    shapes = [
        (raters, items, seed)
        for raters, items in ((8, 1000), (40, 600))
        for seed in (200, 201, 202)
    ]
    found = [simulated_ratings(kind, per_item, *shape) for shape in shapes]
    return np.mean([errors(ratings, pd.Series(truth)) for ratings, truth in found], 0).tolist()


def simulated():
    counts = (2, 3, 5)

    def cell(kind, count):
        found = remembered(f"raters/{kind} {count}", of_kind, kind, count)
        return "{:.3f} ({:.2f}), {:.3f}, {:.3f}".format(*found)

    rows = [[title, *(cell(kind, count) for count in counts)] for kind, title in KINDS.items()]
    show(
        ["MAE: Rung (doubt), median, Dawid-Skene", *(f"{count} ratings" for count in counts)], rows
    )


def real_sets():
    abuse, lidc, anesthesia = (
        pd.read_csv(DATA / f"raters/{name}.csv") for name in ("convabuse", "lidc", "anesthesia")
    )
    lidc["task"] = lidc.groupby(["patient_id", "nodule"]).ngroup()
    return {
        "ConvAbuse": abuse.rename(
            columns={"item": "task", "annotator_id": "worker", "severity": "label"}
        ),
        "LIDC": lidc.rename(columns={"malignancy": "label"}).assign(worker="anyone"),
        "Anaesthesia": anesthesia.set_axis(["task", "worker", "label"], axis=1),
    }


def held_out_errors(ratings, seed):
    ratings = ratings[ratings.duplicated("task", keep=False)].sample(frac=1, random_state=seed)
    is_held = ~ratings.duplicated("task")
    kept = ratings.loc[~is_held, ["task", "worker", "label"]]
    return errors(kept, ratings[is_held].set_index("task")["label"])


def real():
    rows = []
    for name, ratings in real_sets().items():
        draws = 100 if len(ratings) < 1000 else 10
        found = np.mean([held_out_errors(ratings, 200 + seed) for seed in range(draws)], 0)
        counts = pd.crosstab(ratings["task"], ratings["label"]).to_numpy()
        theirs = krippendorff.alpha(value_counts=counts, level_of_measurement="ordinal")
        alpha = of_rung(ratings)["alpha"]
        rows.append([name, alpha, f"{abs(alpha - theirs):.0e}", *np.delete(found, 1).tolist()])
    show(["", "Alpha", "Its gap to krippendorff's", "MAE: Rung", "Median", "Dawid-Skene"], rows)


def million():
    rows = []
    for rater_count in (100, 10_000):
        ratings = simulated_ratings("shifted", 4, rater_count, 250_000, 200)[0]
        start = time.perf_counter()
        of_rung(ratings)
        middle = time.perf_counter()
        DawidSkene().fit_predict(ratings)
        own, theirs = middle - start, time.perf_counter() - middle
        rows.append([rater_count, own, theirs, theirs / own])
    show(["Raters", "Rung, s", "crowd-kit, s", "Ratio"], rows)
    rng = np.random.default_rng(0)
    scores = rng.normal(rng.integers(100, size=(60, 1)), 5, (60, 4)).round().clip(0, 99)
    start = time.perf_counter()
    rung.raters(pd.DataFrame(scores, columns=[*"abcd"]), raters="a,b,c,d", order=range(100))
    show(["60 items, 4 raters and 100 levels, s"], [[time.perf_counter() - start]])


def learnt(name, seed, settings):
    """The RPS against each held-out rating: from all ratings, and from each item's median vote."""
    ratings = real_sets()[name]
    if name == "LIDC":
        group, inputs = "patient_id", list(ratings.columns[:8])
        # As a scan would, every reading of a nodule gets the same inputs: its readers' mean.
        ratings[inputs] = ratings.groupby("task")[inputs].transform("mean")
    else:
        group, inputs = "conv_id", ["user"]
    ratings = ratings[["task", "label", group, *inputs]]
    ratings[group] = ratings.groupby("task")[group].transform("first").fillna(-1)
    split = GroupShuffleSplit(1, test_size=0.25, random_state=seed).split(
        ratings, None, ratings[group]
    )
    train, test = (ratings.iloc[rows] for rows in next(split))
    shuffled = train.sample(frac=1, random_state=seed)  # So that a tie goes either way.
    votes = shuffled.groupby("task")["label"].agg(
        lambda each: sorted(each, reverse=bool(each.index[0] % 2))[len(each) // 2]
    )
    medians = train.drop_duplicates("task").assign(label=lambda frame: frame["task"].map(votes))
    shared = {"use": inputs, "group": group, "test_share": 0, "quiet": True, **settings}
    models = rung.fit(train, "label", item="task", **shared), rung.fit(medians, "label", **shared)
    return [each.evaluate(test)["metrics"]["rps"] for each in models]


def learning():
    jobs = {
        "ConvAbuse, quick": ("ConvAbuse", 5, {"effort": "quick"}),
        "ConvAbuse, words and ridge": ("ConvAbuse", 5, {"learner": "words,ridge"}),
        "ConvAbuse, the default": ("ConvAbuse", 1, {}),
        "LIDC, the default": ("LIDC", 5, {}),
    }
    rows = []
    for title, (name, splits, settings) in jobs.items():
        found = np.array(
            [
                remembered(f"raters/{title} {seed}", learnt, name, seed, settings)
                for seed in range(200, 200 + splits)
            ]
        )
        wins = f"{(found[:, 0] < found[:, 1]).sum()} of {splits}"
        rows.append([title, *(f"{each:.4f}" for each in found.mean(0)), wins])
    show(["RPS", "All ratings", "The median vote", "Splits won"], rows)


def intervals(panels=400, item_count=200):
    """Each small panel is a sample of the items of one vast panel, whose figures are the truth."""
    ratings, truth = simulated_ratings("shifted", 3, 5, panels * item_count, 200)
    grades = np.round(np.random.default_rng(0).normal(truth, 0.8)).clip(0, LEVELS - 1).astype(int)

    def figures(rows):
        found, (items, raters, levels) = of_rung(rows), rows.to_numpy().T
        rated = replace(Observations.of(levels, LEVELS, groups=items), items=items, raters=raters)
        rated = replace(rated, rater_names=tuple("01234"))
        versus = model_against_raters(Scored.of_grades(rated, grades[items]))["mae"]
        pair = next(each for each in found["pairs"] if set(each["raters"]) == {"0", "1"})
        rater = next(each for each in found["raters"] if each["rater"] == "0")
        return {
            "alpha": (found["alpha"], found["alpha_interval"]),
            **{
                name: (found["agreement"][name], found["agreement"][f"{name}_interval"])
                for name in ("exact", "within_one", "ac2", "fleiss_kappa", "icc")
            },
            "a pair's kappa": (pair["kappa"], pair["interval"]),
            "a severity": (rater["severity"], rater["severity_interval"]),
            "model against rater": (versus["difference"], versus["interval"]),
        }

    whole = figures(ratings)
    small = [figures(rows) for _, rows in ratings.groupby(ratings["task"] // item_count)]
    held = [
        np.mean([each[name][1][0] <= true <= each[name][1][1] for each in small])
        for name, (true, _) in whole.items()
    ]
    show(list(whole), [[f"{each:.1%}" for each in held]])


jobs = (simulated, real, million, learning, intervals)
{each.__name__: each for each in jobs}[sys.argv[1]]()
