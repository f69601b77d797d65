"""Setting `--refer`, `--coverage` and `--hand-over` on held-out rows, or on the cases of those."""

from typing import NamedTuple, Self

from rung._core.arrays import Array
from rung._settings import DecisionSettings
from rung.decisions import intervals
from rung.decisions.cases import Cases
from rung.decisions.decider import Decider
from rung.decisions.doubt import DoubtCurves
from rung.decisions.referral import OperatingCurves, chances_by_cut
from rung.grading.parts import referral_for
from rung.planning.plan import Deciding
from rung.scales.scale import Scale


class Judged(NamedTuple):
    """Rows or cases, by a model that did not see their labels."""

    probs: Array
    chances: Array  # Of being a case, by cut.
    true: Array
    units: Array

    @classmethod
    def of(
        cls, decider: Decider, probs: Array, true: Array, units: Array, cases: Cases | None
    ) -> Self:
        if cases is None:
            return cls(probs, chances_by_cut(probs), true, units)
        rows = decider.decide_on(probs)
        pooled = cases.decide(decider, rows)[0]
        return cls(
            pooled.probs, cases.chances(rows, pooled), cases.labels(true), units[cases.first_rows]
        )


class Promised(NamedTuple):
    decider: Decider
    curves: OperatingCurves  # From these two, any other threshold and share can be set later.
    doubts: DoubtCurves
    warnings: list[str]


def promised(
    decider: Decider,
    asked: DecisionSettings | Deciding,
    scale: Scale,
    judged: Judged,
    for_intervals: Judged | None,
    is_from_folds: bool,
) -> Promised:
    curves = OperatingCurves.fit(judged.chances, judged.true, judged.units, is_from_folds)
    doubts, warnings = DoubtCurves.fit(decider, judged.probs, judged.true), []
    if asked.refer is not None:
        referral = referral_for(asked.refer, asked.sensitivity, scale, curves)
        decider = decider.changed(referral=referral)
        warnings += referral.warnings(scale.levels)
    if asked.hand_over:
        decider = decider.changed(hand_over=doubts.hand_over(decider.rule, asked.hand_over))
    if asked.coverage and for_intervals:
        probs, _, true, units = for_intervals
        promise = asked.coverage, asked.coverage_per_level
        decider = decider.with_intervals(probs, true, *promise)
        warnings += intervals.warnings(true, units, scale.levels, *promise)
    return Promised(decider, curves, doubts, warnings)
