"""Checks of columns that hold another model's probabilities or score."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung.data.dataset import Dataset
from rung.reading.cells import key
from rung.scales.scale import Scale

_ROUNDING = 0.06  # Of a row's sum.
_FAILURE_CODES = (-1, -9, -99, -999, -9999, 99, 999, 9999)


def require_outputs(dataset: Dataset, columns: Sequence[str]) -> None:
    """Of a fit's data, whose inputs are these columns."""
    if others := [each.name for each in dataset.schema.inputs if each.kind != "number"]:
        raise RungError(
            f"{dataset.name}: {others[0]!r} must hold a model's numbers, and is not read as such. "
            "rung inspect shows why. Give --missing for a word that marks a failure."
        )
    names = [dataset.schema.input_named(name, "its outputs") for name in columns]
    outputs = dataset.inputs[names].to_numpy(float)
    if len(names) == 1 and dataset.inputs[names[0]].nunique() < 2:
        raise RungError(f"{dataset.name}: {names[0]!r} has one value only. Check --score.")
    if len(names) == 1 and (code := _failure_code(outputs[~np.isnan(outputs)])):
        raise RungError(
            f"{dataset.name}: in {names[0]!r}, {code} looks like the mark of a failure, and not "
            f"like a score. If it is, pass --missing={code}. If not, add 0.5 to every score."
        )
    if len(names) > 1:
        rows = np.flatnonzero(~np.isnan(outputs).all(1))
        require_probabilities(
            outputs[rows],
            dataset.labels[rows],
            names,
            dataset.scale,
            lambda place: f"{dataset.name}, {dataset.name_of(rows[place])}",
        )


def _failure_code(scores: Array) -> int | None:
    """The one negative value, such as -1, or a value such as 999 far above the rest."""
    for code in _FAILURE_CODES:
        others = scores[scores != code]
        if len(others) == len(scores) or others.min() < 0 or not np.ptp(others):
            continue
        is_next_step = code == -1 and np.isin(others, range(6)).all() and others.min() == 0
        if (code < 0 and not is_next_step) or code > others.max() + 2 * np.ptp(others):
            return code
    return None


def require_probabilities(
    probs: Array, labels: Array, names: Sequence[str], scale: Scale, place: Callable[[int], str]
) -> None:
    """They may be shares or percentages. `place` names a row."""
    if len(names) != len(scale):
        raise RungError(
            f"--probabilities lists {len(names)} columns, and the scale has {len(scale)} levels: "
            f"{listing(scale.levels)}. Give a column for each, and list them all with --order."
        )
    sums = probs.sum(1)
    whole = 100 if np.median(sums) > 10 else 1
    is_sound = (probs >= 0).all(1) & (np.abs(sums / whole - 1) <= _ROUNDING + 0.005 * len(names))
    if not is_sound.all():
        row = int(is_sound.argmin())
        raise RungError(
            f"{place(row)}: {listing(f'{each:g}' for each in probs[row])} are no probabilities "
            "that add up to 1. If they are logits, apply softmax. For one number, use --score."
        )
    if order := _likelier_order(probs / sums[:, None], labels, names, scale):
        raise RungError(
            "--probabilities must list the lowest level first, and these columns seem to be in "
            f"another order. Try --probabilities {','.join(order)}."
        )


def _likelier_order(probs: Array, labels: Array, names: Sequence[str], scale: Scale) -> list[str]:
    """By the levels in their names, or else by the mean label that each column stands for."""
    by_level = [
        [name for name in names if key(name.replace("_", " ").split(" ", 1)[-1]) == key(level)]
        for level in scale.levels
    ]
    if not scale.is_numeric and all(len(each) == 1 for each in by_level):
        named = [name for (name,) in by_level]
        return [] if named == list(names) else named
    masses = probs.sum(0).clip(1e-9)
    means = labels @ probs / masses
    for lower, upper in combinations(range(len(names)), 2):
        error = labels.std() * np.sqrt(1 / masses[lower] + 1 / masses[upper])
        if means[lower] - means[upper] > max(2.5 * error, 0.1 * labels.std()):
            return [names[place] for place in means.argsort()]
    return []
