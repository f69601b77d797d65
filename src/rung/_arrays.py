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
    """Its fields are arrays and numbers, so it is saved without pickle."""

    def stored(self) -> Stored:
        return {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls(**{name: each if each.ndim else each.item() for name, each in stored.items()})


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
    xp = namespace(logits)
    powers = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return powers / xp.sum(powers, axis=1, keepdims=True)


def cumulative(probs: Any) -> Any:
    """Each row's running sum. NumPy 2.0 lacks the standard's name for it."""
    if isinstance(probs, np.ndarray):
        return probs.cumsum(1)
    return namespace(probs).cumulative_sum(probs, axis=1)


def sigmoid(values: Any) -> Any:
    return 0.5 + 0.5 * namespace(values).tanh(0.5 * values)


def gather(table: Any, places: Any) -> Any:
    """`table[places]`, for places of shape (rows, columns)."""
    if isinstance(table, np.ndarray):
        return table.take(places, axis=0)
    xp = namespace(table)
    flat = xp.take(table, xp.astype(xp.reshape(places, (-1,)), xp.int64, copy=False), axis=0)
    if places.shape[1] is None:  # A symbol whose width is left open.
        return xp.reshape(flat, xp.concat([places.dynamic_shape, table.dynamic_shape[1:]]))
    return xp.reshape(flat, (-1, places.shape[1], *table.shape[1:]))
