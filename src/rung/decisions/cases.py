"""One grade for a patient or a case, from its several rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.cut import cuts_of
from rung.data.grouping import first_rows
from rung.decisions.decider import Decider
from rung.decisions.referral import chances_by_cut
from rung.decisions.rules import expected_index
from rung.decisions.scored import Decisions


@dataclass(frozen=True)
class Cases:
    of_rows: Array  # Each row's case, numbered from 0 as they first appear.

    @classmethod
    def of(cls, cases: Array) -> Self:
        return cls(pd.factorize(cases)[0])

    @cached_property
    def first_rows(self) -> Array:
        return first_rows(self.of_rows)

    def _by_case(self, values: Array) -> pd.api.typing.DataFrameGroupBy:
        return pd.DataFrame(values).groupby(self.of_rows)

    def any(self, marks: Array) -> Array:
        return np.bincount(self.of_rows, marks) > 0

    def deciding_rows(self, rows: Decisions, pool: str, counts: Array) -> Array:
        """Each case's row at the pool's end, among those that `counts` marks if it has any."""
        sign = 1 if pool == "lowest" else -1
        order = np.lexsort((sign * expected_index(rows.probs), sign * rows.grades, ~counts))
        return np.asarray(order[first_rows(self.of_rows[order])])

    def decide(self, decider: Decider, rows: Decisions, pool: str, counts: Array) -> Decisions:
        """Each case's decisions, from the rows that `counts` marks if it has any."""
        if pool == "mean":
            shares = np.where(counts, 1, 1e-100)[:, None]
            totals = self._by_case(shares * rows.probs).sum().to_numpy()
            return decider.decide_on(totals / totals.sum(1, keepdims=True))
        deciding = rows.take(self.deciding_rows(rows, pool, counts))
        # At the pool's end of the scale, a case is referred if any of its rows would be.
        of_any_row = self._by_case(chances_by_cut(rows) * counts[:, None]).max().to_numpy()
        is_at_end = [cut.is_low == (pool == "lowest") for cut in cuts_of(rows.probs.shape[1])]
        chances = np.where(is_at_end, of_any_row, chances_by_cut(deciding))
        return decider.decide_on(deciding.probs, chances)

    def reasons(self, reasons: Array) -> Array:
        """The different texts of each case's rows, joined."""
        joined = np.full(len(self.first_rows), "", object)
        has_one = reasons != ""
        for case, text in dict.fromkeys(zip(self.of_rows[has_one], reasons[has_one], strict=True)):
            joined[case] = f"{joined[case]}; {text}" if joined[case] else text
        return joined
