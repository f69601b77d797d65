"""Calibration of ordinal probabilities on held-out predictions.

    calibrated = softmax(sharpness * log(p + floor) - pull * (level - mean)^2 / K + bias)

`sharpness` is an inverse temperature. `pull` gives weight to a level by its distance from the
predicted mean, which is all that an overconfident model has left to say. Priors keep the result
near the input when rows are few.
"""

from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from rung._core.arrays import Array, cumulative, namespace, softmax
from rung.decisions.link import fit_link, link_probabilities
from rung.decisions.scored import Scored

# Wide, since many losses and short runs get the levels' frequencies wrong by a large factor, and a
# balanced rule magnifies that error in the rare levels.
_BIAS_PRIOR_SD = 2.0
_PULL_PRIOR_SD = 2.0
_MOST_CELLS = 200_000


def _in_order(values: tuple[float, ...]) -> tuple[float, ...]:
    if any(later < earlier for earlier, later in pairwise(values)):
        raise ValueError("they must not fall")
    return values


Rising = Annotated[tuple[float, ...], AfterValidator(_in_order)]


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sharpness: float = Field(gt=0, le=100)
    pull: float = Field(ge=0)
    floor: float = Field(gt=0, le=1e-3)
    bias: tuple[float, ...]

    @property
    def level_count(self) -> int:
        return len(self.bias)

    def apply(self, probs: Any) -> Any:
        evidence, spread = _terms(probs, self.floor, len(self.bias))
        bias = namespace(probs).asarray(np.array(self.bias))
        return softmax(self.sharpness * evidence - self.pull * spread + bias)


def _terms(probs: Any, floor: float, count: int) -> tuple[Any, Any]:
    xp = namespace(probs)
    probs = xp.astype(probs, xp.float64)
    levels = xp.asarray(np.arange(count, dtype=np.float64))
    offsets = levels - xp.sum(probs * levels, axis=1, keepdims=True)
    return xp.log(probs + floor), offsets * offsets / count


def fit_calibration(scored: Scored, keep_shape: bool = False) -> Calibration:
    """Fit by penalised likelihood. `keep_shape` fits the temperature alone, which adds no peak."""
    from scipy.optimize import minimize

    count = scored.level_count
    weights = scored.observations.weights
    rows = np.random.default_rng(0).permutation(len(scored))[: _MOST_CELLS // count]
    floor = 5e-4 / count  # Above float32's noise, which a low sharpness would magnify.
    evidence, spread = _terms(scored.probs[rows], floor, count)
    weight = weights[rows, None] / weights.mean()
    labels = np.eye(count)[scored.labels[rows]] * weight
    # A barely trained model says little beyond the levels' frequencies. Sharpening must magnify
    # that little, and not the frequencies, so it turns about the mean evidence.
    usual = np.zeros(count) if keep_shape else evidence.mean(0)
    precision = np.r_[1.0, _PULL_PRIOR_SD**-2, np.full(count, _BIAS_PRIOR_SD**-2)]

    def parts(values: Array) -> tuple[float, Array, float]:
        """The sharpness, the bias, and the slope of the sharpness. Above 1 it is on a log scale."""
        if values[0] <= 0:
            return 1 + values[0], values[2:], 1.0
        sharpness = np.exp(values[0])
        return sharpness, values[2:] - (sharpness - 1) * usual, sharpness

    def objective(values: Array) -> tuple[float, Array]:
        sharpness, bias, stretch = parts(values)
        logits = sharpness * evidence - values[1] * spread + bias
        logits -= logits.max(1, keepdims=True)
        log_q = logits - np.log(np.exp(logits).sum(1, keepdims=True))
        error = np.exp(log_q) * weight - labels
        by_bias = error.sum(0)
        by_sharpness = (error * evidence).sum()
        if values[0] > 0:
            by_sharpness -= by_bias @ usual
        slope = np.r_[stretch * by_sharpness, -(error * spread).sum(), by_bias]
        loss = (precision * values**2).sum() / 2 - (labels * log_q).sum()
        return loss / len(rows), (slope + precision * values) / len(rows)

    others = [(0, 0)] * (count + 1) if keep_shape else [(0, None)] + [(None, None)] * count
    bounds = [(-0.98, np.log(50)), *others]
    best = minimize(objective, np.zeros(count + 2), jac=True, method="L-BFGS-B", bounds=bounds).x
    sharpness, bias, _ = parts(best)
    return Calibration(sharpness=sharpness, pull=best[1], floor=floor, bias=tuple(bias))


class LinkCalibration(BaseModel):
    """For a model with monotone columns: one score per row, and a cumulative logit link on it.

    Whatever moves a row's probabilities upwards raises that score. A higher score raises the odds
    of every level against every lower one, so no rule can then give a lower grade.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    stretch: float = Field(ge=0)
    cuts: Rising

    @classmethod
    def fit(cls, scored: Scored) -> Self:
        weights = scored.observations.weights / scored.observations.weights.mean()
        scores = _mean_logit(scored.probs.astype(np.float64))[:, None]
        (stretch,), cuts = fit_link(
            scores, scored.labels, weights, scored.level_count, penalty=0.01, signs=np.ones(1)
        )
        return cls(stretch=stretch, cuts=tuple(cuts))

    @property
    def level_count(self) -> int:
        return len(self.cuts) + 1

    def apply(self, probs: Any) -> Any:
        cuts = namespace(probs).asarray(np.array(self.cuts))
        return link_probabilities(self.stretch * _mean_logit(probs), cuts)


def _mean_logit(probs: Any) -> Any:
    xp = namespace(probs)
    below = xp.clip(cumulative(probs)[:, :-1], 1e-6, 1 - 1e-6)
    return xp.mean(xp.log((1 - below) / below), axis=1)
