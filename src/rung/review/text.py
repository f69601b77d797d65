"""Checks of texts: empty, cut short, no prose, or made of words that training seldom saw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rung._core.arrays import Array, Stored, part_of, prefixed
from rung.data.grouping import is_shared
from rung.review.base import CUT_SHORT, EMPTY, UNLIKE, Check, Norm, Sample
from rung.review.prose import ProseNorm

_IMAGINED_TOKENS = 8  # Usual ones, so that one odd word does not condemn a short text.
_REASON = "its words are unlike those of the training texts"
_IMAGINED_KNOWN = 3
_LEAST_UNKNOWN_LIMIT = 0.35


@dataclass(frozen=True)
class TextNorm(Norm):
    # For each token, minus the log of its frequency, less the mean of that over the training texts.
    # The last is for all other tokens.
    surprisal: Array
    prose: ProseNorm | None  # A model of format 2 has none, and reviews as it did.

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        is_chosen = np.zeros(len(sample.feed.lengths), bool)
        is_chosen[sample.rows] = True
        ids = sample.feed.ids[is_chosen.repeat(sample.feed.lengths)]
        in_order = sample._replace(rows=np.flatnonzero(is_chosen))
        owners = in_order.own_owners.repeat(sample.feed.lengths[is_chosen])
        counts = np.bincount(ids)
        # A word that one patient alone has must not be told from one that nobody has.
        surprisal = -np.log(np.r_[counts * is_shared(ids, owners), 0].clip(1))
        centred = surprisal - np.average(surprisal[:-1], weights=counts)
        return cls(centred.astype(np.float32), ProseNorm.fit(sample))

    def stored(self) -> Stored:
        prose = prefixed("prose", self.prose.stored()) if self.prose else {}
        return {"rarity": self.surprisal} | prose

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        prose = part_of(stored, "prose")
        return cls(stored["rarity"], ProseNorm.restored(prose) if prose else None)

    def _excess_of_unknown(self, sample: Sample) -> Array:
        """0 with training's share of unknown words, and near 1 for a long text of nothing else.

        Such words are one common token, or common fragments, so their surprisal says little.
        """
        feed, unknown = sample.feed, sample.preprocessing.unknown
        if self.prose:
            (found, lengths), usual = self.prose.unknown_words(sample), self.prose.usual_unknown
        elif unknown is None:
            return np.zeros(len(sample.rows))
        else:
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
        checks = {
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
        if self.prose:
            checks |= self.prose.checks(sample)
            checks["cut"] = Check(feed.is_cut[rows], 0, lambda row: CUT_SHORT, is_fixed=True)
        return checks
