"""Checks of a table's rows: missing values, numbers out of range and unusual combinations."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import listing
from rung.inputs.table import TableInput
from rung.review.base import EMPTY, Check, Norm, Sample
from rung.review.cloud import MOST_ROWS, Cloud

_UNSEEN_SHARE = 0.005  # Of new rows, that the watched categories may be expected to flag.


@dataclass(frozen=True)
class TableNorm(Cloud, Norm):
    low: Array
    high: Array
    is_complete: Array  # Per column.
    is_closed: Array  # Per category: whether training seems to have seen all of its values.

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        numbers, codes = sample.feed.take(sample.rows)
        places = _quantities(sample.preprocessing)[0]
        numbers = numbers[:, places]
        low, high = (np.nan_to_num(each.reduce(numbers)) for each in (np.fmin, np.fmax))
        # Rounded outwards, so that the model does not hold anyone's exact value.
        step = 10.0 ** (np.floor(np.log10(np.maximum(high - low, 1e-30, dtype=np.float64))) - 1)
        step = np.where(high > low, step, np.nan)  # A constant column has no effect on a grade.
        # Good and Turing: a new value is about as likely as one that was seen once.
        rare = [(each < 0).sum() + (np.bincount(each + 1)[1:] == 1).sum() for each in codes.T]
        is_closed = np.zeros(len(rare), bool)
        is_closed[np.argsort(rare)] = np.cumsum(np.sort(rare)) <= _UNSEEN_SHARE * len(codes)
        table: TableInput = sample.preprocessing
        is_closed &= ~np.isin(list(table.categories), table.open_categories)
        some = np.random.default_rng(0).permutation(len(numbers))[:MOST_ROWS]
        return cls(
            **Cloud.fields_for(_softened(sample.preprocessing, places, numbers[some]), 0.05),
            low=np.floor(low / step + 1e-4) * step,
            high=np.ceil(high / step - 1e-4) * step,
            is_complete=~sample.feed.missing[sample.rows].any(0),
            is_closed=is_closed,
        )

    def checks(self, sample: Sample) -> dict[str, Check]:
        table: TableInput = sample.preprocessing
        (numbers, codes), missing = sample.feed.take(sample.rows), sample.feed.missing[sample.rows]
        places, owners = _quantities(table)
        numbers = numbers[:, places]
        lacking = missing & self.is_complete
        unseen = (codes < 0) & ~missing[:, : codes.shape[1]] & self.is_closed
        beyond = np.maximum(self.low - numbers, numbers - self.high) / (self.high - self.low)
        beyond = np.fmin(np.fmax(beyond, 0), 1e30)  # NaN becomes 0.
        is_about_figures = len(set(owners)) >= max(3, missing.shape[1] / 2)
        has_no_figures = np.isnan(numbers).all(1) & is_about_figures

        def named(marks: Array) -> str:
            names = list(table.column_places())
            return listing([repr(names[place]) for place in np.flatnonzero(marks)], 3)

        def out_of_range(row: int) -> str:
            place = int(beyond[row].argmax())
            name = owners[place]
            low, high = (each[place] + table.origins.get(name, 0) for each in (self.low, self.high))
            return (
                f"the value of {name!r} is far outside training's range, {low:.12g} to {high:.12g}"
            )

        return {
            EMPTY: Check(
                missing.all(1) | has_no_figures,
                0,
                lambda row: f"every {'value' if missing[row].all() else 'number'} is missing",
            ),
            "sparse": Check(missing.mean(1), 0.5, lambda row: "most values are missing"),
            "missing": Check(
                lacking.sum(1),
                0,
                lambda row: f"it lacks {named(lacking[row])}, which training always had",
            ),
            "range": Check(beyond.max(1, initial=0), 0.5, out_of_range),
            "unseen": Check(
                unseen.sum(1),
                0,
                lambda row: f"training never saw its value of {named(unseen[row])}",
            ),
            **self.distance_check(
                _softened(table, places, numbers),
                "its numbers together are unlike the training data",
            ),
        }


def _quantities(table: TableInput) -> tuple[list[int], list[str]]:
    """The places of the numbers, and their columns. A date is none, since new rows are later."""
    spans = table.column_places()
    pairs = [
        (place, column.name)
        for column in table.numbers
        if column.kind != "date"
        for place in range(spans[column.name][1].start, spans[column.name][1].stop)
    ]
    return [place for place, _ in pairs], [name for _, name in pairs]


def _softened(table: TableInput, places: list[int], numbers: Array) -> Array:
    """Standard scores with long tails drawn in by arcsinh, or those alone would be flagged."""
    centre, spread = (np.array(each)[places] for each in (table.centre, table.spread))
    scaled = np.where(np.isnan(numbers), 0, (numbers - centre) / spread)
    return np.asarray(np.arcsinh(scaled), np.float32)
