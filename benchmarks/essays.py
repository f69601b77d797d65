"""School essays of ASAP: eight prompts, each with its own scale and the five standard folds.

    python benchmarks/essays.py scores quick|normal   # QWK on every test fold
    python benchmarks/essays.py review                # real, padded, shuffled and foreign essays

Each model is fitted with `--optimize qwk` on the four folds that are not its test fold.
"""

import sys

import numpy as np
import pandas as pd
from common import DATA, remembered, show

import rung

LABEL, PROMPTS, FOLDS = "domain1_score", range(1, 9), range(5)
ESSAYS = pd.read_csv(DATA / "text/asap/essays.csv")


def fit(prompt, fold, effort):
    own = ESSAYS[ESSAYS["essay_set"] == prompt]
    train, test = (
        own.loc[rows, ["essay", LABEL]]
        for rows in (own["test_fold"] != fold, own["test_fold"] == fold)
    )
    order = range(own[LABEL].min(), own[LABEL].max() + 1)
    settings = {"text": "essay", "order": order, "optimize": "qwk", "effort": effort}
    return rung.fit(train, LABEL, test=test, quiet=True, **settings), test["essay"].tolist()


def kappa(prompt, fold, effort):
    return fit(prompt, fold, effort)[0].results["test"]["qwk"]


def scores(effort):
    found = np.array(
        [
            [
                remembered(f"essays/{effort} {prompt} {fold}", kappa, prompt, fold, effort)
                for fold in FOLDS
            ]
            for prompt in PROMPTS
        ]
    )
    row = [effort, *found.mean(1), f"{found.mean():.4f}", found[:, 0].mean()]
    show(["QWK", *map(str, PROMPTS), "Mean", "Fold 0 alone"], [row])


def flagged(prompt):
    model, real = fit(prompt, 0, "quick")
    generator = np.random.default_rng(prompt)
    others = ESSAYS[(ESSAYS["essay_set"] != prompt) & (ESSAYS["test_fold"] == 0)]
    kinds = {
        "Real essays": real,
        "Five of its words, 80 times": [
            " ".join(80 * list(generator.choice(each.split(), 5))) for each in real
        ],
        "Its first half again at its end": [f"{each} {each[: len(each) // 2]}" for each in real],
        "Its words shuffled": [" ".join(generator.permutation(each.split())) for each in real],
        "For another prompt": others["essay"].sample(len(real), random_state=0).tolist(),
    }
    return {
        name: (model.predict_table(each)["review"] != "").mean() for name, each in kinds.items()
    }


def review():
    found = pd.DataFrame(remembered(f"essays/review {each}", flagged, each) for each in PROMPTS)
    rows = [[name, each.mean(), each.min(), each.max()] for name, each in found.items()]
    show(["Sent for review", "Mean", "Lowest prompt", "Highest"], rows)


if __name__ == "__main__":
    {"scores": scores, "review": review}[sys.argv[1]](*sys.argv[2:])
