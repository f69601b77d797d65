"""The linear model beside R's `ordinal::clm` and statsmodels.

python benchmarks/linear.py agreement   # needs R with ordinal, sandwich and jsonlite
python benchmarks/linear.py speed       # and statsmodels
"""

import json
import runpy
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import tables
from common import HERE, show

import rung

TESTS = HERE.parent / "tests/learners/likelihood"
TIMED_CLM = """
suppressMessages(library(ordinal)); d <- transform(read.csv(commandArgs(TRUE)), y = ordered(y))
cat(system.time(fit <- clm(y ~ ., data = d))[["elapsed"]], fit$logLik)
"""


def of_r(frame, *arguments, script=(TESTS / "r/oracle.R",)):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := f"{folder}/table.csv", index=False)
        return subprocess.run(
            ["Rscript", *script, path, *arguments], check=True, capture_output=True, text=True
        ).stdout


def agreement():
    sets = {name: each.rename(columns={tables.LABEL: "y"}) for name, each in tables.sets().items()}
    student = sets["student"][["Mjob", "sex", "studytime", "failures", "absences", "G1"]]
    frames = {
        "Wine": sets["wine"]
        .rename(columns=lambda name: name.replace(" ", "_"))
        .drop(columns="density"),
        "Cement": sets["cement"],
        "ERA, as counts with weights": sets["ERA"].value_counts().rename("w").reset_index(),
        "Student's drinking, with categories": student.assign(y=sets["student"]["Walc"]),
        "That, in groups": student.assign(
            y=sets["student"]["Walc"], g=np.arange(len(student)) // 8
        ),
    }
    gaps, rows = runpy.run_path(str(TESTS / "agreement.py"))["gaps"], []
    for name, frame in frames.items():
        links = ("logit", "probit", "cloglog")
        found = pd.DataFrame(
            gaps(frame, each, None, json.loads(of_r(frame, each))) for each in links
        ).max()
        rows.append([name, *(f"{each:.0e}" for each in found)])
    show(["Largest difference", *found.index], rows)


def seconds(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def speed():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(100_000, 30)).round(4)).add_prefix("x")
    y = np.digitize(
        X @ generator.normal(0, 0.3, 30) + generator.logistic(size=len(X)), [-2, -0.5, 0.5, 2]
    )
    rung.LinearClassifier().fit(X[:500], y[:500]).summary()  # No side's imports are timed.
    own, fitting = seconds(lambda: rung.LinearClassifier().fit(X, y))
    summary, testing = seconds(own.summary)
    peer, theirs = seconds(lambda: OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=False))
    in_r, likelihood = map(
        float, of_r(X.assign(y=y), script=("-e", TIMED_CLM.strip().replace("\n", ";"))).split()
    )
    rows = [
        ["Rung: estimates and errors", fitting, summary["log_likelihood"]],
        [
            "Rung: with all 61 tests and the marginal effects",
            fitting + testing,
            summary["log_likelihood"],
        ],
        ["R's clm", in_r, likelihood],
        ["statsmodels", theirs, peer.llf],
    ]
    show(
        ["", "Seconds", "Log-likelihood", "Times Rung's"],
        [[*row, row[1] / fitting] for row in rows],
    )


if __name__ == "__main__":
    rung.fit(tables.sets()["machine"], tables.LABEL, quiet=True)  # Its imports.
    {"agreement": agreement, "speed": speed}[sys.argv[1]]()
