"""What the estimators need that are wrapped around another."""

import inspect
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_consistent_length

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.data.observations import Observations
from rung.reading.cells import codes_of


def is_frozen(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return is_frozen(estimator[-1])
    return isinstance(estimator, FrozenEstimator)


def with_inputs_of(estimator: Any, tags: Any) -> Any:
    """The tags, with the kinds of input that the estimator takes."""
    if isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    if hasattr(estimator, "__sklearn_tags__"):
        inner = get_tags(estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
    return tags


def observations_of(
    labels: Array, level_count: int, weights: Array | None, groups: Any
) -> Observations:
    check_consistent_length(labels, groups)
    codes = None if groups is None else codes_of(np.asarray(groups))
    return Observations.of(labels, level_count, weights, codes)


def weighting_of(estimator: Any, weights: Array | None, rows: Array) -> dict[str, Array]:
    """The keywords of `fit` that give these rows their weights."""
    return {} if weights is None else {_weight_name(estimator): weights[rows]}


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
