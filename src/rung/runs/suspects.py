"""Labels that are probably wrong, by models that did not train on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.decisions.scored import Decisions, joined_if_any
from rung.evaluation.agreement import level_counts
from rung.metrics.confusion import distances
from rung.runs.scoring import ScoredSplits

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
    if not dataset.roles.has_ratings:
        return probs
    ratings = dataset.observations.take(dataset.observations.is_labelled)
    by_item = level_counts(ratings.items, ratings.labels, ratings.level_count)
    votes = by_item[dataset.observations.items[rows]] + probs
    votes[np.arange(len(rows)), dataset.labels[rows]] -= 1
    return np.asarray(votes / votes.sum(1, keepdims=True))


def find_suspects(scored: ScoredSplits, place: int) -> Suspects:
    """Among the labels of the target at this place."""
    dataset = scored.witness.spec.datasets[place]
    outcomes = [held_out.rows.only(place) for held_out in scored.by_split.values()]
    splits = np.repeat(list(scored.by_split), [len(outcome.places) for outcome in outcomes])
    rows = np.concatenate([outcome.places for outcome in outcomes])
    decisions = Decisions.joined([outcome.by_target[0].decisions for outcome in outcomes])
    grades = decisions.grades
    probs = decisions.probs
    reasons = joined_if_any([outcome.reviews for outcome in outcomes])
    assert reasons is not None
    is_empty = np.concatenate(
        [
            own.is_empty[dataset.observations.is_labelled[own.rows.places]]
            for own in scored.by_split.values()
        ]
    )
    # With no input, a row gets the usual level, which says nothing against its label.
    beliefs = _with_other_ratings(dataset, rows, probs)
    scores = np.where(is_empty, 0, label_doubt(beliefs, dataset.labels[rows]))
    once = np.unique(rows, return_index=True)[1]  # `--test-folds` has them all, and comes first.
    order = once[np.argsort(-scores[once], kind="stable")]
    rows = rows[order]
    true = dataset.labels[rows]
    columns = {
        "truth": dataset.scale.labels(true),
        "prediction": dataset.scale.labels(grades[order]),
        "score": scores[order].round(8),
        "p_truth": probs[order, true],
        "split": splits[order],
        "review": reasons[order],
    }
    if names := dataset.observations.rater_names:
        columns["rater"] = np.array([*names, ""], object)[dataset.observations.raters[rows]]
    if len(dataset.sources) > 1 or dataset.schema.sole_image:
        columns["source"] = np.array([dataset.source_of(row) for row in rows], object)
    name = "id" if dataset.ids.name in columns else dataset.ids.name
    table = pd.DataFrame({name: dataset.ids.to_numpy()[rows], **columns})
    return Suspects(table, rows, grades[order], probs[order])
