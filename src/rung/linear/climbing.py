"""The maximum of a likelihood that has further parameters beside the coefficients.

Those are the standard deviations of random intercepts, or the effects on the spread. Such a
likelihood gives its gradient, and its second derivatives come from differences of that.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rung._core.arrays import Array
from rung.linear.newton import Likelihood, gathered, inverse, spread_out

_MOST_STEPS, _MOST_HALVINGS = 300, 40
_TOLERANCE = 1e-10  # Of twice the log-likelihood that is left to gain.
_LONGEST_STEP = 2.0  # In any parameter, all of which are standardised.
_DIFFERENCE = 1e-5


class Extension(ABC):
    """A cumulative link model's likelihood, with extra parameters."""

    likelihood: Likelihood

    @abstractmethod
    def at(self, coefficients: Array, extras: Array) -> tuple[float, Array, Array]:
        """The log-likelihood, and its slopes by the coefficients and by the extras."""

    @abstractmethod
    def guessed_information(self) -> Array:
        """Roughly how much the rows say of each extra parameter. It sizes the first step."""


@dataclass(frozen=True)
class Optimum:
    """Where a climb has ended. `parameters` has those of the structure, and then the extras."""

    model: Extension
    structure: Array
    parameters: Array
    value: float
    slope: Array
    learnt_covariance: Array  # What the climb found out about the curvature.

    @property
    def coefficients(self) -> Array:
        return spread_out(self.parameters[: self.structure.max() + 1], self.structure)

    @property
    def extras(self) -> Array:
        return self.parameters[self.structure.max() + 1 :]

    @cached_property
    def information(self) -> Array:
        nudged = self.parameters + _DIFFERENCE * np.eye(len(self.parameters))
        slopes = np.array([_evaluated(self.model, self.structure, each)[1] for each in nudged])
        rough = (self.slope - slopes) / _DIFFERENCE
        return np.asarray((rough + rough.T) / 2)

    @cached_property
    def covariance(self) -> Array:
        return inverse(self.information)

    @property
    def has_converged(self) -> bool:
        is_peak = np.linalg.eigvalsh(self.information).min() > -1e-3
        return bool(is_peak and self.slope @ self.learnt_covariance @ self.slope < 1e-5)

    def holding(self, places: Array, values: Array | float = 0.0) -> "Optimum":
        """The maximum with some parameters fixed. It starts where a quadratic would have it."""
        covariance, start = self.covariance, self.parameters.copy()
        pull = covariance[:, places] @ inverse(covariance[np.ix_(places, places)])
        start[places] = values
        guess = self.parameters + pull @ (start[places] - self.parameters[places])
        guess[places] = values
        left = covariance - pull @ covariance[places]
        left[places], left[:, places] = 0, 0
        if not _evaluated(self.model, self.structure, guess)[0] > -np.inf:
            guess = start
        return _climbed(self.model, self.structure, guess, left, 1e-7)


def _evaluated(model: Extension, structure: Array, parameters: Array) -> tuple[float, Array]:
    shared, extras = np.split(parameters, [structure.max() + 1])
    value, by_coefficient, by_extra = model.at(spread_out(shared, structure), extras)
    return value, np.r_[gathered(by_coefficient, structure), by_extra]


def climb(model: Extension, structure: Array, coefficients: Array, extras: Array) -> Optimum:
    """The maximum, from a start whose coefficients have the structure."""
    shared = gathered(coefficients, structure) / gathered(np.ones(structure.shape), structure)
    likelihood = model.likelihood
    covariance = np.diag(np.r_[np.zeros(len(shared)), 1 / model.guessed_information()])
    information = likelihood.at(likelihood.start()).information.over(structure)
    covariance[: len(shared), : len(shared)] = inverse(information + 1e-3 * np.eye(len(shared)))
    return _climbed(model, structure, np.r_[shared, extras], covariance, _TOLERANCE)


def _climbed(
    model: Extension, structure: Array, parameters: Array, covariance: Array, tolerance: float
) -> Optimum:
    """The quasi-Newton method BFGS. SciPy's stumbles on a step that makes thresholds cross."""
    value, slope = _evaluated(model, structure, parameters)
    for _ in range(_MOST_STEPS):
        step = covariance @ slope
        if slope @ step < tolerance:
            break
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        for _ in range(_MOST_HALVINGS):
            new_value, new_slope = _evaluated(model, structure, parameters + step)
            if new_value >= value + 1e-4 * slope @ step - 1e-13 * abs(value):
                break
            step /= 2
        else:
            break
        fall = slope - new_slope
        if (curvature := fall @ step) > 0:
            turn = np.eye(len(step)) - np.outer(step, fall) / curvature
            covariance = turn @ covariance @ turn.T + np.outer(step, step) / curvature
        parameters, value, slope = parameters + step, new_value, new_slope
    return Optimum(model, structure, parameters, value, slope, covariance)
