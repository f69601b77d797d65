"""A trained model, with what its run still needs: its rows, its folds and their results."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array, Arrays
from rung.data.dataset import Dataset
from rung.data.splits import Split
from rung.decisions.doubt import DoubtCurves
from rung.decisions.referral import OperatingCurves
from rung.grading.description import Description
from rung.grading.parts import Parts
from rung.grading.stack import stacked_parts
from rung.inputs.base import Feed
from rung.inputs.encoding import mean_of_views
from rung.inputs.mixed import MixedInput
from rung.learners.assembly import whole_predictor
from rung.learners.base import Epoch, Fitted, Task, history_of
from rung.learners.blend import Blend
from rung.learners.featurisers import FittedFeaturiser
from rung.model.model import Model
from rung.planning.plan import Plan
from rung.review.base import Sample
from rung.review.cloud import MOST_ROWS
from rung.review.drift import MOST_REFERENCE_ROWS, Reference
from rung.review.reviewer import Reviewer, Reviews
from rung.review.signals import signals_of

_ROWS_FOR_A_LOSS = 500


class _Review(NamedTuple):
    reviewer: Reviewer
    rows: Array  # Some rows, with the validation rows among them.
    reviews: Reviews
    signal_rows: Array  # Some of those, for `drift`.
    signals: Array


@dataclass(frozen=True)
class Trained:
    dataset: Dataset  # Of several inputs, the table with the base models' scores.
    plan: Plan
    description: Description
    blend: Blend
    task: Task
    fits: dict[str, Fitted]
    split: Split
    held_out: Array  # The blend's uncalibrated probabilities of the validation rows.
    input_feed: Feed  # Before any frozen encoder.
    curves: OperatingCurves
    doubts: DoubtCurves
    warnings: list[str]
    base_models: tuple["Trained", ...] = ()
    mixed: MixedInput | None = None
    reviewed_by: "Trained | None" = None  # Several targets share one review, of all their rows.

    @property
    def featuriser(self) -> FittedFeaturiser:
        return self.task.featuriser

    def model(self) -> Model:
        decider, review, units = self.description.decisions, self._review, self.dataset.units
        probs, valid = decider.probabilities(self.held_out), self.task.validation_rows
        reference = Reference.fit(
            review.signals, units[review.signal_rows], decider, probs, units[valid]
        )
        parts = replace(self.parts, reviewer=review.reviewer, reference=reference)
        return Model(replace(parts, curves=self.curves, doubts=self.doubts))

    @property
    def top(self) -> Parts:
        """The model of `dataset`: with several inputs, the one on top."""
        return Parts(
            self.description,
            self.featuriser.preprocessing,
            whole_predictor(self.featuriser, self.blend),
        )

    @property
    def parts(self) -> Parts:
        if self.mixed:
            return stacked_parts(self.top, [each.parts for each in self.base_models], self.mixed)
        return self.top

    def _features(self, rows: Array) -> Arrays:
        if self.base_models:
            return tuple(each for base in self.base_models for each in base._features(rows))
        if not self.input_feed.is_costly:
            return ()
        if self.featuriser.frozen:
            return (self.task.feed.map(mean_of_views, rows),)
        return self.blend.over_with_features(self.input_feed, rows)[1]

    def _sample(self, rows: Array) -> Sample:
        return Sample(
            self.mixed or self.featuriser.preprocessing, self.input_feed, rows, self._features(rows)
        )

    @cached_property
    def _review(self) -> _Review:
        if self.reviewed_by:
            return self.reviewed_by._review
        folds = self.task.folds
        if self.input_feed.is_costly:
            training = np.random.default_rng(0).permutation(self.task.training_rows)[:MOST_ROWS]
            folds = [(np.intersect1d(train, training), held) for train, held in folds]
        rows = np.unique(np.concatenate([part for fold in folds for part in fold]))
        places = [(rows.searchsorted(train), rows.searchsorted(held)) for train, held in folds]
        sample = self._sample(rows)
        reviewer, reviews = Reviewer.fit(self.description.columns.kind, sample, places)
        some = sample.part(np.random.default_rng(0).permutation(len(rows))[:MOST_REFERENCE_ROWS])
        signals = signals_of(self.description.columns, some, is_training=True)
        return _Review(reviewer, rows, reviews, some.rows, signals.values)

    def reviews(self, rows: Array) -> Reviews:
        """The reviews of validation rows, or else of rows that no fold has seen."""
        reviewer, known, reviews, *_ = self._review
        if np.isin(rows[0], known):
            return Reviews(*(each[known.searchsorted(rows)] for each in reviews))
        return reviewer.reviews(self._sample(rows))

    def raw(self, rows: Array) -> Array:
        return self.task.once_per_input(partial(self.blend.over, self.task.whole_feed), rows)

    @property
    def diverged(self) -> bool:
        return any(each.diverged for each in self.fits.values())

    def summary(self) -> dict[str, Any] | None:
        """The estimates and tests of a learner that has some."""
        return next((each.summary().as_json() for each in self.fits.values() if each.summary), None)

    def learning_curve(self) -> tuple[str, list[dict[str, float]], int]:
        """Whose curve is shown, its lines and its best epoch. A closed form has a single line."""
        by_weight = sorted(self.fits, key=lambda name: -self.blend.shares[name].weight)
        for name in by_weight:
            if history := self.fits[name].history:
                return name, history(), self.fits[name].best_epoch
        rows = self.task.training_rows
        rows = rows[:: 1 + len(rows) // _ROWS_FOR_A_LOSS]
        epoch = Epoch(self.task.loss(self.raw(rows), rows), self.held_out)
        return "+".join(self.fits), history_of(self.task, [epoch]), 1
