"""Fitting a model's decisions again on a new site's labels, with no new training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, by_owner, counted, listing, require, warn
from rung._core.jsonable import jsonable
from rung._core.records import Record
from rung._core.results import ModelResults
from rung._settings import CalibrateSettings, RuleSettings
from rung.data.observations import Observations
from rung.data.splits import folds_of_all
from rung.decisions.decider import Decider
from rung.decisions.scored import Scored
from rung.evaluation.labelled import Labelled
from rung.evaluation.outcome import Outcome, Scores, scores_of
from rung.grading import ruling
from rung.grading.description import hash_of_labels
from rung.grading.parts import Decided, Parts
from rung.grading.target import Target
from rung.model.evidence import Evidence, HeldOutRows
from rung.model.promises import Promises, with_promises
from rung.model.site import FEWEST_ROWS, Site
from rung.review.drift import Reference

_FOLDS = 10


class CalibrationRecord(Record):
    """What `rung calibrate --json` prints."""

    rows: int
    skipped: int
    counts: list[int]
    before: dict[str, Any]
    after: dict[str, Any]  # Each row by a calibration that did not see its label.
    referral: dict[str, Any] | None
    warnings: list[str]


class _Refit(NamedTuple):
    """One target's calibration on all rows, and on all but each fold of them."""

    decider: Decider
    folds: list[tuple[Array, Decider]]

    def held_out(self, raw: Array) -> Array:
        """Each row's probabilities, by a calibration that did not see its label.

        Intervals and referrals are set on these, so that every label can serve twice.
        """
        probs = self.decider.probabilities(raw)
        for rows, decider in self.folds:
            probs[rows] = decider.probabilities(raw[rows])
        return probs


def calibrated(old: Parts, data: Any, given: CalibrateSettings) -> tuple[Parts, ModelResults]:
    require("scipy")
    asked = _promises(old, given)
    ruled = ruling.with_rule(old, RuleSettings(rule=given.rule, costs=given.costs, hand_over=0))
    labelled = Labelled(old, given, data, "first")
    site = Site.read(old, labelled)
    observations = labelled.observations
    for own in observations:
        _require_enough(own.take(own.is_labelled))
    strays = site.strays()
    refits = [
        _refitted(target, Scored.of_probs(own, raw), strays, old.predictor.has_one_peak)
        for target, own, raw in zip(
            ruled.targets, observations, old.raw_by_target(site.raw), strict=True
        )
    ]

    def held_out(new_columns: tuple[str, ...]) -> list[Array]:
        raws = old.raw_by_target(site.raw_if_new(old, new_columns))
        return [refit.held_out(raw) for refit, raw in zip(refits, raws, strict=True)]

    rows = HeldOutRows(observations, held_out, site.groupings, site.is_known)
    unproven = rows.unproven_kinds()
    parts = replace(ruled, reviewer=site.reviewer, joint_referral=None).with_targets(
        target.with_decider(
            refit.decider,
            calibrate=True,
            coverage=asked.coverage,
            coverage_per_level=asked.coverage_per_level,
        ).described_with(
            calibration_labels=hash_of_labels(own.labels[own.is_labelled]), unproven=unproven
        )
        for target, refit, own in zip(ruled.targets, refits, observations, strict=True)
    )
    evidence = Evidence.of(parts, rows, labelled.pools(), unproven)
    for_intervals = [evidence.of_target(place) for place in range(len(parts.targets))]
    promised = with_promises(parts, asked, evidence, for_intervals, is_from_folds=False)

    decided = promised.parts.decide_on(held_out(()))
    parts = _with_references(promised.parts, site, observations, decided)
    warnings = [
        [*_warnings(target, own, strays), *of_promises]
        for target, own, of_promises in zip(
            old.targets, observations, promised.warnings, strict=True
        )
    ]
    for message in (
        *by_owner(dict(zip(old.names, warnings, strict=True))),
        *promised.joint_warnings,
    ):
        warn(message)
    before = _scores(old, labelled, site, old.decide(site.raw))
    after = _scores(parts, labelled, site, decided)
    return parts, _results(parts, labelled, before, after, warnings, promised.joint_warnings)


def _promises(parts: Parts, given: CalibrateSettings) -> Promises:
    """Those that are asked for, and else those that the model has."""
    saved = parts.shared.settings
    condition, sensitivity = ruling.asked_referral(parts, given)
    per_level = given if "coverage_per_level" in given.model_fields_set else saved
    chosen = given.changed(sensitivity=None, coverage_per_level=per_level.coverage_per_level)
    chosen = chosen.filled(coverage=saved.coverage, hand_over=saved.hand_over).with_implied()
    return Promises(
        condition, sensitivity, chosen.hand_over, chosen.coverage, chosen.coverage_per_level
    )


def _require_enough(observations: Observations) -> None:
    if len(observations) < FEWEST_ROWS:
        raise RungError(
            f"{counted(len(observations), 'labelled row')} cannot calibrate a model. Give "
            f"{FEWEST_ROWS} at the least, and about 100 for intervals that hold."
        )
    if observations.group_count == 1:
        raise RungError(
            "All these rows are of one group, and calibration needs many. Check --group."
        )


def _refitted(target: Target, raw: Scored, strays: Array, keep_shape: bool) -> _Refit:
    old = target.decider
    places = np.flatnonzero(raw.observations.is_labelled)
    observations = raw.observations.take(places)
    # One imagined row like the training rows, so that no level that it had becomes impossible.
    imagined = np.divide(old.counts, sum(old.counts))
    counts = observations.level_weights() / observations.weights.mean() + imagined
    start = old.changed(counts=tuple(counts.tolist()), interval_bar=None, referral=None)

    def fitted_on(rows: Array) -> Decider:
        rows = rows if strays[rows].all() else rows[~strays[rows]]
        return start.fitted(raw.take(rows), calibrate=True, keep_shape=keep_shape)

    folds = [places[held] for held in folds_of_all(observations, _FOLDS, seed=0)]
    return _Refit(
        fitted_on(places), [(held, fitted_on(np.setdiff1d(places, held))) for held in folds]
    )


def _with_references(
    parts: Parts, site: Site, observations: Sequence[Observations], decided: Decided
) -> Parts:
    """`drift` then compares with the site's rows."""
    reference = Reference.fit(site.signals, observations[0])
    return parts.with_targets(
        replace(target, reference=reference.with_grades(target.decider, Scored(own, decisions)))
        for target, own, decisions in zip(
            parts.targets, observations, decided.by_target, strict=True
        )
    )


def _warnings(target: Target, observations: Observations, strays: Array) -> list[str]:
    labels = observations.labels[observations.is_labelled]
    is_trained = np.array(target.decider.counts) > 0
    absent = target.scale.labels(np.setdiff1d(np.flatnonzero(is_trained), labels))
    warnings = []
    if hash_of_labels(labels) == target.description.training_labels:
        warnings.append(
            "This looks like the data that the model was trained on, which makes it too confident. "
            "Calibrate on rows that it has not seen."
        )
    if len(absent):
        warnings.append(
            f"None of these rows has the level {listing(absent)}, so the model will seldom give "
            "it. Draw the rows at random from the new site, and add more if it does occur there."
        )
    if strays.any():
        warnings.append(
            f"Left out of the calibration: {counted(int(strays.sum()), 'row')} that would go for "
            "review even at this site. rung predict on the same file says why."
        )
    return warnings


def _scores(parts: Parts, labelled: Labelled, site: Site, decided: Decided) -> Scores:
    rows = Outcome.of(parts, labelled.observations, decided, site.reviews(parts))
    counted = rows.per_case(parts, labelled.pools())
    return scores_of(parts, rows, counted, {}, prevalence=None, per=labelled.roles.per)


def _results(
    parts: Parts,
    labelled: Labelled,
    before: Scores,
    after: Scores,
    warnings: list[list[str]],
    joint_warnings: list[str],
) -> ModelResults:
    records = {}
    for place, (name, own) in enumerate(zip(parts.names, labelled.observations, strict=True)):
        labels = own.labels[own.is_labelled]
        records[name] = CalibrationRecord(
            rows=len(labels),
            skipped=labelled.skipped(place),
            counts=np.bincount(labels, minlength=own.level_count).tolist(),
            before=dict(before.by_target[place]),
            after=dict(after.by_target[place]),
            referral=parts.only(place).described_referral(),
            warnings=warnings[place],
        ).as_json()
    if not parts.has_several:
        return cast(ModelResults, records[parts.names[0]])
    whole = {
        "targets": records,
        "referral": parts.described_referral(),
        "refer": after.joint_referral,
        "warnings": joint_warnings,
    }
    return cast(ModelResults, jsonable(whole))
