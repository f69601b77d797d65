"""Another model's outputs, calibrated: its probabilities, or its one score.

The logit of level k is a weighted sum of a few terms, so that 50 labels suffice. With h the level's
height on the scale, from -1 to 1, the terms are:

    for probabilities p, of mean height m:  log p_k,  -(h_k - m)^2,  h_k * (mean log odds of p)
    for a score s:                          h_k * s,  and h_k * (each ramp between its quantiles)
    for both:                               h_k,  h_k^2,  and a bias of the level's own

Priors keep the weights near a softening of p, and near a smooth, monotone curve of s. They have
heavy tails, so that a model that is far off is still corrected.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rung._core.arrays import Array, cumulative, namespace, softmax
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task

_FLOOR = 2e-3  # Over all levels. A model's smallest probabilities say nothing.
_RAMPS = 6
_MOST_CELLS = 100_000


class _Prior(NamedTuple):
    mean: float
    sd: float
    least: float | None = None


# Of log p, of the pull towards its mean, and of its mean log odds.
_OF_PROBABILITIES = _Prior(0.35, 0.2, 0), _Prior(0, 0.6, 0), _Prior(0.1, 0.5, 0)
_SHIFT, _BEND, _BIAS = _Prior(0, 0.18), _Prior(0, 0.6), _Prior(0, 0.12)
# Of a score as it is, of its ranks, and of each ramp. It says nothing of the levels' shares.
_STRAIGHT, _RANKS, _RAMP = _Prior(0, 3, 0), _Prior(0, 1.5, 0), _Prior(0, 0.3)
_FREE, _BIAS_OF_A_SCORE = _Prior(0, 10), _Prior(0, 0.3)


@dataclass(frozen=True)
class CalibratedOutputs(ArrayPredictor):
    """It takes the table's own numbers, since scaling would lose the smallest probabilities."""

    places: Array  # Of the columns. A score has one.
    origins: Array
    knots: Array  # Quantiles of a score, from its least to its greatest.
    weights: Array  # Of the terms that depend on the row.
    bias: Array
    shares: Array  # Of the levels, for a row without outputs.

    def outputs(self, numbers: Any) -> Any:
        xp = namespace(numbers)
        return xp.astype(xp.take(numbers, self.places, axis=1), xp.float64) + self.origins

    def terms(self, outputs: Any) -> list[Any]:
        """Each as (rows, levels). A missing output counts as 0."""
        xp = namespace(outputs)
        count = self.shares.shape[0]
        heights = xp.asarray(np.linspace(-1, 1, count))
        outputs = xp.where(xp.isnan(outputs), xp.zeros_like(outputs), outputs)
        if self.places.shape[0] == 1:
            ramps = (outputs - self.knots[:-1]) / (self.knots[1:] - self.knots[:-1])
            ramps = xp.clip(ramps, 0.0, 1.0)
            return [ramps[:, at : at + 1] * heights for at in range(self.knots.shape[0] - 1)]
        probs = xp.clip(outputs, 1e-30, 1e30)
        probs = probs / xp.sum(probs, axis=1, keepdims=True)
        mean = xp.sum(probs * heights, axis=1, keepdims=True)
        probs = (probs + _FLOOR / count) / (1 + _FLOOR)
        below = cumulative(probs)[:, :-1]
        odds = xp.mean(xp.log((1 - below) / below), axis=1, keepdims=True)
        return [xp.log(probs), -(heights - mean) * (heights - mean), odds * heights]

    def probabilities(self, *arrays: Any) -> Any:
        xp = namespace(arrays[0])
        outputs = self.outputs(arrays[0])
        terms = self.terms(outputs)
        logits = sum(self.weights[place] * term for place, term in enumerate(terms)) + self.bias
        filled = xp.sum(xp.astype(~xp.isnan(outputs), xp.int64), axis=1, keepdims=True)
        return xp.where(filled > 0, softmax(logits), self.shares)


class Outputs(Learner):
    predictor = CalibratedOutputs
    reads_matrix: ClassVar = False

    columns: tuple[str, ...] = ()

    @classmethod
    def option_names(cls) -> list[str]:
        return []

    def option_values(self) -> dict[str, Any]:
        return {}

    def fit(self, task: Task) -> Fitted:
        numbers = task.feed.take(np.arange(len(task.labels)))[0]
        blank = self._untrained(task, numbers)
        outputs = blank.outputs(numbers)
        is_filled = ~np.isnan(outputs).all(1)

        def fitted_on(rows: Array) -> CalibratedOutputs:
            rows = np.random.default_rng(0).permutation(rows[is_filled[rows]])
            rows = rows[: _MOST_CELLS // task.level_count]
            return _fitted(blank, outputs[rows], task.labels[rows], task.training_weights[rows])

        held_out = task.per_fold(lambda rows, held, _: fitted_on(rows).probabilities(numbers[held]))
        return Fitted(fitted_on(task.training_rows), task.pooled(held_out))

    def _untrained(self, task: Task, numbers: Array) -> CalibratedOutputs:
        assert task.table
        dataset, table = task.table
        names = [dataset.schema.input_named(name, "its outputs") for name in self.columns]
        rows = task.training_rows
        counts = np.bincount(task.labels[rows], task.training_weights[rows], task.level_count)
        blank = CalibratedOutputs(
            places=np.array([table.column_places()[name][1].start for name in names]),
            origins=np.array([table.origins.get(name, 0.0) for name in names]),
            knots=np.zeros(2),
            weights=np.zeros(1),
            bias=np.zeros(task.level_count),
            shares=(counts + 1 / len(counts)) / (counts.sum() + 1),
        )
        if len(names) > 1:
            return blank
        return replace(blank, knots=_knots(blank.outputs(numbers[rows])[:, 0]))


def _knots(scores: Array) -> Array:
    """A new score may lie a little beyond those seen, and count for a little more."""
    inner = np.unique(np.nanquantile(scores, np.linspace(0.02, 0.98, _RAMPS + 1)))
    if len(inner) < 2:  # Nearly all are alike.
        return np.array([np.nanmin(scores), np.nanmax(scores) + 1e-9])
    inner[[0, -1]] += (inner[[0, -1]] - inner[[1, -2]]) / 2
    return np.asarray(inner)


def _fitted(
    blank: CalibratedOutputs, outputs: Array, labels: Array, weights: Array
) -> CalibratedOutputs:
    """The most probable parameters. The optimiser sees each in units of its prior."""
    from scipy.optimize import minimize

    count = len(blank.shares)
    terms = np.array(blank.terms(outputs))
    of_terms, priors = _parameters_of_terms(blank, terms, labels)
    heights = np.linspace(-1, 1, count)
    is_score = len(blank.places) == 1
    priors += [_FREE, _FREE] if is_score else [_SHIFT, _BEND]
    priors += [_BIAS_OF_A_SCORE if is_score else _BIAS] * count
    of_levels = np.c_[heights * count / 2, heights**2 * count / 2, np.eye(count)]
    means, sds, _ = zip(*priors, strict=True)
    centre, spread = np.array(means, float), np.array(sds)
    truth = np.eye(count)[labels] * weights[:, None]
    # About their means, the terms of a score leave the levels' shares alone.
    usual = terms.mean(1) * is_score
    flat = (terms - usual[:, None]).reshape(len(terms), -1)

    def parts(values: Array) -> tuple[Array, Array]:
        own, by_level = np.split(centre + spread * values, [of_terms.shape[1]])
        return of_terms @ own, of_levels @ by_level

    def objective(values: Array) -> tuple[float, Array]:
        own, bias = parts(values)
        probs = softmax((own @ flat).reshape(-1, count) + bias)
        error = probs * weights[:, None] - truth
        slope = spread * np.r_[flat @ error.ravel() @ of_terms, error.sum(0) @ of_levels]
        slope += 4 * values / (3 + values**2)  # Of Student's t, with three degrees of freedom.
        loss = 2 * np.log1p(values**2 / 3).sum() - (truth * np.log(probs + 1e-300)).sum()
        return loss / len(labels), slope / len(labels)

    bounds = [(low if low is None else (low - mean) / sd, None) for mean, sd, low in priors]
    start = np.zeros(len(priors))
    best = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-11}).x
    own, bias = parts(best)
    return replace(blank, weights=own, bias=bias - own @ usual)


def _parameters_of_terms(
    blank: CalibratedOutputs, terms: Array, labels: Array
) -> tuple[Array, list[_Prior]]:
    """Each parameter's weights of the terms, as (terms, parameters), and its prior."""
    size = len(blank.shares) - 1
    if len(blank.places) > 1:
        # So that one prior suits a scale of any length.
        return np.diag([1, size**1.5 / 4, size**0.5 / 2]), list(_OF_PROBABILITIES)
    ramps = terms[..., -1].T
    direction = np.sign((labels - labels.mean()) @ ramps.sum(1)) or 1
    straight, by_rank = np.diff(blank.knots), np.ones(len(terms))
    curves = [each / max((ramps @ each).std(), 1e-9) for each in (straight, by_rank)]
    mix = direction * size / 2 * np.c_[curves[0], curves[1], np.eye(len(terms))]
    return mix, [_STRAIGHT, _RANKS, *[_RAMP] * len(terms)]
