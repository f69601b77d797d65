"""Checks of texts: empty, or made of words that training seldom saw, as in another language."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rung._arrays import Array
from rung.review.base import EMPTY, UNLIKE, Check, Norm, Sample

_IMAGINED_TOKENS = 8  # Usual ones, so that one odd word does not condemn a short text.


@dataclass(frozen=True)
class TextNorm(Norm):
    rarity: Array  # Per token, less that of the average token. The last is for all others.

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        is_chosen = np.zeros(len(sample.feed.lengths), bool)
        is_chosen[sample.rows] = True
        counts = np.bincount(sample.feed.ids[is_chosen.repeat(sample.feed.lengths)])
        # A word that was used once must not be told from one that never was.
        rarity = -np.log(np.r_[counts, 0].clip(1))
        return cls((rarity - np.average(rarity[:-1], weights=counts)).astype(np.float32))

    def checks(self, sample: Sample) -> dict[str, Check]:
        feed, rows = sample.feed, sample.rows
        totals = np.add.reduceat(self.rarity.take(feed.ids, mode="clip"), feed.starts)[rows]
        is_empty = (feed.texts.iloc[rows].str.strip() == "").to_numpy()
        return {
            EMPTY: Check(is_empty, 0, lambda row: "the text is empty"),
            UNLIKE: Check(
                totals / (feed.lengths[rows] + _IMAGINED_TOKENS),
                0.25,
                lambda row: "its words are unlike those of the training texts",
            ),
        }
