"""A new site's rows, as a model sees them before it is calibrated on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.evaluation.labelled import Labelled
from rung.grading.parts import Parts
from rung.grading.rows import problems_of, require_all, samples
from rung.inputs.table import TableInput
from rung.review.base import Check, Sample
from rung.review.formula import known_groups
from rung.review.reviewer import Reviewer
from rung.review.signals import signals_of

FEWEST_ROWS = 20
_FOLDS = 10
_MOST_STRAYS = 0.2


@dataclass(frozen=True)
class Site:
    raw: Array
    checks: list[dict[str, Check]]  # Of the model's reviewer, for some rows at a time.
    reviewer: Reviewer | None  # With limits that suit this site.
    signals: Array  # For `drift`.
    formula_inputs: pd.DataFrame  # Without a formula, it has no columns.
    is_known: dict[str, Array]  # By the columns of any random intercepts.

    @classmethod
    def read(cls, parts: Parts, labelled: Labelled) -> Self:
        raws = []
        checks = []
        signals = []
        inputs = []
        first = None
        for rows in labelled.chunks():
            feed = parts.preprocessing.feed(rows.inputs)
            own = []
            for raw, sample in samples(parts, feed, len(rows.inputs)):
                own.append(raw)
                if parts.reviewer:
                    checks.append(parts.reviewer.norm.checks(sample))
                signals.append(signals_of(parts.schema, sample).values)
                first = first or sample
            raws.append(np.concatenate(own))
            require_all(problems_of(rows, feed, raws[-1]))
            inputs.append(rows.inputs if parts.shared.settings.formula else rows.inputs[[]])
        assert first
        old = parts.reviewer
        formula_inputs = pd.concat(inputs, ignore_index=True)
        table = parts.preprocessing
        is_known = {}
        if isinstance(table, TableInput) and table.groupings:
            is_known = known_groups(table, table.arrays(formula_inputs)[1])
        return cls(
            raw=np.concatenate(raws),
            checks=checks,
            reviewer=old.with_limits_for(checks) if old else _first_reviewer(parts, first),
            signals=np.concatenate(signals),
            formula_inputs=formula_inputs,
            is_known=is_known,
        )

    @property
    def groupings(self) -> pd.DataFrame:
        return self.formula_inputs[list(self.is_known)]

    def raw_if_new(self, parts: Parts, columns: tuple[str, ...]) -> Array:
        """The raw probabilities, if the groups in these columns were new."""
        if not columns:
            return self.raw
        feed = parts.preprocessing.feed(self.formula_inputs.assign(**dict.fromkeys(columns, "")))
        return parts.predictor.over(feed, np.arange(len(self.raw)))

    def _reasons(self, reviewer: Reviewer | None) -> Array | None:
        if not (reviewer and self.checks):
            return None
        return np.concatenate([reviewer.reviews_of(checks).reasons for checks in self.checks])

    def reviews(self, parts: Parts) -> Array | None:
        """As this model would give them, before or after its calibration."""
        reasons = self._reasons(parts.reviewer)
        if reasons is None or self.formula_inputs.empty:
            return reasons
        feed = parts.preprocessing.feed(self.formula_inputs)
        sample = Sample(parts.preprocessing, feed, np.arange(len(reasons)))
        return parts.with_formula_faults(reasons, sample)

    def strays(self) -> Array:
        """The few rows, as with an age of 9999, whose wild scores would bend a calibration."""
        reasons = self._reasons(self.reviewer)
        if reasons is not None and (reasons != "").mean() <= _MOST_STRAYS:
            return np.asarray(reasons != "")
        return np.zeros(len(self.raw), bool)


def _first_reviewer(parts: Parts, sample: Sample) -> Reviewer | None:
    """A reviewer from the new site's rows alone, for a model that was saved without one."""
    places = np.arange(len(sample.rows))
    if len(places) < FEWEST_ROWS:
        return None
    folds = [(places[places % _FOLDS != each], places[each::_FOLDS]) for each in range(_FOLDS)]
    return Reviewer.fit(parts.schema.kind, sample, folds)[0]
