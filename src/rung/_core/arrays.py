"""Arrays, and what lets one piece of code both compute with them and be exported.

Predictors and the Decider keep to the array API standard. Given NumPy's arrays they compute, and
given ndonnx's symbols they build an ONNX graph.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = tuple[Array, ...]
Stored = dict[str, Array]


@dataclass(frozen=True)
class ArrayRecord:
    """A dataclass of arrays and numbers, which is saved without pickle.

    A field is stored under its name, or under the `key` in its metadata if it has been renamed.
    """

    @classmethod
    def _keys(cls) -> dict[str, str]:
        return {each.name: each.metadata.get("key", each.name) for each in fields(cls)}

    def stored(self) -> Stored:
        return {key: np.asarray(getattr(self, name)) for name, key in self._keys().items()}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        names = {key: name for name, key in cls._keys().items()}
        values = {names.get(key, key): each for key, each in stored.items()}
        return cls(**{name: each if each.ndim else each.item() for name, each in values.items()})


def union_of(*places: Array) -> Array:
    """The places that any of the arrays holds, in order. `np.unique` takes ten times as long."""
    return np.flatnonzero(np.bincount(np.concatenate(places)))


def prefixed(name: str, stored: Stored) -> Stored:
    return {f"{name}.{key}": each for key, each in stored.items()}


def part_of(stored: Stored, name: str) -> Stored:
    """The inverse of `prefixed`."""
    prefix = f"{name}."
    return {
        key.removeprefix(prefix): each for key, each in stored.items() if key.startswith(prefix)
    }


def namespace(array: Any) -> Any:
    """NumPy or ndonnx, whichever the array belongs to."""
    return array.__array_namespace__()


def softmax(logits: Any) -> Any:
    """Turn logits into probabilities, in a way that can also be exported.

    Args:
        logits: Shape (rows, levels).

    Returns:
        exp(logits), scaled so that each row adds up to 1.

    Examples:
        >>> rung.learners.softmax(np.zeros((1, 2))).tolist()
        [[0.5, 0.5]]
    """
    if not isinstance(logits, np.ndarray):
        return _onnx("softmax", logits, axis=1)
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def cumulative(probs: Any) -> Any:
    """Each row's running sum. NumPy 2.0 lacks the standard's name for it."""
    if isinstance(probs, np.ndarray):
        return probs.cumsum(1)
    return namespace(probs).cumulative_sum(probs, axis=1)


def sigmoid(values: Any) -> Any:
    return 0.5 + 0.5 * namespace(values).tanh(0.5 * values)


def product(rows: Any, weights: Any) -> Any:
    """`rows @ weights`, of two matrices or stacks of them.

    onnxruntime crashes on a product of no rows. ndonnx's guard takes most of an export's time, so
    the graph gets a further row in its place.
    """
    if isinstance(rows, np.ndarray) or not all(weights.shape):
        return rows @ weights
    from spox.opset.ai.onnx import v21

    xp = namespace(rows)
    kind = xp.result_type(rows, weights)
    start, end, row_axis = (v21.const(np.array([each])) for each in (0, -1, rows.ndim - 2))
    padded = v21.pad(
        xp.astype(rows, kind).unwrap_spox(), v21.const(np.array([0, 1])), axes=row_axis
    )
    whole = v21.matmul(padded, xp.astype(weights, kind).unwrap_spox())
    return xp.asarray(v21.slice(whole, start, end, row_axis))


def gather(table: Any, places: Any) -> Any:
    """`table[places]`, for places of shape (rows, columns)."""
    if isinstance(table, np.ndarray):
        return table.take(places, axis=0)
    return _onnx("gather", table, places, axis=0)


def picked(matrix: Any, columns: Any) -> Any:
    """From each row of the matrix, the values that the same row of `columns` names."""
    if isinstance(matrix, np.ndarray):
        return matrix.ravel().take(columns + matrix.shape[1] * np.arange(len(matrix))[:, None])
    return _onnx("gather_elements", matrix, columns, axis=1)


def places_in(keys: Any, values: Any) -> Any:
    """For each value, the place of the last of the sorted keys that is not above it, or else 0."""
    if isinstance(keys, np.ndarray):
        return (keys.searchsorted(values, side="right") - 1).clip(0)
    xp, count = namespace(values), keys.shape[0]
    places = xp.zeros_like(values)
    for power in reversed(range(count.bit_length())):  # A binary search, which ONNX lacks.
        trial = xp.minimum(places + 2**power, xp.asarray(count - 1))
        places = xp.where(gather(keys, trial) <= values, trial, places)
    return places


def _onnx(operator: str, *symbols: Any, axis: int) -> Any:
    """Emit an ONNX operator directly. ndonnx's version adds checks and casts that are slower."""
    from spox.opset.ai.onnx import v21

    result = getattr(v21, operator)(*(each.unwrap_spox() for each in symbols), axis=axis)
    return namespace(symbols[0]).asarray(result)
