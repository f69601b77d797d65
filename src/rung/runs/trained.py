"""One trained target, with what its run still needs: its rows, its folds and their results."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from rung._core.arrays import Array, Arrays
from rung._predictor import Predictor
from rung.data.dataset import Dataset
from rung.data.splits import Split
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
from rung.planning.plan import Plan
from rung.review.base import Sample

_ROWS_FOR_A_LOSS = 500


@dataclass(frozen=True)
class Trained:
    dataset: Dataset  # Of several inputs, the table with the base models' scores.
    plan: Plan
    description: Description  # Without any promise yet.
    blend: Blend
    task: Task
    fits: dict[str, Fitted]
    split: Split  # Of the rows that have this target's label.
    held_out: Array  # The uncalibrated probabilities of the validation rows.
    input_feed: Feed  # Before any frozen encoder.
    warnings: list[str]
    base_models: tuple["Trained", ...] = ()
    mixed: MixedInput | None = None
    adjusted: Predictor | None = None  # A table's blend, with what it borrows from other targets.

    @property
    def featuriser(self) -> FittedFeaturiser:
        return self.task.featuriser

    @property
    def top(self) -> Parts:
        """The model of `dataset`: with several inputs, the one on top."""
        predictor = self.adjusted or whole_predictor(self.featuriser, self.blend)
        return Parts.of(self.description, self.featuriser.preprocessing, predictor)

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

    def sample(self, rows: Array) -> Sample:
        """What the review needs of these rows."""
        preprocessing = self.mixed or self.featuriser.preprocessing
        return Sample(
            preprocessing, self.input_feed, rows, self._features(rows), self.dataset.owners
        )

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
