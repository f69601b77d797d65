"""The sentences of SST-5, beside scikit-learn's TF-IDF.

python benchmarks/text.py [EFFORT ...]
"""

import sys

import numpy as np
import pandas as pd
from common import DATA, fitted, show
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

paths = {part: DATA / f"text/sst5/sst_{part}.txt" for part in ("train", "dev", "test")}
given = [paths["train"], "--valid", paths["dev"], "--test", paths["test"]]
efforts = sys.argv[1:] or ("quick", "normal", "best")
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
