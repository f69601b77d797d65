"""Solving ridge regressions for many penalties, and turning their answers into probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rung._arrays import Array, softmax
from rung.learners.base import Task

_DEPARTURE_SD = 0.3
_PENALTIES = 10 ** np.arange(-3, 4.1, 0.25)  # In units of a row's mean squared length.
_CELLS_AT_ONCE = 2**24
_MOST_FREE_LEVELS = 12
_MOST_CELLS = 200_000


class Solution(NamedTuple):
    """One fold's regression, as functions of the penalty."""

    held_out: Callable[[float], Array]
    coefficients: Callable[[float], Array]


class Solver(NamedTuple):
    centre: Array
    penalties: Array
    solve: Callable[[Array, Array, Array], Solution]  # Of training rows, held rows and targets.


def dense_solver(features: Callable[[Array], Array], task: Task) -> Solver:
    """By the eigenvectors of the smaller Gram matrix, that of the rows or that of the columns."""
    everything, roots = task.training_rows, np.sqrt(task.training_weights).astype(np.float32)
    width = features(everything[:1]).shape[1]
    sample = features(everything[:: 1 + len(everything) * width // _CELLS_AT_ONCE])
    centre = sample.mean(0)
    length = float(np.square(sample - centre).sum(1).mean()) or 1.0

    def solve(rows: Array, held: Array, targets: Array) -> Solution:
        goals = targets[rows] * roots[rows, None]
        if len(rows) < width:
            weighted = (features(rows) - centre) * roots[rows, None]
            values, vectors = np.linalg.eigh((weighted @ weighted.T).astype(np.float64))
            projected, basis = vectors.T @ goals, weighted.T @ vectors.astype(np.float32)
        else:
            gram, moments = np.zeros((width, width)), np.zeros((width, goals.shape[1]))
            for part in np.array_split(
                np.arange(len(rows)), 1 + len(rows) * width // _CELLS_AT_ONCE
            ):
                weighted = (features(rows[part]) - centre) * roots[rows[part], None]
                gram += weighted.T @ weighted
                moments += weighted.T @ goals[part].astype(np.float32)
            values, basis = np.linalg.eigh(gram)
            projected = basis.T @ moments
        held_basis = (features(held) - centre) @ basis

        def shrunk(penalty: float) -> Array:
            return np.asarray(projected / (values.clip(0) + penalty)[:, None], basis.dtype)

        return Solution(lambda each: held_basis @ shrunk(each), lambda each: basis @ shrunk(each))

    return Solver(centre, _PENALTIES * length, solve)


def fit_answers(solver: Solver, task: Task, shrinkage: float) -> tuple[Array, Array, Array]:
    """The weights and bias of the logits, and the probabilities of the validation rows."""
    rows, valid, weights = task.training_rows, task.validation_rows, task.training_weights
    targets = (task.labels[:, None] > np.arange(task.level_count - 1)).astype(np.float32)
    targets -= np.average(targets[rows], 0, weights[rows])
    solutions = task.per_fold(lambda train, held, _: solver.solve(train, held, targets))

    def answers(penalty: float) -> Array:
        return task.pooled([each.held_out(penalty) for each in solutions])

    def error(penalty: float) -> float:
        return float(weights[valid] @ np.square(answers(penalty) - targets[valid]).sum(1))

    penalty = shrinkage * min(solver.penalties[::-1], key=error)
    held_answers = answers(penalty)
    mixing, bias = _fit_logits(held_answers, task.labels[valid], weights[valid])
    coefficients = np.mean([each.coefficients(penalty) for each in solutions], axis=0) @ mixing
    held_out = softmax(held_answers @ mixing + bias)
    return coefficients, bias - solver.centre @ coefficients, held_out


def _fit_logits(answers: Array, labels: Array, weights: Array) -> tuple[Array, Array]:
    """A logistic regression that is pulled towards an ordinal one.

    There, the odds of level k + 1 against level k rise with answer k and with the sum of all.
    """
    from scipy.optimize import minimize

    cuts = answers.shape[1]
    count = cuts + 1
    rows = np.random.default_rng(0).permutation(len(labels))[: _MOST_CELLS // count]
    unit = max(float(answers.std()), 1e-3)
    answers, weights = answers[rows] / unit, weights[rows, None]
    truth = np.eye(count)[labels[rows]] * weights
    own = (np.arange(count) > np.arange(cuts)[:, None]).astype(np.float64)
    shapes = np.stack([own, np.broadcast_to(own.sum(0) / cuts, own.shape)])
    shapes -= shapes.mean(2, keepdims=True)
    free = own.size * (count <= _MOST_FREE_LEVELS)
    start = np.r_[0, 0, np.log((truth.sum(0) + 0.1) / len(rows)), np.zeros(free)]
    precision = np.r_[0.1, 0.1, np.full(count, 0.01), np.full(free, _DEPARTURE_SD**-2)]

    def mixing_of(values: Array) -> Array:
        departure = values[2 + count :].reshape(own.shape) if free else 0
        return np.asarray(np.tensordot(values[:2], shapes, 1) + departure)

    def objective(values: Array) -> tuple[float, Array]:
        probs = softmax(answers @ mixing_of(values) + values[2 : 2 + count])
        error, offset = probs * weights - truth, values - start
        by_mixing = answers.T @ error
        slope = np.r_[(shapes * by_mixing).sum((1, 2)), error.sum(0), by_mixing.ravel()[:free]]
        loss = (precision * offset**2).sum() / 2 - (truth * np.log(probs + 1e-300)).sum()
        return loss / len(rows), (slope + precision * offset) / len(rows)

    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return mixing_of(best) / unit, best[2 : 2 + count]
