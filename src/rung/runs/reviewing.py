"""What a run learns of its training rows' inputs, for `review` and `drift`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rung._core.arrays import Array
from rung.data.splits import Split
from rung.review.cloud import MOST_ROWS
from rung.review.drift import MOST_REFERENCE_ROWS, Reference
from rung.review.reviewer import Reviewer, Reviews
from rung.review.signals import signals_of
from rung.runs.trained import Trained


@dataclass(frozen=True)
class Review:
    """All targets share one."""

    reviewer: Reviewer
    reference: Reference  # Without any target's grades yet.
    of_validation_rows: Reviews

    @classmethod
    def fit(cls, trained: Trained, split: Split) -> Self:
        folds = split.folds
        if trained.input_feed.is_costly:
            training = np.random.default_rng(0).permutation(split.fitting)[:MOST_ROWS]
            folds = [(np.intersect1d(train, training), held) for train, held in folds]
        rows: Array = np.unique(np.concatenate([part for fold in folds for part in fold]))
        places = [(rows.searchsorted(train), rows.searchsorted(held)) for train, held in folds]
        sample = trained.sample(rows)
        schema = trained.description.columns
        reviewer, reviews = Reviewer.fit(schema.kind, sample, places)
        some = sample.part(np.random.default_rng(0).permutation(len(rows))[:MOST_REFERENCE_ROWS])
        signals = signals_of(schema, some, is_training=True)
        reference = Reference.fit(signals.values, trained.dataset.observations.take(some.rows))
        valid = rows.searchsorted(split.validation)
        return cls(reviewer, reference, Reviews(reviews.reasons[valid], reviews.is_empty[valid]))
