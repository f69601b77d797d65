"""Fitting a model's decisions again on a new site's labels, with no new training."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing, require, warn
from rung._core.records import Record
from rung._settings import CalibrateSettings
from rung.data.splits import folds_of_all
from rung.decisions.decider import Decider
from rung.evaluation.labelled import Labelled
from rung.evaluation.outcome import Outcome
from rung.grading.description import hash_of_labels
from rung.grading.parts import Parts
from rung.grading.rows import problems_of, require_all, samples
from rung.model.promises import Judged, promised
from rung.reading.cells import codes_of
from rung.review.base import Check, Sample
from rung.review.drift import Reference
from rung.review.reviewer import Reviewer
from rung.review.signals import signals_of

_FEWEST_ROWS = 20
_FOLDS = 10
_MOST_STRAYS = 0.2


class CalibrationRecord(Record):
    """What `rung calibrate --json` prints."""

    rows: int
    skipped: int
    counts: list[int]
    before: dict[str, Any]
    after: dict[str, Any]  # Each row by a calibration that did not see its label.
    referral: dict[str, Any] | None
    warnings: list[str]


class Calibrated(NamedTuple):
    parts: Parts
    record: CalibrationRecord
    held_out: Array  # Each row's probabilities, by a calibration that did not see its label.


def calibrated(parts: Parts, data: Any, given: CalibrateSettings) -> Calibrated:
    require("scipy")
    old, levels = parts.description, parts.description.levels
    kept = ("coverage", "refer", "sensitivity", "hand_over")
    per_level = given if "coverage_per_level" in given.model_fields_set else old.settings
    chosen = given.changed(coverage_per_level=per_level.coverage_per_level)
    chosen = chosen.filled(**{name: getattr(old.settings, name) for name in kept}).with_implied()
    if chosen.refer is not None:
        parts.require_same_end(chosen.refer)
    ruled = parts.with_rule(chosen.changed(refer=None, sensitivity=None, hand_over=0))

    labelled = Labelled(parts, chosen)
    raw, checked, reviewer, signals = _through_model(parts, labelled, data)
    true, groups, weights = labelled.labels, labelled.groups, labelled.weights
    if len(true) < _FEWEST_ROWS:
        raise RungError(
            f"{counted(len(true), 'labelled row')} cannot calibrate a model. Give {_FEWEST_ROWS} "
            "at the least, and about 100 for intervals that hold."
        )
    units = codes_of(np.arange(len(true)) if groups is None else groups)
    if not units.any():
        raise RungError(
            "All these rows are of one group, and calibration needs many. Check --group."
        )
    strays = _strays(reviewer, checked, len(true))
    decider, held_out = _refitted(ruled, raw, true, units, weights, strays)
    warnings, cases = _warnings(parts, true), labelled.cases(None)
    if strays.any():
        warnings.append(
            f"Left out of the calibration: {counted(int(strays.sum()), 'row')} that would go for "
            "review even at this site. rung predict on the same file says why."
        )
    judged = Judged.of(decider, held_out, true, units, cases)
    decider, curves, doubts, faults = promised(decider, chosen, parts.scale, judged, judged, False)
    warnings += faults
    for message in warnings:
        warn(message)

    settings = chosen.model_dump(include={*kept, "coverage_per_level"})
    new = ruled.with_decisions(decider, calibrate=True, **settings)
    description = new.description.model_copy(update={"calibration_labels": hash_of_labels(true)})

    def scored(decider: Decider, probs: Array, by: Reviewer | None) -> dict[str, Any]:
        reviews = None
        if by and checked:
            reviews = np.concatenate([by.reviews_of(each).reasons for each in checked])
        outcome = Outcome(true, decider.decide_on(probs), reviews, groups, weights)
        return outcome.per_case(cases, decider).scores(levels, decider)

    reference = Reference.fit(signals, units, decider, held_out, units)
    new = replace(new, description=description, reviewer=reviewer, reference=reference)
    record = CalibrationRecord(
        rows=len(true),
        skipped=labelled.skipped,
        counts=np.bincount(true, minlength=len(levels)).tolist(),
        before=scored(old.decisions, old.decisions.probabilities(raw), parts.reviewer),
        after=scored(decider, held_out, reviewer),
        referral=decider.referral and decider.referral.described(levels),
        warnings=warnings,
    )
    return Calibrated(replace(new, curves=curves, doubts=doubts), record, held_out)


def _through_model(
    parts: Parts, labelled: Labelled, data: Any
) -> tuple[Array, list[dict[str, Check]], Reviewer | None, Array]:
    """The raw probabilities, the reviewer's checks, one for the new site, and drift's signals."""
    raws, checked, signals, first = [], [], [], None
    for rows in labelled.chunks(data, "first"):
        feed, own = parts.preprocessing.feed(rows.inputs), []
        for raw, sample in samples(parts, feed, len(rows.inputs)):
            own.append(raw)
            checked += [parts.reviewer.norm.checks(sample)] if parts.reviewer else []
            signals.append(signals_of(parts.description.columns, sample).values)
            first = first or sample
        raws.append(np.concatenate(own))
        require_all(problems_of(rows, feed, raws[-1]))
    assert first
    old = parts.reviewer
    reviewer = old.with_limits_for(checked) if old else _first_reviewer(parts, first)
    return np.concatenate(raws), checked, reviewer, np.concatenate(signals)


def _strays(reviewer: Reviewer | None, checked: list[dict[str, Check]], count: int) -> Array:
    """The few rows, such as one with an age of 9999, whose wild scores would bend a calibration."""
    if reviewer and checked:
        flagged = np.concatenate([reviewer.reviews_of(each).reasons != "" for each in checked])
        if flagged.mean() <= _MOST_STRAYS:
            return flagged
    return np.zeros(count, bool)


def _first_reviewer(parts: Parts, sample: Sample) -> Reviewer | None:
    """A reviewer from the new site's rows alone, for a model that was saved without one."""
    places = np.arange(len(sample.rows))
    if len(places) < _FEWEST_ROWS:
        return None
    folds = [(places[places % _FOLDS != each], places[each::_FOLDS]) for each in range(_FOLDS)]
    return Reviewer.fit(parts.description.columns.kind, sample, folds)[0]


def _refitted(
    parts: Parts, raw: Array, true: Array, units: Array, weights: Array | None, strays: Array
) -> tuple[Decider, Array]:
    """The decider, and each row's probabilities under one that was fitted without that row.

    Intervals and referrals are set on the latter, so that every label can serve twice.
    """
    old, own = parts.description.decisions, np.ones(len(true)) if weights is None else weights
    # One imagined row like the training rows, so that no level that it had becomes impossible.
    counts = np.bincount(true, own / own.mean(), len(old.counts)) + np.divide(
        old.counts, sum(old.counts)
    )
    start = old.changed(counts=tuple(counts.tolist()), interval_bar=None, referral=None)

    def fitted_on(rows: Array) -> Decider:
        rows = rows if strays[rows].all() else rows[~strays[rows]]
        return start.fitted(raw[rows], true[rows], True, parts.predictor.has_one_peak, own[rows])

    everything, held_out = np.arange(len(true)), np.empty(raw.shape)
    for held in folds_of_all(true, units, _FOLDS, 0):
        held_out[held] = fitted_on(np.setdiff1d(everything, held)).probabilities(raw[held])
    return fitted_on(everything), held_out


def _warnings(parts: Parts, true: Array) -> list[str]:
    description = parts.description
    is_trained = np.array(description.decisions.counts) > 0
    absent = parts.scale.labels(np.setdiff1d(np.flatnonzero(is_trained), true))
    warnings = []
    if hash_of_labels(true) == description.training_labels:
        warnings.append(
            "This looks like the data that the model was trained on, which makes it too confident. "
            "Calibrate on rows that it has not seen."
        )
    if len(absent):
        warnings.append(
            f"None of these rows has the level {listing(absent)}, so the model will seldom give "
            "it. Draw the rows at random from the new site, and add more if it does occur there."
        )
    return warnings
