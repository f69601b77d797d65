"""CORN's conditional tasks around any scikit-learn classifier."""

import inspect
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import RuleSettings
from rung.data.observations import Observations
from rung.decisions import rules
from rung.decisions.scored import Scored
from rung.estimators.base import OrdinalEstimator


class CornClassifier(MetaEstimatorMixin, OrdinalEstimator):  # type: ignore[misc]
    """CORN's conditional tasks around any classifier, which makes it ordinal and rank-consistent.

    Copy k of `estimator` learns P(level > k | level >= k), from the rows that reach level k.

    Args:
        estimator: A classifier that has `predict_proba`.
        order: The labels, lowest first. It may name levels that no row has. Without it, the order
            is that of an ordered categorical, of numbers or of a well-known wording.
        rule: The decision rule, such as "mode" or "median".
        costs: A cost for each true level (rows) and predicted level (columns).

    Attributes:
        estimators_: The fitted copies, or a constant where a task's rows all agree.
        levels_: The labels, lowest first.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> rung.CornClassifier(LogisticRegression()).fit(X, y).levels_.tolist()
        ['low', 'medium', 'high']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        order: Sequence[Any] | None = None,
        rule: str | None = None,
        costs: Any = None,
    ) -> None:
        self.estimator = estimator
        self.order = order
        self.rule = rule
        self.costs = costs

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model on every row.

        Args:
            X: The inputs, one row each.
            y: Each row's label.
            sample_weight: How much each row counts.

        Returns:
            This estimator.

        Examples:
            >>> from sklearn.linear_model import LogisticRegression
            >>> fitted = rung.CornClassifier(LogisticRegression()).fit(X, y)
        """
        if not hasattr(self.estimator, "predict_proba"):
            raise RungError(
                f"{self.estimator!r} has no predict_proba. Wrap it in CalibratedClassifierCV."
            )
        chosen = RuleSettings.of({"rule": self.rule, "costs": self.costs})
        # The estimator checks X itself, and may want a DataFrame, a sparse matrix or texts.
        X = _indexable(X)
        labels, weights = self._encode(X, y, sample_weight)
        validate_data(self, X, skip_check_array=True)
        rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        self.estimators_ = self._tasks(X, labels, weights, rows)

        rule, thresholds = chosen.rule_or("median"), None
        if rule == "thresholds":
            held_out = np.empty((len(rows), len(self.levels_)))
            for train, test in KFold(min(5, len(rows)), shuffle=True, random_state=0).split(rows):
                held_out[test] = _chained(
                    self._tasks(X, labels, weights, rows[train]),
                    _safe_indexing(X, rows[test]),
                    len(test),
                )
            observations = Observations.of(labels, len(self.levels_), weights).take(rows)
            thresholds = rules.fit_thresholds(Scored.of_probs(observations, held_out))
        self._costs = rules.rule_costs(
            rule, np.bincount(labels, weights, len(self.levels_)), thresholds, chosen.costs
        )
        return self

    def _tasks(self, X: Any, labels: Array, weights: Array | None, rows: Array) -> list[Any]:
        """A classifier per cut, or the constant answer where the rows all agree."""
        tasks: list[Any] = []
        for cut in range(len(self.levels_) - 1):
            reached = rows[labels[rows] >= cut]
            above = labels[reached] > cut
            if above.all() or not above.any():
                tasks.append(float(above.any()))
            else:
                weighting = (
                    {} if weights is None else {_weight_name(self.estimator): weights[reached]}
                )
                tasks.append(
                    clone(self.estimator).fit(
                        _safe_indexing(X, reached), above.astype(int), **weighting
                    )
                )
        return tasks

    def _ordered_probabilities(self, X: Any) -> Array:
        check_is_fitted(self)
        X = _indexable(X)
        probs = _chained(self.estimators_, X, X.shape[0] if hasattr(X, "shape") else len(X))
        validate_data(self, X, reset=False, skip_check_array=True)
        return probs


def _weight_name(estimator: Any) -> str:
    """The keyword by which weights reach the classifier, also at the end of a Pipeline."""
    if isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_name(last)}"
    parameters = inspect.signature(estimator.fit).parameters.values()
    if not any(
        each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in parameters
    ):
        raise RungError(f"{estimator!r} takes no sample_weight. Leave it out, or use another.")
    return "sample_weight"


def _indexable(X: Any) -> Any:
    return indexable(X)[0]


def _chained(tasks: list[Any], X: Any, rows: int) -> Array:
    answers = [
        np.full(rows, task) if isinstance(task, float) else task.predict_proba(X)[:, 1]
        for task in tasks
    ]
    reached = np.column_stack([np.ones(rows), *answers, np.zeros(rows)]).cumprod(1)
    return np.asarray(reached[:, :-1] - reached[:, 1:])
