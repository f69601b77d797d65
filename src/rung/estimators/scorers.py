"""Rung's metrics for scikit-learn's `scoring=`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, choices, listing
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.estimators.base import declared_order, order_of
from rung.evaluation.scores import probability_metrics
from rung.metrics.confusion import HIGHER_IS_BETTER, MATRIX_METRICS
from rung.metrics.grades import matrix_summary

_OF_PROBABILITIES = ("rps", "nll", "ece")


@dataclass(frozen=True)
class _Scorer:
    metric: str
    order: tuple[Any, ...] | None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        levels = self._levels(estimator, y)
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        observations = Observations.of(_positions(levels, y, "y"), len(levels), weights)
        if self.metric in _OF_PROBABILITIES:
            probs = np.zeros((len(observations), len(levels)))
            probs[:, _positions(levels, estimator.classes_, "classes_")] = estimator.predict_proba(
                X
            )
            value = probability_metrics(Scored.of_probs(observations, probs))[self.metric]
        else:
            grades = _positions(levels, estimator.predict(X), "A prediction")
            matrix = Scored.of_grades(observations, grades).matrix
            value = matrix_summary(matrix, [self.metric])[self.metric]
        return value if self.metric in HIGHER_IS_BETTER else -value

    def _levels(self, estimator: Any, y: Any) -> pd.Index:
        inner = getattr(estimator, "best_estimator_", estimator)
        inner = inner.steps[-1][1] if hasattr(inner, "steps") else inner
        if self.order is not None:
            return pd.Index(self.order)
        if declared := declared_order(y):
            return pd.Index(declared)
        # A fold may lack a level, and must not change the distances between the others.
        labels = np.union1d(getattr(inner, "classes_", y), y)
        if set(labels) <= set(getattr(inner, "levels_", ())):
            return pd.Index(inner.levels_)
        return pd.Index(order_of(labels))


def _positions(levels: pd.Index, labels: Any, name: str) -> Array:
    labels = np.ravel(labels)
    if ((found := levels.get_indexer(labels)) < 0).any():
        raise RungError(
            f"{name} has {labels.tolist()[found.argmin()]!r}, which is not in order "
            f"({listing(levels)}). Add it."
        )
    return np.asarray(found)


def scorer(metric: str, order: Sequence[Any] | None = None) -> _Scorer:
    """Make one of Rung's metrics into a scorer for any scikit-learn classifier.

    Args:
        metric: The name of a function of `rung.metrics`, such as "mae", "qwk" or "rps".
        order: The labels, lowest first. Without it, the order is that of an ordered categorical,
            of a Rung estimator, of numbers or of a well-known wording.

    Returns:
        A value for `scoring=`. As in scikit-learn, an error is negated, so higher is better.

    Examples:
        >>> from sklearn.model_selection import cross_val_score
        >>> scores = cross_val_score(rung.LinearClassifier(), X, y, scoring=rung.scorer("qwk"))
    """
    known = (*MATRIX_METRICS, *_OF_PROBABILITIES)
    if metric not in known:
        raise RungError(f"Unknown metric {metric!r}. {choices(metric, known)}")
    if order is not None and len(set(order)) < max(len(order), 2):
        raise RungError(f"order must list two or more different levels, not {listing(order)}.")
    return _Scorer(metric, None if order is None else tuple(order))
