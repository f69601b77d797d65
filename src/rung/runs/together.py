"""Learning all targets of a run: one split, one featuriser, and learners for each target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._core.progress import say
from rung.data.dataset import Dataset
from rung.data.splits import Split
from rung.grading.parts import OneTarget
from rung.learners.blend import Blend
from rung.learners.sharing import (
    CrossTargetAdjustment,
    adjustment_if_it_pays,
    expected_levels,
    joined_blends,
)
from rung.runs.folders import Workspace
from rung.runs.learning import Learnt, decided, featurised, fit_learners
from rung.runs.spec import RunSpec
from rung.runs.stacking import learn_stack
from rung.runs.trained import Trained


class Together(NamedTuple):
    targets: tuple[Trained, ...]
    blend: Blend  # It gives the probabilities of all targets, side by side.
    held_out: Array  # Those of all validation rows, from the folds that did not train on them.


def learn_together(spec: RunSpec, split: Split, workspace: Workspace | None) -> Together:
    if spec.plans[0].base_models:
        stack = learn_stack(spec.datasets[0], split, spec.plans[0], workspace)
        return Together((stack,), stack.blend, stack.held_out)
    splits = [_own_split(dataset, split) for dataset in spec.datasets]
    plans = [plan.changed(folds=len(split.folds)) for plan in spec.plans]
    arrays = featurised(spec.datasets, split, plans[0])
    workspace = None if plans[1:] else workspace  # A checkpoint has room for one network.
    learnt = [
        fit_learners(dataset, own_split, plan, arrays, workspace)
        for dataset, own_split, plan in zip(spec.datasets, splits, plans, strict=True)
    ]

    valid = split.validation
    held_out = [_on_rows(own, valid) for own in learnt]
    levels = expected_levels(held_out)
    adjustments = _adjustments(spec, learnt, levels, valid)
    level_counts = [own.task.level_count for own in learnt]
    blend = joined_blends([own.blend for own in learnt], adjustments, level_counts)

    targets = []
    for place, (own, adjustment) in enumerate(zip(learnt, adjustments, strict=True)):
        if adjustment:
            say(f"{spec.names[place]!r} gains from the other targets, and borrows from them.")
            held_out[place] = adjustment.apply(held_out[place], levels)
            adjusted = held_out[place][valid.searchsorted(own.task.validation_rows)]
            own = own._replace(held_out=adjusted, is_adjusted=True)
        trained = decided(spec.datasets[place], splits[place], plans[place], arrays, own)
        if adjustment and not arrays.featuriser.frozen:
            start = sum(level_counts[:place])
            columns = slice(start, start + level_counts[place])
            trained = replace(trained, adjusted=OneTarget(blend, columns))
        targets.append(trained)
    return Together(tuple(targets), blend, np.hstack(held_out))


def _own_split(dataset: Dataset, split: Split) -> Split:
    """The split without the rows that lack this target's label."""
    is_labelled = dataset.observations.is_labelled
    if is_labelled.all():
        return split
    folds = [(train[is_labelled[train]], held[is_labelled[held]]) for train, held in split.folds]
    own = Split(
        folds, split.interval[is_labelled[split.interval]], split.test[is_labelled[split.test]]
    )
    is_lacking = any(
        len(rows) and not is_labelled[rows].any() for rows in (split.interval, split.test)
    )
    if is_lacking or not all(len(train) > 1 and len(held) for train, held in folds):
        raise RungError(
            f"{dataset.schema.target!r} has too few labels to split: {dataset.counts.sum()}. Add "
            "some, or leave it out of --targets."
        )
    return own


def _on_rows(learnt: Learnt, valid: Array) -> Array:
    """Held-out probabilities of all validation rows. Those without its label it has never seen."""
    task = learnt.task
    is_own = task.observations.is_labelled[valid]
    probs = np.empty((len(valid), task.level_count))
    probs[is_own] = learnt.held_out
    if not is_own.all():
        probs[~is_own] = learnt.blend.over(task.whole_feed, valid[~is_own])
    return probs


def _adjustments(
    spec: RunSpec, learnt: Sequence[Learnt], levels: Array, valid: Array
) -> list[CrossTargetAdjustment | None]:
    """`levels` has each target's expected level, for the rows of `valid`."""
    found: list[CrossTargetAdjustment | None] = [None] * len(learnt)
    if len(learnt) == 1 or spec.plans[0].settings.formula:  # A formula's estimates must predict.
        return found
    for place, own in enumerate(learnt):
        task = own.task
        # Without calibration the learners' own results are wanted. Borrowing may turn a direction.
        if task.calibrate and not task.directions:
            own_levels = levels[valid.searchsorted(task.validation_rows)]
            found[place] = adjustment_if_it_pays(task, own.held_out, own_levels, place)
    return found
