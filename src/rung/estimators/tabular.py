"""Estimators that read a DataFrame as `rung.fit` reads a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from rung._core.arrays import Array
from rung._core.errors import warn
from rung._core.progress import quietly
from rung._settings import DataSettings, FitSettings
from rung.data.dataset import Dataset
from rung.data.loading import read_dataset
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
        columns, settings = parts.description.columns, parts.description.settings
        levels, named = tuple(self.levels_.tolist()), dict[str, Any](target=self._target)
        if not hasattr(self, "feature_names_in_"):  # So that an array's columns go by position.
            named["headerless_width"] = self.n_features_in_
        if referral := parts.description.decisions.referral:
            ends = referral.cut.ends(levels)
            refer = f"<={ends['at_most']}" if referral.is_low else str(ends["at_least"])
            settings = settings.changed(refer=refer)
        described = {
            "levels": levels,
            "columns": columns.model_copy(update=named),
            "settings": settings,
        }
        return Model(replace(parts, description=parts.description.model_copy(update=described)))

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
        asked: FitSettings | None = None,
    ) -> Dataset:
        """X and y as a Dataset, whose labels are positions in `levels_`."""
        frame = self._frame(X, reset=True)
        name = getattr(y, "name", None)
        self._target = name if isinstance(name, str) and name not in frame else "label"
        labels, weights = self._encode(frame, y, sample_weight)
        check_consistent_length(labels, groups)
        kept = np.ones(len(labels), bool) if weights is None else weights > 0
        reading = DataSettings.of({"target": _LABEL, "order": range(len(self.levels_))})
        dataset = read_dataset(frame.assign(**{_LABEL: labels})[kept], reading, asked)
        for column in () if asked and asked.formula else dataset.left_out:
            warn(f"The column {column.name!r} is left out, since it reads as {column.kind}.")
        return replace(
            dataset,
            weights=None if weights is None else weights[kept],
            groups=None if groups is None else codes_of(np.asarray(groups)[kept]),
        )
