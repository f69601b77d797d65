"""Whether new rows, taken together, are distributed as the training rows were.

Each signal is compared by Kolmogorov and Smirnov's distance: the largest gap between the old and
the new share of rows up to some value. A gap counts if chance cannot explain it, allowing for the
number of signals, and if it is large enough to matter.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rung._core.arrays import Array, ArrayRecord
from rung.data.observations import Observations
from rung.decisions.decider import Decider
from rung.decisions.doubt import grades_by_rule, place_of
from rung.decisions.scored import Scored

MOST_REFERENCE_ROWS = 10_000
LEAST_GAP = 0.1  # As for a normal distribution that has moved by a quarter of its spread.
_LEAST_FAULTS, _LEAST_FACTOR = 0.02, 3  # Of missing, wild or new values.
_FALSE_ALARMS = 0.05
_QUANTILES = np.linspace(0.05, 0.95, 19)


@dataclass(frozen=True)
class Reference(ArrayRecord):
    """What the training rows were like. It holds quantiles and shares, and no row."""

    edges: Array  # (signals, quantiles)
    shares: Array  # Of the rows that have the signal, those up to each edge and then those below.
    counts: Array  # The rows that have each signal, with a group's rows as about one.
    grade_shares: Array  # (rules, levels), of held-out rows.
    graded: int

    @classmethod
    def fit(cls, values: Array, observations: Observations) -> Self:
        """Of these rows' signals. `with_grades` completes it."""
        edges = np.zeros((values.shape[1], len(_QUANTILES)), np.float32)
        for own, column in zip(edges, values.T, strict=True):
            if (is_present := ~np.isnan(column)).any():
                own[:] = observations.take(is_present).quantile(column[is_present], _QUANTILES)
        tally = Tally.of(edges, values, observations.weights)
        counts = tally.counts * observations.effective_size / observations.weights.sum()
        return cls(edges, tally.shares.astype(np.float32), counts, np.empty(0), 0)

    def with_grades(self, decider: Decider, held_out: Scored) -> Self:
        some = held_out.take(slice(None, None, 1 + len(held_out) // MOST_REFERENCE_ROWS))
        weights = some.observations.weights
        grade_shares = np.full((place_of("cost") + 1, some.level_count), np.nan)
        for own, grades in zip(grade_shares, grades_by_rule(decider, some.probs), strict=False):
            own[:] = np.bincount(grades, weights, len(own)) / weights.sum()
        graded = min(held_out.observations.effective_size, len(some))
        return replace(self, grade_shares=grade_shares, graded=graded)

    def without_costs(self) -> Self:
        shares = self.grade_shares
        return replace(self, grade_shares=np.r_[shares[:-1], np.nan * shares[-1:]])

    def compared(self, new: "Tally", independence: float) -> "Gaps":
        """`independence` is the effective number of the new rows, as a share of their weight."""
        gaps, counts = np.abs(new.shares - self.shares).max(1), new.counts * independence
        tests = len(gaps) + 1  # With the grades.
        is_shifted = gaps > least_sure_gap(self.counts, counts, tests)
        # A stuck signal has one value. The training rows had another at least this often:
        share_up_to, share_below = np.split(self.shares, 2, axis=1)
        below = np.where(self.edges < new.least[:, None], share_up_to, 0)
        above = np.where(self.edges > new.most[:, None], 1 - share_below, 0)
        at = self.edges == new.least[:, None]
        beside = np.where(at, 1 - (share_up_to - share_below), 0)
        others = np.maximum(below.max(1) + above.max(1), beside.max(1)) * self.counts
        # The log of the chance that all of those would fall among the training rows.
        by_chance = -others * np.log1p(counts / self.counts.clip(1))
        is_stuck = (new.least == new.most) & (by_chance < math.log(_FALSE_ALARMS / 5 / tests))
        return Gaps(gaps, is_shifted, is_stuck, self._has_multiplied(new, counts, tests), tests)

    def _has_multiplied(self, new: "Tally", counts: Array, tests: int) -> Array:
        """For signals of 0 and 1: whether a rare event has become far less rare."""
        before, now = (share_of_ones(self.edges, each.shares) for each in (self, new))
        events = (before * self.counts + now * counts).clip(1e-9)
        # Chernoff's bound on the chance that so many of all events would fall among the new rows.
        seen = (now * counts / events).clip(1e-9, 1 - 1e-9)
        due = (counts / (counts + self.counts).clip(1e-9)).clip(1e-9, 1 - 1e-9)
        surprise = events * (
            seen * np.log(seen / due) + (1 - seen) * np.log((1 - seen) / (1 - due))
        )
        is_large = now > np.maximum(_LEAST_FAULTS, _LEAST_FACTOR * before)
        return np.asarray(is_large & (surprise > math.log(5 * tests / _FALSE_ALARMS)))


def share_of_ones(edges: Array, shares: Array) -> Array:
    """The zeros are the rows up to an edge of 0, or else those below an edge of 1."""
    return np.asarray(1 - np.where(edges[:, 0] == 0, shares[:, 0], shares[:, edges.shape[1]]))


def least_sure_gap(old: Array, new: Array, tests: int) -> Array:
    """The gap that counts between samples of these sizes, by Smirnov's bound and Bonferroni's."""
    scale = 1 / np.maximum(old, 1e-9) + 1 / np.maximum(new, 1e-9)
    return np.asarray(np.sqrt(math.log(2 * tests / _FALSE_ALARMS) / 2 * scale).clip(LEAST_GAP))


class Gaps(NamedTuple):
    gaps: Array
    is_shifted: Array
    is_stuck: Array
    has_multiplied: Array
    tests: int


class Tally(NamedTuple):
    """Weights of rows, summed against a reference's edges. Those of several parts add up."""

    within: Array  # Up to each edge, and then below each.
    counts: Array
    least: Array
    most: Array

    @classmethod
    def of(cls, edges: Array, values: Array, weights: Array) -> Self:
        within = np.zeros((len(edges), 2 * edges.shape[1]))
        for own, at, column in zip(within, edges, values.T, strict=True):
            order = column.argsort()
            reached = np.r_[0, weights[order].cumsum()]
            places = [column[order].searchsorted(at, side) for side in ("right", "left")]
            own[:] = reached[np.concatenate(places)]
        least = np.fmin.reduce(values, initial=np.nan)
        most = np.fmax.reduce(values, initial=np.nan)
        return cls(within, weights @ ~np.isnan(values), least, most)

    def joined(self, other: "Tally") -> "Tally":
        least, most = np.fmin(self.least, other.least), np.fmax(self.most, other.most)
        return Tally(self.within + other.within, self.counts + other.counts, least, most)

    @property
    def shares(self) -> Array:
        return np.asarray(self.within / self.counts.clip(1e-300)[:, None])
