"""One grade for a patient or a case, from its several rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.cut import Cut
from rung.decisions.decider import Decider, Decisions
from rung.decisions.referral import chances_by_cut, cuts_of
from rung.decisions.rules import expected_index


@dataclass(frozen=True)
class Cases:
    of_rows: Array  # Each row's case, numbered from 0.
    pool: str

    def among(self, rows: Array) -> "Cases":
        """The cases of these rows alone."""
        return Cases(pd.factorize(self.of_rows[rows])[0], self.pool)

    @cached_property
    def first_rows(self) -> Array:
        return np.unique(self.of_rows, return_index=True)[1]

    def _by_case(self, values: Array) -> pd.api.typing.DataFrameGroupBy:
        return pd.DataFrame(values).groupby(self.of_rows)

    def labels(self, labels: Array) -> Array:
        pooling = {"highest": "max", "lowest": "min", "mean": "mean"}[self.pool]
        return np.asarray(np.floor(self._by_case(labels).agg(pooling)[0] + 0.5), np.int64)

    def mean(self, values: Array) -> Array:
        return np.asarray(self._by_case(values).mean()[0])

    def decide(
        self, decider: Decider, rows: Decisions, is_graded: Array | None = None
    ) -> tuple[Decisions, Array]:
        """Each case's decisions, and its deciding row. An ungraded row counts only if all are."""
        is_graded = np.ones(len(self.of_rows), bool) if is_graded is None else is_graded
        sign = 1 if self.pool == "lowest" else -1
        order = np.lexsort((sign * expected_index(rows.probs), sign * rows.grades, ~is_graded))
        chosen = order[np.unique(self.of_rows[order], return_index=True)[1]]
        if self.pool == "mean":
            shares = np.where(is_graded, 1, 1e-100)[:, None]
            totals = self._by_case(shares * rows.probs).sum().to_numpy()
            return decider.decide_on(totals / totals.sum(1, keepdims=True)), chosen
        cases = rows.take(chosen)
        if decider.referral and self._any_row_refers(decider.referral.cut):
            cases = cases._replace(refer=np.bincount(self.of_rows, rows.refer & is_graded) > 0)
        return cases, chosen

    def _any_row_refers(self, cut: Cut) -> bool:
        """The row of the highest grade need not be the likeliest to reach the referred level."""
        return self.pool == ("lowest" if cut.is_low else "highest")

    def chances(self, rows: Decisions, cases: Decisions) -> Array:
        """For each case and cut, the chance that `decide` compares with a referral's threshold."""
        of_any = self._by_case(chances_by_cut(rows.probs)).max().to_numpy()
        is_any = [self._any_row_refers(cut) for cut in cuts_of(rows.probs.shape[1])]
        return np.where(is_any, of_any, chances_by_cut(cases.probs))

    def reasons(self, reasons: Array) -> Array:
        """The different texts of each case's rows, joined."""
        joined, has_one = np.full(len(self.first_rows), "", object), reasons != ""
        for case, text in dict.fromkeys(zip(self.of_rows[has_one], reasons[has_one], strict=True)):
            joined[case] = f"{joined[case]}; {text}" if joined[case] else text
        return joined
