"""Setting `--refer`, `--coverage` and `--hand-over` on held-out rows, or on the cases of those."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rung.decisions import intervals
from rung.decisions.any_referral import Condition
from rung.decisions.doubt import DoubtCurves, shares_of_each
from rung.decisions.referral import OperatingCurves
from rung.decisions.scored import Scored
from rung.grading.parts import Parts
from rung.grading.ruling import with_hand_over, with_referral
from rung.grading.target import Target
from rung.model.evidence import Evidence


class Promises(NamedTuple):
    """What is asked of the model as a whole."""

    condition: Condition | None
    sensitivity: float | None  # None unless the user has given one.
    hand_over: float | None
    coverage: float | None
    coverage_per_level: bool


class Promised(NamedTuple):
    parts: Parts
    warnings: list[list[str]]  # For each target.
    joint_warnings: list[str]  # About the referral of several.


def with_promises(
    parts: Parts,
    asked: Promises,
    evidence: Evidence,
    for_intervals: Sequence[Sequence[Scored]],
    is_from_folds: bool,
) -> Promised:
    """`for_intervals` has each target's kinds of row, and is read only if intervals are asked for.

    The model keeps curves of the evidence, from which other thresholds can be set later.
    """
    targets = []
    warnings: list[list[str]] = [[] for _ in parts.targets]
    for place, target in enumerate(parts.targets):
        as_they_are = evidence.as_they_are.by_target[place].labelled()
        target = replace(
            target,
            curves=OperatingCurves.fit(evidence.of_target(place), is_from_folds),
            doubts=DoubtCurves.fit(target.decider, as_they_are),
        )
        if asked.coverage:
            target, warnings[place] = _with_intervals(target, for_intervals[place], asked)
        targets.append(target)
    parts = parts.with_targets(targets)
    if parts.has_several:
        parts = _with_joint_curves(parts, asked.condition, evidence, is_from_folds)
    if asked.hand_over:
        parts = with_hand_over(parts, asked.hand_over)
    if not asked.condition:
        return Promised(parts, warnings, [])
    parts = with_referral(parts, asked.condition, asked.sensitivity)
    assert parts.referral
    of_referral = parts.referral.warnings(asked.condition.text)
    if parts.has_several:
        return Promised(parts, warnings, of_referral)
    return Promised(parts, [of_referral + warnings[0]], [])


def _with_intervals(
    target: Target, kinds: Sequence[Scored], asked: Promises
) -> tuple[Target, list[str]]:
    assert asked.coverage
    decider = target.decider.with_intervals(kinds, asked.coverage, asked.coverage_per_level)
    weakest = min(kinds, key=lambda kind: kind.observations.effective_size)
    levels = target.scale.levels
    warnings = intervals.warnings(weakest, levels, asked.coverage, asked.coverage_per_level)
    return target.with_decider(decider), warnings


def _with_joint_curves(
    parts: Parts, condition: Condition | None, evidence: Evidence, is_from_folds: bool
) -> Parts:
    curves = None
    if condition:
        kinds = [condition.scored(kind.by_target).labelled() for kind in evidence.kinds]
        curves = OperatingCurves.fit(kinds, is_from_folds)
    shares = shares_of_each(evidence.as_they_are.by_target)
    return replace(parts, joint_curves=curves, joint_shares=shares)
