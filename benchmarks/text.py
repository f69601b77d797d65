"""Short texts.

python benchmarks/text.py sst5 [EFFORT ...]   # beside scikit-learn's TF-IDF
python benchmarks/text.py coursera            # the talk's LSTM
"""

import sys

import numpy as np
import pandas as pd
from common import DATA, OUT, fitted, show
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import rung

if sys.argv[1] == "sst5":
    paths = {part: DATA / f"text/sst5/sst_{part}.txt" for part in ("train", "dev", "test")}
    given = [paths["train"], "--valid", paths["dev"], "--test", paths["test"]]
    efforts = sys.argv[2:] or ("quick", "normal", "best")
    runs = {each: fitted(f"sst5-{each}", *given, "--effort", each) for each in efforts}
    parts = {
        part: pd.read_csv(path, sep="\t", names=["label", "text"], quoting=3)
        for part, path in paths.items()
    }
    stars = {part: frame["label"].str[-1].astype(int) for part, frame in parts.items()}
    peer = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        LogisticRegression(C=3, max_iter=500),
    )
    peer.fit(parts["train"]["text"], stars["train"])
    errors = [
        np.abs(
            1 + (peer.predict_proba(parts[part]["text"]).cumsum(1) < 0.5).sum(1) - stars[part]
        ).mean()
        for part in ("dev", "test")
    ]
    rows = [
        [f"Rung, {name}", run["valid"]["mae"], run["test"]["mae"], round(run["seconds"])]
        for name, run in runs.items()
    ]
    rows.append(["TF-IDF, logistic regression, median", *errors, ""])
    show(["", "Dev MAE", "Test MAE", "Seconds"], rows)
else:
    study = rung.compare(
        DATA / "text/coursera/coursera_balanced.csv",
        "LABEL_COLUMN_NAME",
        text="TEXT_COLUMN_NAME",
        encoder="lstm",
        methods=["ce", "oe", "coral", "corn"],
        seeds=1,
        out=OUT / "coursera",
        resume=True,
    )
    (outcome,) = study["sets"].values()
    rows = [[run["method"], run["test"]["mae"]] for run in study["runs"]]
    show(["", "Test MAE"], [*rows, ["always the median", outcome["baseline"]["metrics"]["mae"]]])
