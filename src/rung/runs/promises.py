"""Setting the threshold of `--refer` and the intervals of `--coverage` on held-out rows."""

from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.data.splits import Split, latest_held_out
from rung.decisions import intervals
from rung.decisions.decider import Decider
from rung.decisions.referral import OperatingCurves
from rung.learners.base import Predictor, Task
from rung.learners.plan import Deciding
from rung.model.parts import referral_for

_ROWS_FOR_A_LEVEL = 100


class Promised(NamedTuple):
    decider: Decider
    curves: OperatingCurves  # From which any other threshold can be set later.
    warnings: list[str]


def with_promises(
    decider: Decider,
    deciding: Deciding,
    dataset: Dataset,
    split: Split,
    task: Task,
    predictor: Predictor,
    held_out: Array,
) -> Promised:
    """`held_out` has the uncalibrated probabilities of the task's validation rows."""
    valid, valid_probs, warnings = task.validation_rows, decider.probabilities(held_out), []

    def probabilities_of(rows: Array) -> Array:
        return decider.probabilities(
            predictor.over(task.whole_feed, rows).reshape(-1, task.level_count)
        )

    # After a drift, a threshold from random folds would miss later cases.
    latest = None if dataset.times is None else latest_held_out(dataset, split)
    rows, probs = (valid, valid_probs) if latest is None else (latest, probabilities_of(latest))
    curves = OperatingCurves.fit(probs, dataset.labels[rows], dataset.units[rows], latest is None)
    if deciding.refer is not None:
        referral = referral_for(deciding.refer, deciding.sensitivity, dataset.scale, curves)
        decider = decider.changed(referral=referral)
        warnings += referral.warnings(deciding.refer)
    if deciding.coverage:
        promise = deciding.coverage, deciding.coverage_per_level
        rows, probs = split.interval, probabilities_of(split.interval)
        if deciding.coverage_per_level:
            # A level with few rows of its own also gets the validation rows, which are less apart.
            counts = np.bincount(dataset.labels[rows], minlength=task.level_count)
            added = counts[dataset.labels[valid]] < _ROWS_FOR_A_LEVEL
            rows, probs = np.r_[rows, valid[added]], np.r_[probs, valid_probs[added]]
        true = dataset.labels[rows]
        decider = decider.with_intervals(probs, true, *promise)
        warnings += intervals.warnings(true, dataset.units[rows], dataset.scale.levels, *promise)
    return Promised(decider, curves, warnings)
