"""CORN's conditional tasks around any scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import RuleSettings
from rung.data.splits import folds_of_all
from rung.decisions import rules
from rung.decisions.scored import Scored
from rung.estimators.base import OrdinalEstimator
from rung.estimators.wrapping import is_frozen, observations_of, weighting_of, with_inputs_of

_CUT = "corn_cut"


class CornClassifier(MetaEstimatorMixin, OrdinalEstimator):  # type: ignore[misc]
    """CORN's conditional tasks around any classifier, which makes it ordinal and rank-consistent.

    Copy k of `estimator` learns P(level > k | level >= k), from the rows that reach level k.

    Args:
        estimator: A classifier that has `predict_proba`.
        shared: Train one copy for all k, with k as a further, last column. That suits boosting.
        order: The labels, lowest first. It may name levels that no row has. Without it, the order
            is that of an ordered categorical, of numbers or of a well-known wording.
        rule: The decision rule, such as "mode" or "median".
        costs: A cost for each true level (rows) and predicted level (columns).

    Attributes:
        estimators_: The fitted copies, or a constant where a task's rows all agree. With `shared`,
            the one copy.
        levels_: The labels, lowest first.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> rung.CornClassifier(LogisticRegression()).fit(X, y).levels_.tolist()
        ['low', 'medium', 'high']
    """

    shared = False  # For the pickles of releases that lacked it.

    def __init__(
        self,
        estimator: Any,
        *,
        shared: bool = False,
        order: Sequence[Any] | None = None,
        rule: str | None = None,
        costs: Any = None,
    ) -> None:
        self.estimator = estimator
        self.shared = shared
        self.order = order
        self.rule = rule
        self.costs = costs

    def __sklearn_tags__(self) -> Any:
        return with_inputs_of(self.estimator, super().__sklearn_tags__())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model on every row.

        Args:
            X: The inputs, one row each.
            y: Each row's label.
            sample_weight: How much each row counts.
            groups: Each row's patient or the like, for the folds of the `thresholds` rule.

        Returns:
            This estimator.

        Examples:
            >>> from sklearn.linear_model import LogisticRegression
            >>> fitted = rung.CornClassifier(LogisticRegression()).fit(X, y)
        """
        if is_frozen(self.estimator):
            raise RungError(
                "CornClassifier must train its estimator on tasks of its own, and this one is "
                "frozen. For a model that is trained already, use rung.CalibratedClassifier."
            )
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
            observations = observations_of(labels, len(self.levels_), weights, groups).take(rows)
            for test in folds_of_all(observations, min(5, observations.group_count), seed=0):
                tasks = self._tasks(X, labels, weights, np.delete(rows, test))
                held_out[test] = self._chained(tasks, _safe_indexing(X, rows[test]))
            thresholds = rules.fit_thresholds(Scored.of_probs(observations, held_out))
        self._costs = rules.rule_costs(
            rule, np.bincount(labels, weights, len(self.levels_)), thresholds, chosen.costs
        )
        return self

    def _tasks(self, X: Any, labels: Array, weights: Array | None, rows: Array) -> list[Any]:
        """A classifier per cut, or the constant answer where the rows all agree."""
        if self.shared:
            return [self._shared_task(X, labels, weights, rows)]
        tasks: list[Any] = []
        for cut in range(len(self.levels_) - 1):
            reached = rows[labels[rows] >= cut]
            above = labels[reached] > cut
            if above.all() or not above.any():
                tasks.append(float(above.any()))
            else:
                task = clone(self.estimator)
                weighting = weighting_of(task, weights, reached)
                tasks.append(task.fit(_safe_indexing(X, reached), above.astype(int), **weighting))
        return tasks

    def _shared_task(self, X: Any, labels: Array, weights: Array | None, rows: Array) -> Any:
        """A Pipeline's earlier steps see each row once, and the cut joins what they give."""
        task = clone(self.estimator)
        front, last = _taken_apart(task)
        inputs = _safe_indexing(X, rows)
        inputs = inputs if front is None else front.fit_transform(inputs, labels[rows])
        places, cuts = np.nonzero(labels[rows, None] >= np.arange(len(self.levels_) - 1))
        above = (labels[rows[places]] > cuts).astype(int)
        examples = _with_cuts(_safe_indexing(_indexable(inputs), places), cuts)
        last.fit(examples, above, **weighting_of(last, weights, rows[places]))
        return task

    def _chained(self, tasks: list[Any], X: Any) -> Array:
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        if self.shared:
            front, last = _taken_apart(tasks[0])
            inputs = X if front is None else front.transform(X)
            each_cut = (_with_cuts(inputs, np.full(count, k)) for k in range(len(self.levels_) - 1))
            answers = [last.predict_proba(each)[:, 1] for each in each_cut]
        else:
            answers = [
                np.full(count, task) if isinstance(task, float) else task.predict_proba(X)[:, 1]
                for task in tasks
            ]
        reached = np.column_stack([np.ones(count), *answers, np.zeros(count)]).cumprod(1)
        return np.asarray(reached[:, :-1] - reached[:, 1:])

    def _ordered_probabilities(self, X: Any) -> Array:
        check_is_fitted(self)
        X = _indexable(X)
        probs = self._chained(self.estimators_, X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return probs


def _indexable(X: Any) -> Any:
    return indexable(X)[0]


def _taken_apart(estimator: Any) -> tuple[Any, Any]:
    """The steps before the classifier, or None, and the classifier."""
    if not isinstance(estimator, Pipeline):
        return None, estimator
    return estimator[:-1] if len(estimator) > 1 else None, estimator[-1]


def _with_cuts(X: Any, cuts: Array) -> Any:
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if isinstance(X, pd.DataFrame):
        is_named = all(isinstance(name, str) for name in X.columns)
        added = pd.Series(cuts, name=_CUT if is_named else len(X.columns))
        return pd.concat([X.reset_index(drop=True), added], axis=1)
    if sparse.issparse(X):
        return sparse.hstack([X, cuts[:, None]], "csr")
    if np.ndim(X) != 2:
        raise RungError(
            "shared=True adds a column, so X must be a table. Reshape your data, or put the step "
            "that makes one, such as a vectoriser, in a Pipeline with the classifier."
        )
    return np.column_stack([X, cuts])
