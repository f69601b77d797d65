"""Calibration of ordinal probabilities on held-out predictions.

    calibrated = softmax(sharpness * log(p + floor) - pull * (level - mean)^2 / K + bias)

`sharpness` is an inverse temperature. `pull` gives weight to a level by its distance from the
predicted mean, which is all that an overconfident model has left to say. Priors keep the result
near the input when rows are few.
"""

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from rung.decisions.rules import expected_index
from rung.metrics._confusion import Array

# Wide, since many losses and short runs get the levels' frequencies wrong by a large factor, and a
# balanced rule magnifies that error in the rare levels.
_BIAS_PRIOR_SD = 2.0
_MOST_CELLS = 200_000


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sharpness: float
    pull: float
    floor: float
    bias: tuple[float, ...]

    def apply(self, probs: Array) -> Array:
        evidence, spread = _terms(probs, self.floor)
        logits = self.sharpness * evidence - self.pull * spread + np.array(self.bias)
        return np.asarray(softmax(logits, axis=1))


def _terms(probs: Array, floor: float) -> tuple[Array, Array]:
    count = probs.shape[1]
    return np.log(probs + floor), (np.arange(count) - expected_index(probs)[:, None]) ** 2 / count


def fit_calibration(
    probs: Array, true: Array, keep_shape: bool = False, weights: Array | None = None
) -> Calibration:
    """Fit by penalised likelihood. `keep_shape` fits the temperature alone, which adds no peak."""
    count = probs.shape[1]
    rows = np.random.default_rng(0).permutation(len(true))[: _MOST_CELLS // count]
    floor = 5e-4 / count  # Above float32's noise, which a low sharpness would magnify.
    evidence, spread = _terms(probs[rows], floor)
    weight = np.ones((len(rows), 1)) if weights is None else weights[rows, None] / weights.mean()
    labels = np.eye(count)[true[rows]] * weight
    start = np.r_[1.0, 0.0, np.zeros(count)]
    precision = np.r_[1.0, 0.25, np.full(count, _BIAS_PRIOR_SD**-2)]

    def objective(values: Array) -> tuple[float, Array]:
        log_q = log_softmax(values[0] * evidence - values[1] * spread + values[2:], axis=1)
        error, offset = np.exp(log_q) * weight - labels, values - start
        slope = np.r_[(error * evidence).sum(), -(error * spread).sum(), error.sum(0)]
        loss = (precision * offset**2).sum() / 2 - (labels * log_q).sum()
        return loss / len(rows), (slope + precision * offset) / len(rows)

    free = [(0, 0)] * (count + 1) if keep_shape else [(0, None)] + [(None, None)] * count
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(0.02, 20), *free]).x
    return Calibration(sharpness=found[0], pull=found[1], floor=floor, bias=tuple(found[2:]))
