"""Metrics as reductions of confusion matrices (..., K, K), whose rows are the true levels.

The leading axes let one call score every bootstrap sample. An undefined value is NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rung._core.arrays import Array
from rung._core.errors import RungError


def as_array(values: Any) -> Array:
    """The values as a NumPy array, also those of torch tensors of any type or device."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return np.array([as_array(each) for each in values])
    if hasattr(values, "detach"):
        values = values.detach().cpu().to_dense()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def indices(values: ArrayLike, num_classes: int, name: str) -> Array:
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iufb"):
        raise RungError(f"{name} must be a flat list of level indices, 0..{num_classes - 1}.")
    off = ~((array >= 0) & (array < num_classes) & (array == np.floor(array.astype(float))))
    if off.any():
        row = int(off.argmax())
        raise RungError(
            f"{name}[{row}] is {array[row]}, but {num_classes} classes take the indices "
            f"0..{num_classes - 1}. Shift labels that start at 1, or raise num_classes."
        )
    return array.astype(np.int64)


def confusion_matrix(y_true: ArrayLike, y_pred: ArrayLike, num_classes: int) -> Array:
    """Count the rows by their true and their predicted level.

    Args:
        y_true: Each row's true level, as an index from 0 to K - 1.
        y_pred: Each row's predicted level, in the same way.
        num_classes: K, the number of levels on the scale.

    Returns:
        Shape (K, K), with true levels in rows, also for levels that never occur.

    Examples:
        >>> rung.metrics.confusion_matrix([0, 1, 1], [0, 0, 1], 2).tolist()
        [[1, 0], [1, 1]]
    """
    true = indices(y_true, num_classes, "y_true")
    predicted = indices(y_pred, num_classes, "y_pred")
    if len(true) != len(predicted):
        raise RungError(
            f"y_true has {len(true)} values and y_pred {len(predicted)}. Give one of each per row."
        )
    cells = np.bincount(true * num_classes + predicted, minlength=num_classes**2)
    return cells.reshape(num_classes, num_classes)


def weighted_matrix(true: Array, predicted: Array, count: int, weights: Array | None) -> Array:
    return np.bincount(true * count + predicted, weights, count**2).reshape(count, count)


def ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def distances(count: int) -> Array:
    return np.abs(np.subtract.outer(np.arange(count), np.arange(count)))


def _mean(matrix: Array, cost: Callable[[Array], Array]) -> Array:
    costs = cost(distances(matrix.shape[-1]))
    return ratio((matrix * costs).sum((-2, -1)), matrix.sum((-2, -1)))


def recall(matrix: Array) -> Array:
    return ratio(np.diagonal(matrix, axis1=-2, axis2=-1), matrix.sum(-1))


def error_per_level(matrix: Array) -> Array:
    return ratio((matrix * distances(matrix.shape[-1])).sum(-1), matrix.sum(-1))


def _over_present(values: Array) -> Array:
    return ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))


def _tau_b(matrix: Array) -> Array:
    """(concordant - discordant pairs) / sqrt(pairs untied in true * pairs untied in predicted).

    A cell's rows are concordant with those below it and to its right, and discordant with those
    below it and to its left.
    """
    below = matrix.sum(-2, keepdims=True) - matrix.cumsum(-2)
    left_and_same = below.cumsum(-1)
    right_minus_left = below.sum(-1, keepdims=True) - 2 * left_and_same + below
    margins = matrix.sum(-1), matrix.sum(-2)
    untied = [(each * (each.sum(-1, keepdims=True) - each)).sum(-1) / 2 for each in margins]
    return ratio((matrix * right_minus_left).sum((-2, -1)), np.sqrt(untied[0] * untied[1]))


def _kappa(matrix: Array, cost: Callable[[Array], Array]) -> Array:
    by_chance = matrix.sum(-1, keepdims=True) * matrix.sum(-2, keepdims=True)
    return 1 - ratio(_mean(matrix, cost), _mean(by_chance, cost))


def _rho(matrix: Array) -> Array:
    """The correlation of mid-ranks."""
    margins = matrix.sum(-1), matrix.sum(-2)
    ranks = [each.cumsum(-1) - (each + each.sum(-1, keepdims=True)) / 2 for each in margins]
    spreads = [(count * rank**2).sum(-1) for count, rank in zip(margins, ranks, strict=True)]
    products = matrix * ranks[0][..., :, None] * ranks[1][..., None, :]
    return ratio(products.sum((-2, -1)), np.sqrt(spreads[0] * spreads[1]))


def _auoc(matrix: Array) -> Array:
    """The exact integral of UOC (Silva, Pinto and Cardoso 2018).

    With s the confusion matrix whose rows add up to 1, d = |row - column| and K' rows that occur,

        UOC(beta) = min over paths of 1 + sum over its cells of (beta * penalty - gain)
        penalty = s * d / K'        gain = s / (K' + the sum of s * d over all cells)

    A path runs from the first cell to the last, by steps right, down or diagonally. `tangent` finds
    the best one for a beta, row by row: best[row, j] = cell + min(left, above, above left).

    So UOC is a minimum of lines in beta. Two tangents meet either on the curve, which settles the
    stretch between them, or above it, where a third tangent splits the stretch in two.
    """
    count = matrix.shape[-1]
    flat = matrix.reshape(-1, count, count)
    shares = np.nan_to_num(ratio(flat, flat.sum(-1, keepdims=True)))
    present = (flat.sum(-1) > 0).sum(-1)
    errors = shares * distances(count)
    levels = np.maximum(present, 1)[:, None, None]
    gain, penalty = shares / (levels + errors.sum((1, 2), keepdims=True)), errors / levels

    def tangent(which: Array, beta: Array) -> Array:
        # Complex numbers compare by their real part, so the slope rides along in the other.
        best = np.full((len(which), count), np.inf, dtype=complex)
        best[:, 0] = 1
        for row in range(count):
            cells = (beta[:, None] + 1j) * penalty[which, row] - gain[which, row]
            along = cells.cumsum(1)
            best = along + np.minimum.accumulate(best + cells - along, axis=1)
            if row < count - 1:
                best[:, 1:] = np.minimum(best[:, 1:], best[:, :-1])
        return np.stack([beta, best[:, -1].real, best[:, -1].imag])

    area = np.zeros(len(flat))
    which = np.arange(len(flat))
    start, end = tangent(which, np.zeros(len(flat))), tangent(which, np.ones(len(flat)))
    while len(which):
        (a, at_a, slope_a), (b, at_b, slope_b) = start, end
        meet = a + (at_b - at_a - slope_b * (b - a)) / np.maximum(slope_a - slope_b, 1e-15)
        middle = tangent(which, np.clip(meet, a, b))
        beta, value = middle[:2]
        done = at_a + slope_a * (beta - a) - value < 1e-12
        chunks = ((at_a + value) * (beta - a) + (value + at_b) * (b - beta)) / 2
        np.add.at(area, which[done], chunks[done])
        which = np.tile(which[~done], 2)
        start = np.hstack([start[:, ~done], middle[:, ~done]])
        end = np.hstack([middle[:, ~done], end[:, ~done]])
    return np.where(present > 0, area, np.nan).reshape(matrix.shape[:-2])


_REDUCTIONS: dict[str, Callable[[Array], Array]] = {
    "accuracy": lambda matrix: _mean(matrix, lambda distance: distance == 0),
    "off_by_one": lambda matrix: _mean(matrix, lambda distance: distance <= 1),
    "mae": lambda matrix: _mean(matrix, np.abs),
    "rmse": lambda matrix: np.sqrt(_mean(matrix, np.square)),
    "balanced_accuracy": lambda matrix: _over_present(recall(matrix)),
    "amae": lambda matrix: _over_present(error_per_level(matrix)),
    "mmae": lambda matrix: np.fmax.reduce(error_per_level(matrix), -1),
    "kendall_tau_b": _tau_b,
    "qwk": lambda matrix: _kappa(matrix, np.square),
    "auoc": _auoc,
}
GRADE_METRICS = tuple(_REDUCTIONS)
_REDUCTIONS |= {
    "linear_kappa": lambda matrix: _kappa(matrix, np.abs),
    "kappa": lambda matrix: _kappa(matrix, np.sign),
    "spearman_rho": _rho,
}
RATER_METRICS = tuple(_REDUCTIONS)  # With the further ones by which two raters are compared.
_REDUCTIONS |= {
    "minimum_sensitivity": lambda matrix: np.fmin.reduce(recall(matrix), -1),
    "gmsec": lambda matrix: np.sqrt(recall(matrix)[..., [0, -1]].prod(-1)),
}
MATRIX_METRICS = tuple(_REDUCTIONS)
CORRELATIONS = frozenset({"kendall_tau_b", "qwk", "linear_kappa", "kappa", "spearman_rho"})
HIGHER_IS_BETTER = CORRELATIONS | {
    "accuracy",
    "off_by_one",
    "balanced_accuracy",
    "unimodal_share",
    "minimum_sensitivity",
    "gmsec",
}


def reduce(name: str, matrix: Array) -> Array:
    return _REDUCTIONS[name](np.asarray(matrix, np.float64))


def as_loss(name: str, value: float | None) -> float:
    """A metric turned so that lower is better and undefined is worst."""
    if value is None or np.isnan(value):
        return np.inf
    return -float(value) if name in HIGHER_IS_BETTER else float(value)
