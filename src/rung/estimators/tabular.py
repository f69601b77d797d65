"""Estimators that read a DataFrame as `rung.fit` reads a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from rung._core.arrays import Array
from rung._core.errors import warn
from rung._core.progress import quietly
from rung._settings import DataSettings
from rung.data.dataset import Dataset
from rung.data.loading import read_dataset
from rung.data.observations import Observations
from rung.data.sides import Sides
from rung.estimators.base import OrdinalEstimator
from rung.model.model import Model
from rung.reading.cells import codes_of

_LABEL = "rung level"


class TableEstimator(OrdinalEstimator):
    _model: Model  # Its labels are positions in `levels_`.
    _target = "label"  # The name of y.

    @property
    def model_(self) -> Model:
        """The fitted `rung.Model`, with your own labels, to save, explain, export or serve."""
        check_is_fitted(self, "_model")
        parts = self._model._parts
        (target,) = parts.targets
        levels = tuple(self.levels_.tolist())
        named: dict[str, Any] = {"target": self._target}
        if not hasattr(self, "feature_names_in_"):  # So that an array's columns go by position.
            named["headerless_width"] = self.n_features_in_
        settings = target.settings
        if referral := parts.referral:
            settings = settings.changed(refer=referral.cut.as_flag(levels))
        columns = parts.schema.model_copy(update=named)
        target = target.described_with(levels=levels, columns=columns, settings=settings)
        return Model(parts.with_targets([target]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "to_pandas"):  # Of polars or Arrow, whose categories and dates it keeps.
            X = X.to_pandas()
        is_frame = isinstance(X, pd.DataFrame)
        checked = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan"
        )
        names = getattr(
            self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)]
        )
        return pd.DataFrame(checked).set_axis(names, axis=1).reset_index(drop=True)

    def _ordered_probabilities(self, X: Any) -> Array:
        check_is_fitted(self, "_model")
        with quietly():
            return self._model.predict_proba(self._frame(X, reset=False))

    def _dataset(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
        asked: Sides | None = None,
    ) -> Dataset:
        """X and y as a Dataset, whose labels are positions in `levels_`."""
        frame = self._frame(X, reset=True)
        name = getattr(y, "name", None)
        self._target = name if isinstance(name, str) and name not in frame else "label"
        labels, weights = self._encode(frame, y, sample_weight)
        check_consistent_length(labels, groups)
        kept = np.ones(len(labels), bool) if weights is None else weights > 0
        reading = DataSettings.of({"target": _LABEL, "order": range(len(self.levels_))})
        # In scikit-learn, X holds the inputs, and the caller makes the splits.
        table = frame.assign(**{_LABEL: labels})[kept]
        dataset = read_dataset(table, reading, asked, infers_roles=False)
        for column in () if asked and asked.formula else dataset.left_out:
            warn(f"The column {column.name!r} is left out, since it reads as {column.kind}.")
        observations = Observations.of(
            dataset.labels,
            len(self.levels_),
            None if weights is None else weights[kept],
            dataset.observations.groups if groups is None else codes_of(np.asarray(groups)[kept]),
        )
        return replace(dataset, observations=observations, clusters_errors=groups is not None)
