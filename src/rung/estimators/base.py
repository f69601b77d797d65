"""What the estimators share: labels in order, and grades from probabilities."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from rung._core.arrays import Array
from rung._core.errors import RungError, listing, warn
from rung.decisions import rules
from rung.estimators.encoded import Encodings, encodings_in_force, original_labels
from rung.reading.cells import key
from rung.scales.scale import MAX_LEVELS
from rung.scales.wordings import contradiction, recognise


class OrdinalEstimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`classes_` is sorted, as scikit-learn's metrics assume. `levels_` holds the order."""

    order: Sequence[Any] | None
    classes_: Array
    levels_: Array
    _costs: Array
    _encodings: Encodings = ()  # On a clone that one of scikit-learn's tools is about to fit.

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        if encodings := encodings_in_force(self._encodings):
            clone._encodings = encodings
        return clone

    def _encode(
        self, X: Any, y: Any, sample_weight: Any, known: Any = ()
    ) -> tuple[Array, Array | None]:
        """Learn the scale, which has the `known` labels too. Returns the indices and weights."""
        declared: Any = self.order
        if declared is None:
            declared = declared_order(y)
        for message in contradiction([] if declared is None else list(declared)):
            warn(message)
        if y is None:
            raise RungError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(X, y)
        originals = original_labels(y, encodings_in_force(self.__dict__.pop("_encodings", ())))
        if originals is not None:
            declared = _as_numbers(order_of(originals) if declared is None else declared, originals)
        if declared is None:
            if y.dtype.kind == "f" and (y % 1).any():
                raise RungError(
                    "Unknown label type: continuous. If these numbers are levels, such as half "
                    "stars, list them with order=[...]."
                )
            check_classification_targets(y)
            declared = order_of(np.union1d(y, known) if len(known) else np.unique(y))
        levels = pd.Index(declared)
        if len(levels) < 2 or not levels.is_unique:
            raise RungError(
                f"A scale needs two or more different levels, not 1 class: {listing(levels)}."
            )
        if len(levels) > MAX_LEVELS:
            raise RungError(
                f"y has {len(levels):,} levels, and a scale has at most {MAX_LEVELS}. Bin it."
            )
        indices = levels.get_indexer(y)
        if (indices < 0).any():
            row = int(indices.argmin())
            raise RungError(
                f"y[{row}] is {y[row]!r}, which is not in order ({listing(levels)}). Add it."
            )
        self.levels_ = np.asarray(declared, dtype=y.dtype if y.dtype == object else None)
        self.classes_ = np.sort(self.levels_)
        return indices.astype(np.int64), _checked_weights(sample_weight, len(y))

    def _ordered_probabilities(self, X: Any) -> Array:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """Give each level's probability.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            An array of shape (rows, levels). As scikit-learn requires, its columns are in the order
            of `classes_`, which is sorted. `levels_` has the scale's own order.

        Examples:
            >>> rung.LinearClassifier().fit(X, y).predict_proba(X).shape
            (70, 3)
        """
        return self._ordered_probabilities(X)[:, self.levels_.argsort()]

    def predict(self, X: Any) -> Array:
        """Grade rows by the decision rule.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            One of the labels for each row.

        Examples:
            >>> grades = rung.LinearClassifier().fit(X, y).predict(X)
        """
        grades = rules.decide(self._ordered_probabilities(X), self._costs)
        return np.asarray(self.levels_[grades])


def declared_order(y: Any) -> list[Any] | None:
    """The order of an ordered categorical of pandas or Arrow, or of a polars Enum, or else None."""
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    kind = getattr(y, "dtype", None)
    is_ordered = isinstance(kind, pd.CategoricalDtype) and kind.ordered
    return list(kind.categories.tolist()) if kind is not None and is_ordered else None


def _as_numbers(order: Any, originals: Array) -> list[int]:
    """The order, in scikit-learn's numbers. A level that no row has gets no number."""
    places = pd.Index(order).get_indexer(originals)
    if (places < 0).any():
        raise RungError(
            f"y has the label {originals[places.argmin()]!r}, which is not in order "
            f"({listing(order)}). Add it."
        )
    return list(places.argsort())


def order_of(labels: Array) -> Array:
    if not isinstance(labels[0], str):
        return labels
    by_key = {key(label): label for label in labels}
    known = recognise(list(by_key)) if len(by_key) == len(labels) else None
    if known:
        return np.array([by_key[each] for each in known[1] if each in by_key], dtype=labels.dtype)
    if len(labels) > 2:
        raise RungError(
            f"The order of the labels is not known. Pass order={labels.tolist()}, edited to run "
            "from lowest to highest."
        )
    warn(f"With no order given, {labels[0]!r} is taken as the lower of the two labels.")
    return labels


def _checked_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise RungError(f"sample_weight must hold {rows} finite numbers of 0 or more, one per row.")
    if not weights.any():
        raise RungError("Every sample_weight is zero. At least one weight must be non-zero.")
    return weights
