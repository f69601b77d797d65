"""Labels that are probably wrong, by models that did not train on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.evaluation.agreement import level_counts
from rung.metrics.confusion import distances
from rung.runs.scoring import Scored

_WRONG_SHARE = 0.05  # Of all labels, as a prior. It scales the scores, and leaves their order.


class Suspects(NamedTuple):
    """The rows whose label may be wrong, the most doubtful first."""

    table: pd.DataFrame
    rows: Array
    grades: Array
    probs: Array


def label_doubt(probs: Array, labels: Array) -> Array:
    """The chance that a label is a slip from another level. Graders differ by a level all the
    time, so only a part of such a slip counts."""
    gaps = distances(probs.shape[1])
    slips = gaps**2 / (gaps**2 + 8)
    slips /= slips.sum(1, keepdims=True)
    as_slip = _WRONG_SHARE * (probs * slips.T[labels]).sum(1)
    return np.asarray(
        as_slip / (as_slip + (1 - _WRONG_SHARE) * probs[np.arange(len(labels)), labels])
    )


def _with_other_ratings(dataset: Dataset, rows: Array, probs: Array) -> Array:
    """The model counts as one more rater, so raters who agree outvote it."""
    if not dataset.ratings:
        return probs
    items, count = dataset.ratings.items, len(dataset.scale)
    votes = level_counts(items, dataset.labels, count)[items[rows]] + probs
    votes[np.arange(len(rows)), dataset.labels[rows]] -= 1
    return np.asarray(votes / votes.sum(1, keepdims=True))


def find_suspects(dataset: Dataset, scored: Scored) -> Suspects:
    splits = np.repeat(list(scored.parts), [len(each.rows) for each in scored.parts.values()])
    per_part = [
        (each.rows, each.decided.grades, each.decided.probs, *each.reviews)
        for each in scored.parts.values()
    ]
    rows, grades, probs, reasons, is_empty = map(np.concatenate, zip(*per_part, strict=True))
    # With no input, a row gets the usual level, which says nothing against its label.
    beliefs = _with_other_ratings(dataset, rows, probs)
    scores = np.where(is_empty, 0, label_doubt(beliefs, dataset.labels[rows]))
    once = np.unique(rows, return_index=True)[1]  # `--test-folds` has them all, and comes first.
    order = once[np.argsort(-scores[once], kind="stable")]
    rows, true = rows[order], dataset.labels[rows[order]]
    columns = {
        "truth": dataset.scale.labels(true),
        "prediction": dataset.scale.labels(grades[order]),
        "score": scores[order].round(8),
        "p_truth": probs[order, true],
        "split": splits[order],
        "review": reasons[order],
    }
    if dataset.ratings and dataset.ratings.names:
        columns["rater"] = dataset.ratings.rater_names[rows]
    if len(dataset.sources) > 1 or dataset.schema.sole_image:
        columns["source"] = np.array([dataset.source_of(row) for row in rows], object)
    name = "id" if dataset.ids.name in columns else dataset.ids.name
    table = pd.DataFrame({name: dataset.ids.to_numpy()[rows], **columns})
    return Suspects(table, rows, grades[order], probs[order])
