"""Random intercepts beside R's `ordinal::clmm`, and whether the 95% intervals hold.

python benchmarks/formulas.py speed      # needs R with ordinal
python benchmarks/formulas.py insteval   # so does this
python benchmarks/formulas.py intervals
"""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from common import DATA, OUT, command, race, show
from scipy.special import expit

import rung

CLMM = """
suppressMessages(library(ordinal)); a <- commandArgs(TRUE); d <- read.csv(a[1]); d$y <- ordered(d$y)
for (name in strsplit(a[4], ",")[[1]]) d[[name]] <- factor(d[[name]])
took <- system.time(fit <- clmm(as.formula(paste("y ~", a[2])), data = d, nAGQ = as.integer(a[3])))
cat(took[["elapsed"]], fit$logLik)
"""
MODELS = [  # The file, its labels, the formula, the points and the groupings.
    ("wine", "rating", "temp + contact + (1 | judge)", 15, "judge"),
    ("soup", "SURENESS", "PROD + (1 | RESP)", 15, "RESP"),
    ("schizophrenia", "imps79o", "TxDrug * SqrtWeek + (1 | id)", 15, "id"),
    ("smokingprevention", "thksord", "thkspre + cc * tv + (1 | school/class)", 1, "school,class"),
]
LECTURES = "studage + lectage + service + (1 | s) + (1 | d)"
LONGEST_WAIT = 180  # For R, in seconds.
HEADER = ["", "Rows", "Rung, s", "clmm, s", "Ratio", "Difference in log-likelihood"]


def beside_clmm(name, frame, formula, points, groupings, rounds=5):
    """Each side is timed from a table in memory to the estimates with their errors."""
    own = rung.LinearClassifier(formula=formula, points=points)
    (seconds,) = race([lambda: own.fit(frame.drop(columns="y"), frame["y"])], rounds)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := f"{folder}/table.csv", index=False)
        script = CLMM.strip().replace("\n", ";")
        line = ["Rscript", "-e", script, path, formula, str(points), groupings]
        try:
            done = subprocess.run(line, check=True, capture_output=True, timeout=LONGEST_WAIT)
        except subprocess.TimeoutExpired:
            return [name, len(frame), seconds, f"over {LONGEST_WAIT}", "", ""]
    theirs, likelihood = map(float, done.stdout.split())
    gap = abs(own.summary()["log_likelihood"] - likelihood)
    return [name, len(frame), seconds, theirs, f"{theirs / seconds:.1f}", f"{gap:.0e}"]


def speed():
    rows = []
    for name, target, *model in MODELS:
        frame = pd.read_csv(DATA / f"repeated/{name}.csv").rename(columns={target: "y"})
        rows.append(beside_clmm(name, frame, *model))
    show(HEADER, rows)


def insteval():
    frame = pd.read_csv(path := DATA / "repeated/insteval.csv")
    for count in (5000, len(frame)):
        row = beside_clmm("insteval", frame[:count], LECTURES, 1, "s,d", rounds=1)
        show(HEADER, [row])
    run = command(
        "fit",
        path,
        "--target",
        "y",
        "--formula",
        LECTURES,
        "--out",
        OUT / "insteval",
        "--overwrite",
    )
    show(["The whole command, s", "Megabytes"], [[run["seconds"], round(run["megabytes"])]])


def trial(generator, groups, visits, readers):
    """Patients on a drug or not, seen several times, and perhaps by several readers."""
    patient = np.repeat(np.arange(groups), visits)
    frame = pd.DataFrame(
        {"id": patient, "drug": patient % 2, "week": np.tile(range(visits), groups)}
    )
    score = (
        -0.3 * frame.week
        - 0.4 * frame.drug * frame.week
        + generator.normal(0, 1.5, groups)[patient]
    )
    if readers:
        frame["reader"] = generator.integers(readers, size=len(frame))
        score += generator.normal(0, 0.7, readers)[frame.reader]
    return frame, np.digitize(score + generator.logistic(size=len(frame)), [-3, -1, 1])


def held(found, visits, sds):
    """Whether each interval holds the truth, which is averaged over the groups' effects."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def below(drug, week):
        edges = np.array([-3, -1, 1])[:, None] + (0.3 + 0.4 * drug) * week
        return expit(edges + np.linalg.norm(sds) * nodes) @ weights / weights.sum()

    effect = np.mean([(below(0, week) - below(1, week)).sum() for week in range(visits)])
    terms = {each["term"]: each for each in found["coefficients"]}
    margin = next(each for each in found["marginal_effects"] if each["term"] == "drug")
    curve, random = found["curves"][-1], found["random"][0]
    lowest = below(curve["given"]["drug"], curve["values"][-1])[0]
    return [
        terms["drug"]["lower"] < 1 < terms["drug"]["upper"],
        terms["drug:week"]["lower"] < np.exp(-0.4) < terms["drug:week"]["upper"],
        random["lower"] <= sds[0] <= (random["upper"] or np.inf),
        abs(margin["effect"] - effect) < 1.96 * margin["se"],
        curve["lower"][0][-1] < lowest < curve["upper"][0][-1],
    ]


def intervals(trials=400):
    generator, rows = np.random.default_rng(0), []
    for groups, visits, readers in ((30, 4, 0), (200, 4, 0), (60, 8, 15)):
        formula = "drug * week + (1 | id)" + (" + (1 | reader)" if readers else "")
        own, sds = rung.LinearClassifier(formula=formula), [1.5, 0.7 if readers else 0]
        found = [
            held(own.fit(*trial(generator, groups, visits, readers)).summary(), visits, sds)
            for _ in range(trials)
        ]
        name = f"{groups} patients, {visits} visits" + (f", {readers} readers" if readers else "")
        rows.append([name, *(f"{each:.1%}" for each in np.mean(found, axis=0))])
    show([f"{trials} trials", "Drug", "Interaction", "SD", "Marginal effect", "Band"], rows)


if __name__ == "__main__":
    {"speed": speed, "insteval": insteval, "intervals": intervals}[sys.argv[1]]()
