"""A trained model of all targets, with the rows that it held out."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

from rung._core.arrays import Array
from rung.data.observations import Observations
from rung.data.splits import Split
from rung.decisions.scored import Scored
from rung.grading.parts import Parts
from rung.learners.blend import Blend
from rung.review.reviewer import Reviews
from rung.runs.reviewing import Review
from rung.runs.spec import RunSpec
from rung.runs.trained import Trained


@dataclass(frozen=True)
class Training:
    spec: RunSpec
    split: Split
    targets: tuple[Trained, ...]
    blend: Blend  # It gives the probabilities of all targets, side by side.
    held_out: Array  # Those of the validation rows, from the folds that did not train on them.
    parts: Parts  # Without what `review` and `drift` need, which a tuning trial can do without.
    joint_warnings: tuple[str, ...] = ()  # About the referral of several targets.

    def observations(self, rows: Array) -> list[Observations]:
        return [dataset.observations.take(rows) for dataset in self.spec.datasets]

    def raw(self, rows: Array) -> Array:
        task = self.targets[0].task
        return task.once_per_input(partial(self.blend.over, task.whole_feed), rows)

    @property
    def pools(self) -> list[str] | None:
        """For each target, which row gives a case its grade. None if rows count by themselves."""
        return self.parts.pools() if self.parts.schema.roles.per else None

    @cached_property
    def review(self) -> Review:
        return Review.fit(self.targets[0], self.split)

    def reviews(self, rows: Array) -> Reviews:
        """Of rows that no fold has seen."""
        sample = self.targets[0].sample(rows)
        reviews = self.review.reviewer.reviews(sample)
        return reviews._replace(reasons=self.parts.with_formula_faults(reviews.reasons, sample))

    def finished_parts(self) -> Parts:
        targets = []
        for target, trained in zip(self.parts.targets, self.targets, strict=True):
            probs = target.decider.probabilities(trained.held_out)
            held_out = Scored.of_probs(trained.task.validation, probs)
            reference = self.review.reference.with_grades(target.decider, held_out)
            targets.append(replace(target, reference=reference))
        return replace(self.parts, targets=tuple(targets), reviewer=self.review.reviewer)
