"""Checks of texts: empty, or made of words that training seldom saw, as in another language."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rung._core.arrays import Array
from rung.review.base import EMPTY, UNLIKE, Check, Norm, Sample

_IMAGINED_TOKENS = 8  # Usual ones, so that one odd word does not condemn a short text.
_REASON = "its words are unlike those of the training texts"
_IMAGINED_KNOWN = 3
_LEAST_UNKNOWN_LIMIT = 0.35


@dataclass(frozen=True)
class TextNorm(Norm):
    # For each token, minus the log of its frequency, less the mean of that over the training texts.
    # The last is for all other tokens.
    surprisal: Array = field(metadata={"key": "rarity"})

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        is_chosen = np.zeros(len(sample.feed.lengths), bool)
        is_chosen[sample.rows] = True
        counts = np.bincount(sample.feed.ids[is_chosen.repeat(sample.feed.lengths)])
        # A word that was used once must not be told from one that never was.
        surprisal = -np.log(np.r_[counts, 0].clip(1))
        return cls((surprisal - np.average(surprisal[:-1], weights=counts)).astype(np.float32))

    def _excess_of_unknown(self, sample: Sample) -> Array:
        """0 with training's share of unknown words, and near 1 for a long text of nothing else.

        All such words are one token, which is common, so their surprisal says nothing.
        """
        feed, unknown = sample.feed, sample.preprocessing.unknown
        if unknown is None:
            return np.zeros(len(sample.rows))
        counts = np.exp(self.surprisal[-1] - self.surprisal.astype(np.float64))
        counts[counts < 1.5] = 0  # Once cannot be told from never.
        usual = counts.take(unknown, mode="clip") / (counts.sum() + 1)
        found = np.add.reduceat(feed.ids == unknown, feed.starts, dtype=np.int64)[sample.rows]
        lengths = feed.lengths[sample.rows]
        return np.asarray((found - usual * lengths) / ((1 - usual) * (lengths + _IMAGINED_KNOWN)))

    def checks(self, sample: Sample) -> dict[str, Check]:
        feed, rows = sample.feed, sample.rows
        totals = np.add.reduceat(self.surprisal.take(feed.ids, mode="clip"), feed.starts)[rows]
        is_empty = (feed.texts.iloc[rows].str.strip() == "").to_numpy()
        return {
            EMPTY: Check(is_empty, 0, lambda row: "the text is empty"),
            "unknown": Check(
                self._excess_of_unknown(sample),
                _LEAST_UNKNOWN_LIMIT,
                lambda row: _REASON,
            ),
            UNLIKE: Check(
                totals / (feed.lengths[rows] + _IMAGINED_TOKENS),
                0.25,
                lambda row: _REASON,
            ),
        }
