"""Rung's calibration, intervals and referral around any scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from rung._core.arrays import Array, softmax
from rung._core.errors import RungError, listing
from rung._core.progress import quietly
from rung.data.splits import folds_of_all
from rung.estimators.base import OrdinalEstimator
from rung.estimators.wrapping import is_frozen, observations_of, weighting_of, with_inputs_of
from rung.model.model import Model
from rung.runs.fit import fit


class CalibratedClassifier(MetaEstimatorMixin, OrdinalEstimator):  # type: ignore[misc]
    """Calibrated probabilities, grades, intervals and referrals from any estimator's outputs.

    Those are its `predict_proba`, or else its `decision_function`, or else its `predict`. They come
    from cross-validation, after which one copy is trained on all rows. A `FrozenEstimator` is not
    trained, so give it rows that it has not seen.

    Args:
        estimator: A classifier or a regressor, or a trained one in a `FrozenEstimator`.
        order: The labels, lowest first. Without it, the order is that of an ordered categorical,
            of numbers or of a well-known wording.
        coverage: The share of intervals that must hold the true level, such as 0.9.
        refer: The lowest level that `refer` must catch.
        sensitivity: The share of such rows that it must catch. By default 0.9.
        rule: The decision rule, such as "mode" or "median".
        costs: A cost for each true level (rows) and predicted level (columns).
        cv: The number of folds in which the estimator is trained.

    Attributes:
        estimator_: The trained estimator.
        model_: The `rung.Model` of its outputs, with the `results` and the `report` of the fit.
        levels_: The labels, lowest first.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> fitted = rung.CalibratedClassifier(LogisticRegression()).fit(X, y)
        >>> fitted.model_.levels
        ['low', 'medium', 'high']
    """

    model_: Model

    def __init__(
        self,
        estimator: Any,
        *,
        order: Sequence[Any] | None = None,
        coverage: float | None = None,
        refer: Any = None,
        sensitivity: float | None = None,
        rule: str | None = None,
        costs: Any = None,
        cv: int = 5,
    ) -> None:
        self.estimator = estimator
        self.order = order
        self.coverage = coverage
        self.refer = refer
        self.sensitivity = sensitivity
        self.rule = rule
        self.costs = costs
        self.cv = cv

    def __sklearn_tags__(self) -> Any:
        return with_inputs_of(self.estimator, super().__sklearn_tags__())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Calibrate on every row.

        Args:
            X: The inputs, one row each.
            y: Each row's label.
            sample_weight: How much each row counts.
            groups: Each row's patient or the like. A group's rows stay in one fold.

        Returns:
            This estimator.

        Examples:
            >>> from sklearn.linear_model import LogisticRegression
            >>> fitted = rung.CalibratedClassifier(LogisticRegression()).fit(X, y)
        """
        if not (isinstance(self.cv, int | np.integer) and self.cv >= 2):
            raise RungError(
                "cv is a number of folds, from 2. Give groups to fit, or wrap a trained model in "
                "FrozenEstimator."
            )
        X = indexable(X)[0]
        is_trained = is_frozen(self.estimator)
        known = getattr(self.estimator, "classes_", ()) if is_trained else ()
        if len(known) and not np.isin(column_or_1d(y), known).any():
            raise RungError(
                f"The estimator's classes are {listing(known)}, and y has none of those. Give y as "
                "the estimator knows it, with order=[...] if those do not rise with the level."
            )
        labels, weights = self._encode(X, y, sample_weight, known)
        validate_data(self, X, skip_check_array=True)
        observations = observations_of(labels, len(self.levels_), weights, groups)

        def trained_on(rows: Array) -> Any:
            copy = clone(self.estimator)
            weighting = weighting_of(copy, weights, rows)
            return copy.fit(_safe_indexing(X, rows), self._targets(labels[rows]), **weighting)

        rows = np.arange(len(labels))
        self.estimator_ = self.estimator if is_trained else trained_on(rows)
        if is_trained:
            table = self._outputs_of(self.estimator_, X)
        else:
            table = pd.concat(
                self._outputs_of(
                    trained_on(np.delete(rows, held)), _safe_indexing(X, held)
                ).set_axis(held)
                for held in folds_of_all(observations, self.cv, seed=0)
            ).sort_index()
        self.model_ = self._model_of(table, labels, weights, groups)
        self._costs = self.model_._parts.targets[0].decider.cost_matrix()
        return self

    def _targets(self, labels: Array) -> Array:
        """A regressor gets the levels' places, unless they are numbers that rise."""
        is_classifier = any(
            hasattr(self.estimator, name) for name in ("predict_proba", "decision_function")
        )
        is_rising = self.levels_.dtype.kind in "iuf" and (np.diff(self.levels_) > 0).all()
        return np.asarray(self.levels_[labels]) if is_classifier or is_rising else labels

    def _outputs_of(self, estimator: Any, X: Any) -> pd.DataFrame:
        methods = ("predict_proba", "decision_function", "predict")
        method = next(name for name in methods if hasattr(estimator, name))
        outputs = np.asarray(getattr(estimator, method)(X))
        if outputs.dtype.kind not in "iuf":
            outputs = pd.Index(self.levels_).get_indexer(outputs)
        if outputs.ndim == 1 or (outputs.shape[1] == 1 and method == "predict"):
            return pd.DataFrame({"score": outputs.ravel().astype(float)})
        classes = getattr(estimator, "classes_", self.levels_)  # A native booster names none.
        places = pd.Index(self.levels_).get_indexer(classes)
        if (places < 0).any() or len(places) != outputs.shape[1]:
            raise RungError(
                f"The estimator's {method} must have a column for each of its classes, "
                f"{listing(classes)}, and order must list them all."
            )
        probs = np.zeros((len(outputs), len(self.levels_)))
        probs[:, places] = softmax(outputs) if method == "decision_function" else outputs
        return pd.DataFrame(probs, columns=[f"p{place}" for place in range(probs.shape[1])])

    def _model_of(self, outputs: pd.DataFrame, labels: Array, weights: Any, groups: Any) -> Model:
        settings: dict[str, Any] = {"score": "score"}
        if outputs.shape[1] > 1:
            settings = {"probabilities": list(outputs)}
        table = outputs.assign(label=self.levels_[labels])
        for name, values in (("weights", weights), ("group", groups)):
            if values is not None:
                table[name] = np.asarray(values)
                settings[name] = name
        for name in ("coverage", "refer", "sensitivity", "rule", "costs"):
            settings[name] = getattr(self, name)
        return fit(table, "label", order=self.levels_.tolist(), quiet=True, **settings)

    def outputs(self, X: Any) -> pd.DataFrame:
        """Give the estimator's outputs, as `model_` takes them.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            The column `score`, or `p0`, `p1` and so on, from the lowest level.

        Examples:
            >>> from sklearn.linear_model import Ridge
            >>> list(rung.CalibratedClassifier(Ridge()).fit(X, y).outputs(X))
            ['score']
        """
        check_is_fitted(self, "model_")
        table = self._outputs_of(self.estimator_, X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame | pd.Series) else table

    def predict_table(self, X: Any) -> pd.DataFrame:
        """Grade rows, with their probabilities and any interval and referral.

        Args:
            X: Rows like those given to `fit`.

        Returns:
            The table of `rung predict`, with the index of X if that has one.

        Examples:
            >>> from sklearn.linear_model import Ridge
            >>> table = rung.CalibratedClassifier(Ridge()).fit(X, y).predict_table(X)
        """
        return self.model_.predict_table(self.outputs(X), keep_index=True)

    def _ordered_probabilities(self, X: Any) -> Array:
        outputs = self.outputs(X)
        with quietly():
            return self.model_.predict_proba(outputs)
