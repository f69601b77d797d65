"""Which held-out rows of a fit set its promises. The test rows never do."""

from dataclasses import replace

import numpy as np

from rung._core.arrays import Array
from rung.data.splits import latest_held_out, latest_share
from rung.decisions.scored import Scored
from rung.inputs.base import Feed
from rung.model.evidence import Evidence, HeldOutRows
from rung.model.promises import with_promises
from rung.reading.cells import codes_of
from rung.runs.trained import Trained
from rung.runs.training import Training

_ROWS_FOR_A_LEVEL = 100
_RECENT_SHARE = 0.2


def with_promises_set(training: Training) -> Training:
    split = training.split
    asked = training.spec.promises
    first = training.spec.datasets[0]
    validation = _held_out(training, None)
    # After a drift, a threshold from random folds would miss later cases.
    latest = latest_held_out(first, split) if first.roles.time else None
    is_validation = latest is None or np.array_equal(latest, split.validation)
    main = validation if is_validation else _held_out(training, latest)
    unproven = main.unproven_kinds()
    parts = training.parts.with_targets(
        target.described_with(unproven=unproven) for target in training.parts.targets
    )

    def evidence(rows: HeldOutRows) -> Evidence:
        return Evidence.of(parts, rows, training.pools, unproven)

    for_intervals = []
    if asked.coverage:
        set_aside = evidence(_held_out(training, split.interval if len(split.interval) else None))
        for_intervals = [set_aside.of_target(place) for place in range(len(parts.targets))]
    if asked.coverage_per_level and len(split.interval):
        further = evidence(validation)
        for_intervals = [
            _with_rare_levels(kinds, further.of_target(place))
            for place, kinds in enumerate(for_intervals)
        ]
    backing = evidence(main)
    is_of_all_times = latest is None
    if first.roles.time and is_of_all_times:
        # No later rows were set aside, so a threshold that is chosen later gets the next best.
        is_recent = latest_share(main.observations[0].times, _RECENT_SHARE)
        if is_recent.any():
            backing = backing._replace(kinds=evidence(main.take(is_recent)).kinds)
            is_of_all_times = False
    promised = with_promises(parts, asked, backing, for_intervals, is_of_all_times)
    targets = tuple(
        replace(trained, warnings=trained.warnings + warnings)
        for trained, warnings in zip(training.targets, promised.warnings, strict=True)
    )
    joint_warnings = tuple(promised.joint_warnings)
    return replace(training, parts=promised.parts, targets=targets, joint_warnings=joint_warnings)


def _with_rare_levels(kinds: list[Scored], validation: list[Scored]) -> list[Scored]:
    """A level with few rows of its own also gets the validation rows, which are less apart."""
    found = []
    # Either may lack the rows of known groups, which come first.
    for own, further in zip(reversed(kinds), reversed(validation), strict=False):
        counts = np.bincount(own.labels, minlength=own.level_count)
        is_added = counts[further.labels] < _ROWS_FOR_A_LEVEL
        found.append(Scored.joined([own, further.take(is_added)]))
    return found


def _held_out(training: Training, unseen: Array | None) -> HeldOutRows:
    """Rows that no fold has seen, or else the validation rows."""
    split = training.split
    first = training.targets[0]
    rows = split.validation if unseen is None else unseen
    raw = training.held_out if unseen is None else training.raw(rows)

    def probs(new_columns: tuple[str, ...]) -> list[Array]:
        if not new_columns:
            return training.parts.probabilities(raw)
        inputs = first.dataset.inputs.assign(**dict.fromkeys(new_columns, ""))
        feed = first.featuriser.preprocessing.feed(inputs)
        if unseen is not None:
            return training.parts.probabilities(training.blend.over(feed, rows))
        by_target = [_by_folds(trained, feed, rows) for trained in training.targets]
        return training.parts.probabilities(np.hstack(by_target))

    columns = [column.name for column in first.dataset.schema.inputs if column.is_grouping]
    folds = split.folds_for(unseen)
    is_known = {}
    for name in columns:
        groups = codes_of(first.dataset.inputs[name])
        is_known[name] = known_rows(groups, folds)[rows]
    groupings = first.dataset.inputs[columns].iloc[rows]
    return HeldOutRows(training.observations(rows), probs, groupings, is_known)


def _by_folds(trained: Trained, feed: Feed, valid: Array) -> Array:
    """A formula's probabilities of the validation rows, from fits that did not see their labels."""
    (fitted,) = trained.fits.values()
    probs = fitted.predictor.over(feed, valid)
    is_own = trained.task.observations.is_labelled[valid]
    probs[is_own] = trained.task.over_folds(fitted.fold_predictors, feed)
    return probs


def known_rows(groups: Array, folds: list[tuple[Array, Array]]) -> Array:
    """For every row that a fold holds out: whether that fold trains on others of its group."""
    is_known = np.zeros(len(groups), bool)
    for seen, held in folds:
        is_known[held] = np.isin(groups[held], groups[seen])
    return is_known
