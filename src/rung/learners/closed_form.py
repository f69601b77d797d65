"""Solving ridge regressions for many penalties, and turning their answers into probabilities."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array, softmax
from rung.learners.base import Task

_DEPARTURE_SD = 0.3
_PENALTIES = 10 ** np.arange(-3, 4.1, 0.25)  # In units of a row's mean squared length.
_CELLS_AT_ONCE = 2**24
_LANCZOS_STEPS = 30
_MOST_FREE_LEVELS = 12
_MOST_CELLS = 200_000


class Solution(NamedTuple):
    """One fold's regression on its own centred features, as functions of the penalty."""

    centre: Array
    held_out: Callable[[float], Array]
    coefficients: Callable[[float], Array]


class Logits(NamedTuple):
    """The mean over folds of `features @ weights`, plus the bias."""

    weights: list[Array]
    bias: Array
    held_out: Array  # The probabilities of the validation rows.


def cumulative_targets(task: Task) -> Array:
    rows = task.training_rows
    targets = (task.labels[:, None] > np.arange(task.level_count - 1)).astype(np.float32)
    targets -= np.average(targets[rows], 0, task.training_weights[rows])
    return targets


def solve_dense(
    features: Callable[[Array], Array], targets: Array, weights: Array, rows: Array, held: Array
) -> Solution:
    """Solve a weighted ridge regression for every penalty at once.

    With X'WX = V diag(e) V', the coefficients are V diag(1 / (e + penalty)) V' X'Wy. With fewer
    rows than columns, the eigenvectors come from the smaller Gram matrix, that of the rows.
    """
    width, roots = features(rows[:1]).shape[1], np.sqrt(weights).astype(np.float32)[:, None]
    parts = np.array_split(
        np.random.default_rng(0).permutation(rows), 1 + len(rows) * width // _CELLS_AT_ONCE
    )
    first = features(parts[0])
    centre = first.mean(0)
    blocks = (
        (((features(part) if index else first) - centre) * roots[part], targets[part] * roots[part])
        for index, part in enumerate(parts)
    )
    if len(rows) < width:
        weighted, goals = map(np.concatenate, zip(*blocks, strict=True))
        values, vectors = np.linalg.eigh((weighted @ weighted.T).astype(np.float64))
        projected, basis = vectors.T @ goals, weighted.T @ vectors.astype(np.float32)
    else:
        gram, moments = np.zeros((width, width)), np.zeros((width, targets.shape[1]))
        for weighted, goals in blocks:
            gram += weighted.T @ weighted
            moments += weighted.T @ goals
        values, basis = np.linalg.eigh(gram)
        projected = basis.T @ moments
    held_basis, length = (features(held) - centre) @ basis, values.sum() / len(rows) + 1e-9

    def shrunk(penalty: float) -> Array:
        return np.asarray(projected / (values.clip(0) + penalty * length)[:, None], basis.dtype)

    return Solution(
        centre, lambda each: held_basis @ shrunk(each), lambda each: basis @ shrunk(each)
    )


def solve_by_products(kernel: Callable[[Array], Array], targets: Array) -> Callable[[float], Array]:
    """Solve (K + penalty) a = targets for any penalty, given only products with K.

    Conjugate gradients would search the space of the targets, K targets, K K targets and so on,
    whatever the penalty. So one basis of that space serves them all (block Lanczos).
    """
    basis, products, block = np.empty((len(targets), 0)), [], targets.astype(np.float64)
    for _ in range(_LANCZOS_STEPS):
        size = np.linalg.norm(block)
        for _ in range(2):  # Once leaves rounding errors that grow.
            block = block - basis @ (basis.T @ block)
        directions, lengths, _ = np.linalg.svd(block, full_matrices=False)
        directions = directions[:, lengths > 1e-5 * size]
        if not directions.size:
            break
        basis, block = np.hstack([basis, directions]), kernel(directions)
        products.append(block)
    values, vectors = np.linalg.eigh(basis.T @ np.hstack([basis[:, :0], *products]))
    basis = basis @ vectors
    projected = basis.T @ targets
    return lambda penalty: basis @ (projected / (values.clip(0) + penalty)[:, None])


def fit_logits(task: Task, solutions: Sequence[Solution], shrinkage: float) -> Logits:
    penalty, mixing, bias, held_out = choose_penalty(
        task, lambda each: task.pooled([one.held_out(each) for one in solutions]), shrinkage
    )
    per_fold = [each.coefficients(penalty) @ mixing for each in solutions]
    shifts = [each.centre @ own for each, own in zip(solutions, per_fold, strict=True)]
    return Logits(per_fold, bias - np.mean(shifts, 0), held_out)


def choose_penalty(
    task: Task, answers: Callable[[float], Array], shrinkage: float, penalties: Array = _PENALTIES
) -> tuple[float, Array, Array, Array]:
    """Choose by the validation rows' answers under each penalty.

    Returns the penalty, the matrix and the bias that turn answers into logits, and those rows'
    probabilities.
    """
    valid = task.validation_rows
    targets, weights = cumulative_targets(task)[valid], task.training_weights[valid]

    def error(penalty: float) -> float:
        return float(weights @ np.square(answers(penalty) - targets).sum(1))

    penalty = shrinkage * min(penalties[::-1], key=error)
    held_answers = answers(penalty)
    mixing, bias = _fit_mixing(held_answers, task.labels[valid], weights)
    return penalty, mixing, bias, softmax(held_answers @ mixing + bias)


def _fit_mixing(answers: Array, labels: Array, weights: Array) -> tuple[Array, Array]:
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
    free = own.size if count <= _MOST_FREE_LEVELS else 0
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
