"""Observations with what a model made of them. Every score and promise is a function of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rung._core.arrays import Array, namespace
from rung._core.cut import Cut, cuts_of
from rung.data.observations import Observations
from rung.metrics.confusion import reduce, weighted_matrix
from rung.metrics.probabilities import ROW_LOSSES


class Decisions(NamedTuple):
    """Of rows or of cases, with or without labels. In an export, the arrays are symbols."""

    probs: Array  # It has no columns if only grades were given.
    grades: Array
    bounds: tuple[Array, Array] | None = None
    refer: Array | None = None
    # Of cases, by `cuts_of`. The likeliest row to pass a cut need not be the one that is graded.
    chances: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Decisions"]) -> "Decisions":
        bounds = [part.bounds for part in parts if part.bounds]
        return cls(
            np.concatenate([part.probs for part in parts]),
            np.concatenate([part.grades for part in parts]),
            tuple(np.hstack(bounds)) if bounds else None,
            joined_if_any([part.refer for part in parts]),
            joined_if_any([part.chances for part in parts]),
        )

    def take(self, rows: Array | slice) -> "Decisions":
        return Decisions(
            self.probs[rows],
            self.grades[rows],
            self.bounds and (self.bounds[0][rows], self.bounds[1][rows]),
            taken_if_any(self.refer, rows),
            taken_if_any(self.chances, rows),
        )

    def chance(self, cut: Cut) -> Any:
        """Of lying on the cases' side of the cut."""
        if self.chances is None:
            return namespace(self.probs).sum(cut.side(self.probs), axis=1)
        return self.chances[:, cuts_of(self.probs.shape[1]).index(cut)]

    @property
    def doubt(self) -> Array:
        """By how many levels each grade is expected to be off."""
        distances = np.abs(np.arange(self.probs.shape[1]) - self.grades[:, None])
        return np.asarray((self.probs * distances).sum(1))


@dataclass(frozen=True)
class Scored:
    observations: Observations
    decisions: Decisions

    @classmethod
    def of_probs(cls, observations: Observations, probs: Array) -> Self:
        """Before any rule, a grade is the most probable level."""
        return cls(observations, Decisions(probs, probs.argmax(1)))

    @classmethod
    def of_grades(cls, observations: Observations, grades: Array) -> Self:
        return cls(observations, Decisions(np.empty((len(grades), 0)), grades))

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        return Scored(
            Observations.joined([part.observations for part in parts]),
            Decisions.joined([part.decisions for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.observations)

    def take(self, rows: Array | slice) -> "Scored":
        return Scored(self.observations.take(rows), self.decisions.take(rows))

    def labelled(self) -> "Scored":
        is_labelled = self.observations.is_labelled
        return self if is_labelled.all() else self.take(is_labelled)

    def with_weights(self, weights: Array) -> Self:
        return replace(self, observations=self.observations.with_weights(weights))

    @property
    def labels(self) -> Array:
        return self.observations.labels

    @property
    def level_count(self) -> int:
        return self.observations.level_count

    @property
    def probs(self) -> Array:
        return self.decisions.probs

    @property
    def has_probs(self) -> bool:
        return bool(self.probs.shape[1])

    @property
    def grades(self) -> Array:
        return self.decisions.grades

    @property
    def errors(self) -> Array:
        """The predicted minus the true level."""
        return np.asarray(self.grades - self.labels)

    @cached_property
    def matrix(self) -> Array:
        """The confusion matrix, of weights."""
        weights = self.observations.weights
        return weighted_matrix(self.labels, self.grades, self.level_count, weights)

    def row_losses(self, name: str) -> Array:
        """Each row's part in "rps" or "nll"."""
        return ROW_LOSSES[name](self.labels, self.probs)

    def metric(self, name: str) -> float:
        """NaN where it is undefined."""
        if name in ROW_LOSSES:
            return self.observations.average(self.row_losses(name))
        return float(reduce(name, self.matrix))


def joined_if_any(parts: Sequence[Array | None]) -> Array | None:
    arrays = [part for part in parts if part is not None]
    return np.concatenate(arrays) if arrays else None


def taken_if_any(values: Array | None, rows: Array | slice) -> Array | None:
    return None if values is None else values[rows]
