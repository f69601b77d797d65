"""Undoing the label encoding that some of scikit-learn's tools apply before they call `fit`.

`cross_val_predict` and the voting, stacking and bagging ensembles number the labels by the
alphabet, and pass on those numbers alone. Nothing in them tells high < low < medium from 0 < 1 < 2,
so the callers are asked.
"""

import inspect
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder

from rung._core.arrays import Array
from rung._core.errors import RungError, warn


def original_labels(y: Array, order: Sequence[Any] | None) -> Array | None:
    """The user's label for each number in `y`, or None if `y` holds the labels themselves."""
    if y.dtype.kind not in "iu" or y.min() < 0:
        return None
    labels = None
    for classes in (each for frame in _callers() for each in _encodings_in(frame)):
        codes = y if labels is None else labels
        if codes.dtype.kind in "iu" and codes.min() >= 0 and codes.max() < len(classes):
            labels = classes if labels is None else classes[labels]
    if labels is not None or not any(map(_receives_numbers, _callers())):
        return labels
    # In a worker process, the encoder has stayed behind in the parent.
    if order is None:
        warn(
            "scikit-learn has numbered the labels by the alphabet, and with n_jobs Rung cannot see "
            "the originals. If they are words, pass order=[...] or n_jobs=None."
        )
        return None
    if y.max() != len(order) - 1:
        raise RungError(
            "scikit-learn has numbered the labels, and they are fewer than those of order, "
            "so it is unclear which is which. Pass n_jobs=None."
        )
    return np.sort(np.asarray(order))


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            yield frame


def _encodings_in(frame: FrameType) -> list[Array]:
    name, variables = frame.f_code.co_qualname, frame.f_locals
    if name == "BaseBagging._fit":
        return [variables["self"].classes_]
    if name in ("VotingClassifier.fit", "StackingClassifier.fit"):
        variables = vars(variables["self"])
    elif name != "cross_val_predict":
        return []
    return [each.classes_ for each in variables.values() if isinstance(each, LabelEncoder)][:1]


def _receives_numbers(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return name in ("_fit_single_estimator", "_parallel_build_estimators") or (
        name == "_fit_and_predict" and frame.f_locals.get("method") != "predict"
    )
