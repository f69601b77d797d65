"""A small network in NumPy: two hidden layers, and CORN's chain of "above this level?" questions.

Trees and ridge round off a rule that the labels follow exactly, and this learner can find it. On
noisy labels its validation rows stop it early. Each number also comes as *ramps*, which rise from 0
to 1 between its quantiles (Gorishniy et al. 2022), so that it can have a sharp effect.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rung._core.arrays import Array, namespace, product, sigmoid, softmax
from rung._core.range import Range
from rung.inputs.base import ArrayFeed
from rung.learners.adam import Adam
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task
from rung.learners.chain_rule import log_probabilities
from rung.learners.scaling import centre_and_spread, softened

_BATCH, _RATE, _DECAY = 128, 0.02, 0.05
_SPARSITY = 0.05  # Draws all weights of a useless input to 0 together.
_USUAL, _QUICK = (25, 25), (4, 5)  # The passes over the rows, and the checks on validation rows.
_FEWEST_STEPS, _MOST_STEPS = 800, 20_000
_PATIENCE = 8  # Checks.
_RAMPS, _MOST_RAMPS, _FEWEST_VALUES_FOR_RAMPS, _SAMPLED_ROWS = 8, 600, 4, 10_000
_MOST_WEIGHT = 10  # Of a rare level's row, against that of the commonest level.
_LAYERS = ("first", "first_bias", "second", "second_bias", "last", "last_bias")


@dataclass(frozen=True)
class PerceptronModel(ArrayPredictor):
    """The mean of one network for each fold. The first axis of the layers is the fold."""

    centre: Array
    spread: Array
    ramp_columns: Array
    ramp_starts: Array
    ramp_slopes: Array
    ramp_means: Array
    level_bias: Array  # Undoes the weights that training gave to rare levels.
    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    last_bias: Array

    def expanded(self, matrix: Any) -> Any:
        xp, scaled = namespace(matrix), softened(matrix, self.centre, self.spread)
        if not self.ramp_columns.shape[0]:
            return scaled
        ramps = (xp.take(scaled, self.ramp_columns, axis=1) - self.ramp_starts) * self.ramp_slopes
        return xp.concat([scaled, xp.clip(ramps, 0.0, 1.0) - self.ramp_means], axis=1)

    def probabilities(self, *arrays: Any) -> Any:
        xp = namespace(arrays[0])
        folds, _, cuts = self.last.shape
        inputs = xp.astype(self.expanded(arrays[0]), xp.float64)
        *_, above = _forward([getattr(self, name) for name in _LAYERS], inputs[None, ...])
        probs = softmax(log_probabilities(xp.reshape(above, (-1, cuts))) + self.level_bias)
        return xp.sum(xp.reshape(probs, (folds, -1, cuts + 1)), axis=0) / folds


def _forward(layers: list[Any], inputs: Any) -> tuple[list[Any], list[Any], Any]:
    """Each layer's inputs, the hidden layers' SiLU gates, and the chances of going on up."""
    values, gates = [inputs], []
    for weights, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        sums = product(values[-1], weights) + bias
        gates.append(sigmoid(sums))
        values.append(sums * gates[-1])
    return values, gates, sigmoid(product(values[-1], layers[-2]) + layers[-1])


class Perceptron(Learner):
    predictor = PerceptronModel
    search_space: ClassVar = {"units": Range(16, 256, log=True)}

    units: float = Field(64, ge=1, le=2048)  # In each hidden layer.
    steps: int | None = Field(None, ge=1, le=10_000_000)  # The most.

    def fit(self, task: Task) -> Fitted:
        """The folds train side by side, so that their pooled validation rows say when to stop."""
        generator, cuts = np.random.default_rng(task.seed), np.arange(task.level_count - 1)
        blank, labels = _untrained(task), task.labels
        row_weights = (task.training_weights * np.exp(-blank.level_bias)[labels]).astype(np.float32)
        adam = Adam(self._first_layers(task, blank, generator), _DECAY)
        passes, checks = _QUICK if task.is_quick else _USUAL
        usual = np.clip(passes * len(task.training_rows) // _BATCH, _FEWEST_STEPS, _MOST_STEPS)
        steps = self.steps or int(usual)
        rates = _RATE * (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2

        errors: list[float] = []
        for stretch in np.array_split(rates, min(checks, steps)):
            for rate in stretch.tolist():
                rows = np.stack(
                    [own[generator.integers(len(own), size=_BATCH)] for own, _ in task.folds]
                )
                inputs = blank.expanded(task.matrix[rows.ravel()]).reshape(*rows.shape, -1)
                is_asked = row_weights[rows, None] * (labels[rows, None] >= cuts)
                adam.step(
                    _gradients(adam.values, inputs, labels[rows, None] > cuts, is_asked), rate
                )
                sizes = np.sqrt(np.square(adam.values[0]).mean(2, keepdims=True)) + 1e-6
                adam.values[0] *= (1 - rate * _SPARSITY / sizes).clip(0)
            latest = _fitted(task, blank, adam.averages)
            errors.append(_squared_error(task, latest.held_out))
            checks_since_best = len(errors) - 1 - np.argmin(errors)
            if not checks_since_best:
                best = latest
            elif checks_since_best >= _PATIENCE:
                break
        return best

    def _first_layers(
        self, task: Task, blank: PerceptronModel, generator: np.random.Generator
    ) -> list[Array]:
        columns, units, layers = task.matrix.shape[1], round(self.units), []
        widths = [columns + len(blank.ramp_columns), units, units, task.level_count - 1]
        for before, after in pairwise(widths):
            weights = generator.normal(0, before**-0.5, (len(task.folds), before, after))
            layers += [weights.astype(np.float32), np.zeros((len(weights), 1, after), np.float32)]
        layers[0][:, columns:] = 0  # So that it starts as a smooth function.
        return layers


def _untrained(task: Task) -> PerceptronModel:
    """The model but for its layers."""
    rows, (centre, spread) = task.training_rows, centre_and_spread(task)
    sample = softened(task.matrix[rows[:: 1 + len(rows) // _SAMPLED_ROWS]], centre, spread)
    varied = [
        at for at, each in enumerate(sample.T) if len(np.unique(each)) >= _FEWEST_VALUES_FOR_RAMPS
    ]
    count = min(_RAMPS, _MOST_RAMPS // max(len(varied), 1))
    ramps = [
        (column, start, 1 / max(end - start, 1e-3))
        for column in (varied if count > 2 else ())
        for start, end in pairwise(
            np.unique(np.quantile(sample[:, column], np.linspace(0, 1, count + 1)))
        )
    ]
    columns, starts, slopes = np.array(ramps, np.float32).reshape(-1, 3).T
    columns = columns.astype(np.int64)
    means = ((sample[:, columns] - starts) * slopes).clip(0, 1).mean(0)
    # A rare level's rows count for more, or its borders would hardly be learnt.
    counts = np.bincount(task.labels[rows], minlength=task.level_count) + 1
    level_bias = -np.log(np.sqrt(counts.max() / counts).clip(max=_MOST_WEIGHT))
    layers = dict.fromkeys(_LAYERS, np.empty(0))
    return PerceptronModel(centre, spread, columns, starts, slopes, means, level_bias, **layers)


def _gradients(layers: list[Array], inputs: Array, is_above: Array, is_asked: Array) -> list[Array]:
    """Of CORN's loss, for arrays of shape (folds, rows, columns)."""
    values, gates, above = _forward(layers, inputs)
    by_sum, gradients = (above - is_above) * is_asked, list[Array]()
    for depth in reversed(range(len(values))):
        gradients[:0] = [values[depth].mT @ by_sum, by_sum.sum(1, keepdims=True)]
        if depth:
            gate = gates[depth - 1]
            by_sum = (by_sum @ layers[2 * depth].mT) * (gate + values[depth] * (1 - gate))
    return gradients


def _fitted(task: Task, blank: PerceptronModel, layers: list[Array]) -> Fitted:
    def of_folds(folds: slice) -> PerceptronModel:
        own = (each[folds].astype(np.float64) for each in layers)
        return replace(blank, **dict(zip(_LAYERS, own, strict=True)))

    held_out = [
        ArrayFeed(task.matrix).map(of_folds(slice(fold, fold + 1)).probabilities, held)
        for fold, (_, held) in enumerate(task.folds)
    ]
    return Fitted(of_folds(slice(None)), task.pooled(held_out))


def _squared_error(task: Task, held_out: Array) -> float:
    """The ranked probability score. The log loss would stop at the first confident slip."""
    rows = task.validation_rows
    reached = task.labels[rows, None] <= np.arange(task.level_count)
    return float(task.training_weights[rows] @ np.square(held_out.cumsum(1) - reached).sum(1))
