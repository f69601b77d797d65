"""A last level that is no part of the scale, such as "Cannot choose", as its rows show."""

import shlex

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.schema import Schema
from rung.reading.cells import key
from rung.scales.scale import Scale
from rung.scales.wordings import recognise, without_number

_MOST_LEVELS = 12  # A longer scale is a score, and no list of answers.
_MOST_ROWS, _MOST_TERMS, _MOST_VALUES = 3000, 200, 10
_FEWEST_ROWS = 5
_STANDARD_ERRORS = 3


def top_level_warnings(scale: Scale, scores: Array, labels: Array) -> list[str]:
    """`scores` rise with the level, and come from a fit that did not see the row."""
    words = [without_number(key(level)) for level in scale.levels]
    if len(words) <= _MOST_LEVELS and all(words) and recognise(words):
        return []  # Its words show that the last level belongs to the scale.
    top = len(scale) - 1
    own, next_lower, rest = (
        scores[labels == top],
        scores[labels == top - 1],
        scores[labels < top - 1],
    )
    if not 4 <= len(scale) <= _MOST_LEVELS or min(map(len, (own, next_lower, rest))) < _FEWEST_ROWS:
        return []
    if not (_lies_below(rest, next_lower) and _lies_below(own, next_lower)):
        return []
    last, neighbour = scale.levels[top], scale.levels[top - 1]
    return [
        f"The rows at the last level, {last!r}, look lower than those at {neighbour!r}, so it may "
        f"be no part of the scale. To skip them, pass --ignore-label {shlex.quote(str(last))}; "
        "to keep them, list all levels with --order."
    ]


def _lies_below(lower: Array, upper: Array) -> bool:
    error = np.sqrt(lower.var(ddof=1) / len(lower) + upper.var(ddof=1) / len(upper))
    return bool(upper.mean() - lower.mean() > _STANDARD_ERRORS * error)


def column_scores(
    schema: Schema, inputs: pd.DataFrame, labels: Array, level_count: int
) -> tuple[Array, Array]:
    """Some rows' scores by a ridge regression on all levels but the last, and their labels."""
    sample = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    inputs, labels, terms = inputs.iloc[sample], labels[sample], [np.ones(len(sample))]
    for column in schema.table_columns:
        if len(terms) >= _MOST_TERMS:
            break
        if column.kind == "category":
            values = inputs[column.name]
            terms += [values == each for each in values.value_counts().index[:_MOST_VALUES]]
        else:  # Ranks, so that no outlier decides.
            terms += [
                inputs[part].rank(pct=True).fillna(0.5) for part in column.parts[:_MOST_TERMS]
            ]
    matrix, is_lower = np.column_stack(terms).astype(float), labels < level_count - 1
    lower = matrix[is_lower]
    inverse = np.linalg.inv(lower.T @ lower + 0.1 * np.eye(len(terms)))
    scores = matrix @ (inverse @ (lower.T @ labels[is_lower]))
    # Each row's score without that row, or else the fitted rows would look further apart.
    leverage = ((lower @ inverse) * lower).sum(1)
    scores[is_lower] = (scores[is_lower] - leverage * labels[is_lower]) / (1 - leverage)
    return scores, labels
