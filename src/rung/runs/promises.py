"""Which held-out rows of a fit set its promises."""

import numpy as np

from rung._core.arrays import Array
from rung._predictor import Predictor
from rung.data.dataset import Dataset
from rung.data.splits import Split, latest_held_out
from rung.decisions.cases import Cases
from rung.decisions.decider import Decider
from rung.learners.base import Task
from rung.model.promises import Judged, Promised, promised
from rung.planning.plan import Deciding

_ROWS_FOR_A_LEVEL = 100


def cases_among(dataset: Dataset, pool: str | None, rows: Array) -> Cases | None:
    return None if dataset.cases is None else Cases(dataset.cases, pool or "highest").among(rows)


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

    def judged(rows: Array, raw: Array | None = None) -> Judged:
        if raw is None:
            raw = predictor.over(task.whole_feed, rows).reshape(-1, task.level_count)
        probs, cases = decider.probabilities(raw), cases_among(dataset, deciding.pool, rows)
        return Judged.of(decider, probs, dataset.labels[rows], dataset.units[rows], cases)

    valid, for_intervals = judged(task.validation_rows, held_out), None
    if deciding.coverage:
        for_intervals = judged(split.interval)
        if deciding.coverage_per_level:
            # A level with few rows of its own also gets the validation rows, which are less apart.
            counts = np.bincount(for_intervals.true, minlength=task.level_count)
            added = counts[valid.true] < _ROWS_FOR_A_LEVEL
            pairs = zip(for_intervals, valid, strict=True)
            for_intervals = Judged(*(np.r_[own, other[added]] for own, other in pairs))
    # After a drift, a threshold from random folds would miss later cases.
    latest = None if dataset.times is None else latest_held_out(dataset, split)
    main = valid if latest is None else judged(latest)
    return promised(decider, deciding, dataset.scale, main, for_intervals, latest is None)
