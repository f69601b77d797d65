"""Any kind of input as columns of numbers, whose distributions show a drift."""

from typing import Literal, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung.data.schema import Schema
from rung.inputs.image import ImageInput
from rung.inputs.mixed import MixedInput
from rung.inputs.table import TableInput
from rung.review.base import Sample
from rung.review.image import faults_of
from rung.review.mixed import sections_of
from rung.review.prose import words_of

_MIXTURES = 16  # Many features, or many values of a category, are added up into this many signals.
_WILD = 8  # In standard deviations, as a code such as 999 is.
Kind = Literal["number", "share", "mixture"]
_RARE = "a rare value"


class Signal(NamedTuple):
    column: str
    kind: Kind
    name: str  # What it measures, for a message.
    value: str = ""  # The key of a category's value, which `name` has as {}.
    origin: float = 0.0  # Of a number.
    can_stick: bool = False  # Whether one value in every row is a fault.
    is_fault: bool = False  # Whether a few more such rows matter already.


class Signals(NamedTuple):
    signals: list[Signal]
    values: Array  # (rows, signals), with NaN where a row has none.


def signals_of(schema: Schema, sample: Sample, is_training: bool = False) -> Signals:
    """The list of signals depends on the model alone. Their order is part of the format."""
    if not isinstance(sample.preprocessing, MixedInput):
        found = _of_one_input(schema.inputs[0].name, sample, is_training)
    else:
        found = []
        for _, column, has_it, own in sections_of(sample):
            for signal, values in _of_one_input(column or "", own, is_training):
                whole = np.full(len(has_it), np.nan)
                whole[has_it] = values
                found.append((signal, whole))
            if column:
                found.append((Signal(column, "share", "missing values", is_fault=True), ~has_it))
    columns = [np.empty((len(sample.rows), 0)), *(values for _, values in found)]
    return Signals([signal for signal, _ in found], np.column_stack(columns).astype(np.float32))


def _of_one_input(column: str, sample: Sample, is_training: bool) -> list[tuple[Signal, Array]]:
    if isinstance(sample.preprocessing, TableInput):
        return _of_a_table(sample, is_training)
    if isinstance(sample.preprocessing, ImageInput):
        _, darkness, blur = faults_of(sample)
        return [
            (Signal(column, "mixture", "the images' brightness"), darkness),
            (Signal(column, "mixture", "the images' sharpness"), blur),
            *_mixtures(Signal(column, "mixture", "how the images look"), sample.features[0]),
        ]
    words = words_of(sample)
    cells = words.rows * _MIXTURES + words.hashes % _MIXTURES
    counts = np.bincount(cells, minlength=len(sample.rows) * _MIXTURES).reshape(-1, _MIXTURES)
    return [
        (Signal(column, "number", "the number of words"), words.lengths),
        *_mixtures(
            Signal(column, "mixture", "the words in use"), counts / words.lengths.clip(1)[:, None]
        ),
    ]


def _mixtures(signal: Signal, features: Array) -> list[tuple[Signal, Array]]:
    """Sums of every sixteenth feature. They act as random directions, and need no fitting."""
    count = min(_MIXTURES, features.shape[1])
    return [(signal, features[:, start::count].sum(1, np.float64)) for start in range(count)]


def _of_a_table(sample: Sample, is_training: bool) -> list[tuple[Signal, Array]]:
    table: TableInput = sample.preprocessing
    (numbers, codes), missing = sample.feed.take(sample.rows), sample.feed.missing[sample.rows]
    kinds, found = {each.name: each.kind for each in table.numbers}, []
    for order, (name, (_, place)) in enumerate(table.column_places().items()):
        if name in table.groupings:  # New patients are no drift.
            continue
        found.append((Signal(name, "share", "missing values", is_fault=True), missing[:, order]))
        if name in table.categories:
            own = codes[:, order]
            is_new = own < 0
            if is_training:  # Good and Turing: a new value is as likely as one that was seen once.
                is_new |= np.bincount(own + 1)[own + 1] == 1
            values = [_RARE if table.is_hidden(key) else key for key in table.categories[name]]
            found += _of_a_category(name, values, own, is_new & ~missing[:, order])
        elif kinds[name] == "vector":
            found += _mixtures(Signal(name, "mixture", "its numbers"), numbers[:, place])
        elif kinds[name] == "number":  # A date always moves on.
            signal = Signal(
                name, "number", "its median", origin=table.origins.get(name, 0), can_stick=True
            )
            values, at = numbers[:, place.start], place.start
            is_wild = np.abs(values - table.centre[at]) > _WILD * table.spread[at]
            found += [
                (signal, values),
                (Signal(name, "share", "wild values", is_fault=True), is_wild),
            ]
    return found


def _of_a_category(
    name: str, known: list[str], codes: Array, is_new: Array
) -> list[tuple[Signal, Array]]:
    found = [(Signal(name, "share", "values that training did not see", is_fault=True), is_new)]
    for start in range(min(_MIXTURES, len(known))):
        own = known[start::_MIXTURES]
        text = ("{}" if own[0] else "missing values") + (" and others" if own[1:] else "")
        is_own = (codes >= 0) & (codes % _MIXTURES == start)
        found.append((Signal(name, "share", text, own[0], can_stick=len(own) == 1), is_own))
    return found
