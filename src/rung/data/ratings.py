"""Several ratings of one item, from a row for each rating or from a column for each rater."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.reading.cells import as_text, group_keys, tidy
from rung.reading.side_columns import cases_in
from rung.reading.table import Table
from rung.scales.scale import UNLABELLED

UNNAMED = -1


class Ratings(NamedTuple):
    """What was rated and by whom, with an entry for each rating."""

    items: Array  # Numbered from 0, in the order in which they first appear.
    raters: Array  # Places in `names`, or UNNAMED.
    names: tuple[str, ...]

    @classmethod
    def of(
        cls,
        table: Table,
        rows: Array,
        columns: Array,
        item: str | None,
        rater: str | None,
        raters: Sequence[str],
    ) -> Self:
        """`table` has a row for each rating, which came from this row and column of labels."""
        items = cases_in(table, item, "--item") if item else pd.factorize(rows)[0]
        if raters:
            return cls(items, columns, tuple(raters))
        if not rater:
            return cls(items, np.full(len(items), UNNAMED), ())
        keys = group_keys(table.cells[rater])
        codes = pd.factorize(keys.mask(keys == ""))[0]
        found, firsts = np.unique(codes, return_index=True)
        names = as_text(table.cells[rater].iloc[firsts[found != UNNAMED]])
        return cls(items, codes, tuple(map(tidy, names)))

    def take(self, rows: Array) -> Self:
        return self._replace(items=self.items[rows], raters=self.raters[rows])

    @property
    def rater_names(self) -> Array:
        """Each rating's rater, or the empty text."""
        return np.asarray(np.array([*self.names, ""], object)[self.raters])


def rater_columns(table: Table, names: Sequence[str] | None) -> tuple[str, ...]:
    found = tuple(table.column(name, "--raters") for name in names or ())
    if twice := [name for name in found if found.count(name) > 1]:
        raise RungError(f"--raters lists {twice[0]!r} twice. Name each column once.")
    return found


def rated_cells(levels: Array) -> tuple[Array, Array]:
    """The row and the column of each rating, row by row, from levels of shape (rows, columns)."""
    rows, columns = np.nonzero(levels != UNLABELLED)
    return rows, columns
