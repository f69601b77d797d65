"""Anyone's predictions, as grades and probabilities on the scale of the truth."""

import shlex

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung._settings import ScoreSettings
from rung.data.observations import Observations
from rung.data.outputs import require_probabilities
from rung.data.rater_scales import numbers_of
from rung.evaluation.as_given import nearest_levels
from rung.reading.cells import tidy
from rung.reading.side_columns import numbers_in
from rung.reading.table import Table
from rung.scales.labels import Labels
from rung.scales.scale import Scale

_OF_A_REGRESSION = 0.3  # The share of predictions that are fractions between levels.


def grades_in(column: Labels, rows: Array, scale: Scale) -> tuple[Array, Array | None]:
    """Of these rows; and their numbers, if some had to be rounded to a level."""
    own = column.rows[rows]
    is_absent = np.array([column.is_absent(text) for text in column.distinct])[own]
    if is_absent.any():
        raise RungError(
            f"{column.table.place(rows[is_absent.argmax()], column.column)}: a labelled row has no "
            "prediction, and leaving it out would flatter the score. Fill it in or remove the row."
        )
    places = [scale.find(text) for text in column.distinct]
    grades = np.array([-1 if each is None else each for each in places])[own]
    if (grades >= 0).all():
        return grades, None
    is_off = grades < 0
    if scale.is_numeric:
        numbers = numbers_of(column).to_numpy()[rows]
        is_fraction = is_off & (numbers % 1 > 0)
        # A regression may overshoot the ends. A grade beyond them is a level or a code.
        is_within = (numbers >= min(scale.levels)) & (numbers <= max(scale.levels))
        may_overshoot = is_fraction.mean() >= _OF_A_REGRESSION
        is_off &= np.isnan(numbers) | ~(is_within | is_fraction | may_overshoot)
    if is_off.any():
        place = column.table.place(rows[is_off.argmax()], column.column)
        text = tidy(column.distinct[own[is_off.argmax()]])
        remedy = f"If it marks a failure, pass --ignore-label {shlex.quote(text)}."
        if is_off.mean() > 0.5:
            remedy = "If the column is a score in other units, rung fit --score makes grades of it."
        raise RungError(
            f"{place}: the prediction {text!r} is not on the scale ({listing(scale.levels)}). "
            f"If it is a level, list all with --order. {remedy}"
        )
    return nearest_levels(numbers, scale), numbers


def probabilities_in(table: Table, labels: Array, scale: Scale, settings: ScoreSettings) -> Array:
    """Without `--probabilities`, the array has no columns."""
    names = [table.column(name, "--probabilities") for name in settings.probabilities or ()]
    if not names:
        return np.empty((len(labels), 0))
    remedy = "Leaving it out would flatter the score, so fill it in or remove the row."
    probs = np.column_stack([numbers_in(table, name, settings, remedy) for name in names])
    require_probabilities(probs, labels, names, scale, table.place)
    return np.asarray(probs / probs.sum(1, keepdims=True))


def unrounded_metrics(observations: Observations, scale: Scale, numbers: Array) -> dict[str, float]:
    true = np.array(scale.levels, float)[observations.labels]
    first, second = (_centred_ranks(each, observations.weights) for each in (true, numbers))
    spreads = observations.average(first**2) * observations.average(second**2)
    return {
        "mae": observations.average(np.abs(numbers - true)),
        "rmse": observations.average((numbers - true) ** 2) ** 0.5,
        "spearman_rho": float(
            observations.average(first * second) / spreads**0.5 if spreads else np.nan
        ),
    }


def _centred_ranks(values: Array, weights: Array) -> Array:
    places = pd.factorize(values, sort=True)[0]
    totals = np.bincount(places, weights)
    return np.asarray((totals.cumsum() - totals / 2 - totals.sum() / 2)[places])
